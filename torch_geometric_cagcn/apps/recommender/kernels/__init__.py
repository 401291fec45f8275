"""The numba loops that only the recommender needs."""
