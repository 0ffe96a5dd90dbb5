"""`jaxkg serve`: a run behind HTTP, and the explorer."""
