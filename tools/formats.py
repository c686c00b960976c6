"""The formats that bitmill reads and their block sizes. Imported by the scripts beside it."""

from enum import IntEnum
from pathlib import Path

import numpy as np
from gguf.constants import GGML_QUANT_SIZES, GGMLQuantizationType
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]

REPOSITORY = Path(__file__).resolve().parent.parent


class Format(IntEnum):
    """GGUF's type ids. The gguf package's own list lacks the newest."""

    F32 = 0
    F16 = 1
    BF16 = 30
    Q4_0 = 2
    Q4_1 = 3
    Q5_0 = 6
    Q5_1 = 7
    Q8_0 = 8
    Q8_1 = 9
    Q2_K = 10
    Q3_K = 11
    Q4_K = 12
    Q5_K = 13
    Q6_K = 14
    Q8_K = 15
    IQ4_NL = 20
    IQ4_XS = 23
    IQ2_XXS = 16
    IQ2_XS = 17
    IQ2_S = 22
    IQ3_XXS = 18
    IQ3_S = 21
    IQ1_S = 19
    IQ1_M = 29
    TQ1_0 = 34
    TQ2_0 = 35
    I2_S = 36
    MXFP4 = 39
    NVFP4 = 40
    Q1_0 = 41
    Q2_0 = 42
    PQ2_0 = 142


def named(names: str) -> list[Format]:
    """The formats in a space-separated list of names."""
    return [Format[name] for name in names.split()]


FLOAT_FORMATS = named("F32 F16 BF16")
ALL_FORMATS = list(Format)
FORK_FORMATS = named("I2_S PQ2_0")  # defined by forks of ggml

# The (weights, bytes) that the gguf package lacks or has wrong: it lists Q8_1 at 40 bytes, but
# ggml stores its scale and sum as fp16.
_BLOCKS = {
    Format.Q8_1: (32, 36),
    Format.I2_S: (128, 32),
    Format.Q2_0: (64, 18),
    Format.PQ2_0: (128, 34),
}


def _block(fmt: Format) -> tuple[int, int]:
    return _BLOCKS.get(fmt) or GGML_QUANT_SIZES[GGMLQuantizationType(fmt)]


def block_weights(fmt: Format) -> int:
    return _block(fmt)[0]


def block_bytes(fmt: Format) -> int:
    return _block(fmt)[1]
