"""Losses: pure functions that give one value an example."""
