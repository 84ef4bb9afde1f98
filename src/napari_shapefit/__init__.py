"""Outline cells, tumours and organs in 2D and 3D from a few seeds or a template."""

import lazy_loader

__version__ = "0.2.0.dev0"

# The names in __init__.pyi load on first use, so that a command pays only for the method it runs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
