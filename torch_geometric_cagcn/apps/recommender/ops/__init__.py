"""The operations on tensors that only the recommender needs."""
