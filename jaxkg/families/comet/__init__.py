"""COMET: a language model tuned to write the answer."""
