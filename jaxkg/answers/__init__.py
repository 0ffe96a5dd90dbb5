"""What a user asks of a trained link predictor."""
