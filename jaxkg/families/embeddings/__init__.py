"""Entity vectors, from a table or frozen text, under graph layers and a scorer."""
