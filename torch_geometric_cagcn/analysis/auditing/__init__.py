"""The degree audit of any recommender, and its report."""
