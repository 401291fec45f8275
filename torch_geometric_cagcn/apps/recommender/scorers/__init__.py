"""The scorers that a first stage is made of. Each knows a graph and its own config."""
