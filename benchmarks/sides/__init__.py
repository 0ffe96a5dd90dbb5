"""The sides of `steps.py`. Each has `describe()` and `trials(dataset, rounds)`."""
