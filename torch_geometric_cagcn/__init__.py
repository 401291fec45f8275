"""CAGCN graph recommenders and degree-bias audits for PyTorch Geometric."""

import lazy_loader

__version__ = "0.4.0"

# The names in __init__.pyi load on first use, so `cagcn --help` needs no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
