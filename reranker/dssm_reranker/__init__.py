"""Better search results, learned from your own clicks. Start with `connect`, or in an application, with `wrap`.

__init__.pyi lists the public names. Each is imported on first use, so a program loads only what it needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
