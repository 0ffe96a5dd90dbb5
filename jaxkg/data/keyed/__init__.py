"""Tables with a key: each row is an entity, and each other column a relation."""
