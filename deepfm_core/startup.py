"""A quicker start for the app and the command line. The library itself leaves the garbage collector alone."""

import gc
import importlib
import sys


def preload(module: str) -> None:
    """Import a large module. Its objects are there to stay, so looking for garbage among them only takes time."""
    if module in sys.modules:
        return
    gc.disable()
    try:
        importlib.import_module(module)
        gc.freeze()
    finally:
        gc.enable()
