"""A small network that orders candidates by named features."""
