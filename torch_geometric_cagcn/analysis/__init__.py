"""Auditing any recommender for degree bias, and comparing models over seeds."""

import lazy_loader

# The names in __init__.pyi load on first use, so only a report needs matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
