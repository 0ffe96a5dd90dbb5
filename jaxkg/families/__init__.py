"""One folder for each kind of link predictor."""
