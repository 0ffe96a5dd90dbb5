"""What calls return: rows and metrics that print as tables and save to files."""
