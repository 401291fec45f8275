"""Tensors in, tensors out. ``dispatch.py`` says which back end does each operation."""

import lazy_loader

# The names in __init__.pyi load on first use. Those beyond these two are internal.
__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
__all__ = ["NegativeSampler", "use_backend"]
