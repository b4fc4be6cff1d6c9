"""Pessimistic off-policy multi-objective optimisation for pymoo.

The names in __init__.pyi are imported on first use, so that the command line starts without torch.
"""

import gc
from typing import Any

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    """Import a name without collecting garbage meanwhile, which would take a sixth of the time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return _load(name)
    finally:
        if not gc.get_freeze_count():
            # This moves the modules' objects to the oldest generation without a pass over them.
            gc.freeze()
            gc.unfreeze()
        if collecting:
            gc.enable()
