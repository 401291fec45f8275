"""Fitting several models with several seeds, and the study that does so."""
