"""Measuring a link predictor on a dataset: metrics and probabilities."""
