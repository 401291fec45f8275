"""From settings and a split to a fitted model: search, budget and checkpoint."""
