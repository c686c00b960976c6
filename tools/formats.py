"""The formats that bitmill reads and their block sizes. Imported by the scripts beside it."""

from pathlib import Path

import numpy as np
from gguf.constants import GGML_QUANT_SIZES, GGMLQuantizationType
from numpy.typing import NDArray

Format = GGMLQuantizationType
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]

REPOSITORY = Path(__file__).resolve().parent.parent


def named(names: str) -> list[Format]:
    """The formats in a space-separated list of names."""
    return [GGMLQuantizationType[name] for name in names.split()]


FLOAT_FORMATS = named("F32 F16 BF16")
ALL_FORMATS = FLOAT_FORMATS + named(
    "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q8_1 Q2_K Q3_K Q4_K Q5_K Q6_K Q8_K IQ4_NL IQ4_XS "
    "IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S IQ1_S IQ1_M TQ1_0 TQ2_0"
)


def block_weights(fmt: Format) -> int:
    return GGML_QUANT_SIZES[fmt][0]


def block_bytes(fmt: Format) -> int:
    # The gguf package lists Q8_1 at 40 bytes, but ggml stores its scale and sum as fp16.
    return 36 if fmt == Format.Q8_1 else GGML_QUANT_SIZES[fmt][1]
