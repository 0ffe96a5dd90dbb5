"""What jaxkg keeps on a disk or in a bucket: run folders, checkpoints and locks.

`locations`, `writing`, `inputs` and `outputs` load no JAX, and serve every layer.
"""
