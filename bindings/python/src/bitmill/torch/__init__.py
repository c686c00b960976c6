"""Layers for PyTorch whose weights stay quantized."""

from bitmill.torch._load import load
from bitmill.torch._modules import Embedding, Linear
from bitmill.torch._swap import quantize_

__all__ = ["Embedding", "Linear", "load", "quantize_"]
