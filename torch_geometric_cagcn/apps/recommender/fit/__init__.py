"""From a log to a model: the search, the training, the test, and updates."""
