"""Files to labels and integer triples. Loads no JAX."""
