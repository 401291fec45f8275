"""Answering requests in the user's own ids."""
