"""From files and frames to graphs: reading, ids, splits and data sets."""

import lazy_loader

# The names in __init__.pyi load on first use, so reading a file needs no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
