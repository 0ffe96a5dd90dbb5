"""The host side of training: batches, negatives, pairs, subgraphs. No JAX."""
