"""Text into vectors: tokenising, pretrained transformers, word vectors."""
