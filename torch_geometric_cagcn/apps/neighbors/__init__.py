"""Nearest-neighbour search, for the recommender and the link predictor."""
