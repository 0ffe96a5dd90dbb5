"""A learned term for short paths, added to a text model's scores."""
