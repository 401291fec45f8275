"""Fitting, serving and saving a recommender, in the user's own ids."""

from torch_geometric_cagcn.recommender.recommender import Recommender

__all__ = ["Recommender"]
