"""What `python -m benchmarks` runs. Nothing here is part of the package."""
