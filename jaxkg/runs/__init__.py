"""From settings to a model, the run folder, and answers from it."""
