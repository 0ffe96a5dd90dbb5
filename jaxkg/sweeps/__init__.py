"""Many runs in one process: a grid or a search, times seeds, and their statistics."""
