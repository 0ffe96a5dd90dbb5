"""Large inputs, and interrupted jobs."""
