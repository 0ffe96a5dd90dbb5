"""Entity classification: its methods, its training and its finished runs."""
