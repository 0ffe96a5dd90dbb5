"""Filtered ranks, top-k and metrics, from one blocked scan over candidates."""
