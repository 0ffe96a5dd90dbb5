"""The `jaxkg` command."""
