"""Sources, graph layers and heads, and the models composed of them."""
