"""Isolation from the global settings that a caller may have made in torch."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch


@contextmanager
def standard_modes() -> Iterator[None]:
    """Record gradients, and create tensors on the CPU unless they name a device.

    Every public entry point that computes in torch is decorated with this. A caller's
    `torch.no_grad()`, `torch.inference_mode()` or `torch.set_default_device()` then has no effect
    inside it, and is restored afterwards.
    """
    # A device context intercepts every torch call, so it is entered only when it is needed.
    on_cpu = nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")
    with torch.inference_mode(False), torch.enable_grad(), on_cpu:
        yield
