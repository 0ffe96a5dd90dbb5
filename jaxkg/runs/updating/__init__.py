"""Adding facts, entities and relations to a trained link predictor."""
