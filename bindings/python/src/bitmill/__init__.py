"""Matrix products with quantized and ternary weights. `bitmill.torch` has layers for PyTorch."""

import importlib
import os
from types import ModuleType
from typing import TYPE_CHECKING

from bitmill import _core
from bitmill._attention import Cache, attend
from bitmill._files import Model, Tensor, open
from bitmill._products import matmul, matmul_experts
from bitmill._quantize import Format, formats, quantize, ternarize
from bitmill._weights import Weights

__all__ = [
    "Cache",
    "Format",
    "Model",
    "Tensor",
    "Weights",
    "attend",
    "formats",
    "get_num_threads",
    "has_cuda",
    "matmul",
    "matmul_experts",
    "open",
    "quantize",
    "set_num_threads",
    "ternarize",
]

__version__ = ".".join(map(str, _core.version))

has_cuda = hasattr(_core, "upload")
"""Whether this build takes CUDA tensors."""


def get_num_threads() -> int:
    """The threads that calls run on. Tensors of PyTorch run on PyTorch's instead."""
    return _core.threads()


def set_num_threads(threads: int) -> None:
    """0, the default, is one thread for each physical core."""
    if not 0 <= threads < 2**32:
        raise ValueError(f"there cannot be {threads} threads")
    _core.set_threads(threads)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_core.after_fork)

if TYPE_CHECKING:
    from bitmill import torch as torch
else:

    def __getattr__(name: str) -> ModuleType:
        if name == "torch":  # which takes seconds to import, and need not be installed
            return importlib.import_module("bitmill.torch")
        raise AttributeError(f"module 'bitmill' has no attribute {name!r}")
