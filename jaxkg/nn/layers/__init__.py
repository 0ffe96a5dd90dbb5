"""Graph layers, and the encoder that stacks them."""
