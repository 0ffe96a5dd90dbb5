"""Text into vectors: tokenising, BERT in NNX, word vectors."""
