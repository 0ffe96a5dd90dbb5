"""Objectives, the compiled step, the loop and checkpoints."""
