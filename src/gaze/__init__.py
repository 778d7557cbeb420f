"""GAZE lets a vision-language model read a scan as a radiologist does. For research only."""

import lazy_loader

from gaze.version import __version__ as __version__

# `__init__.pyi` lists the public names. Each is imported when it is first used, so that importing
# the package costs almost nothing.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("utils")
