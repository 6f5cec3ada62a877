"""DeepFM Explorer's library: train or load a DeepFM, score with it, and see what it learned.

The public names are listed in __init__.pyi and load on first use, so `deepfm --help` never waits for torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
