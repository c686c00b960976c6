"""BitNet's I2_S, which ggml lacks, from its layout. Imported by the scripts beside it.

Byte j of a block holds weights j, j + 32, j + 64 and j + 96, high bits first, each plus one. After
the last block comes a trailer of 32 bytes that opens with the tensor's float32 scale.
"""

import numpy as np

from formats import Bytes, Floats

SHIFTS = np.array([[6], [4], [2], [0]], np.uint8)
TRAILER_BYTES = 32


def decode_blocks(blocks: Bytes) -> Floats:
    """The unscaled weights, as a flat array."""
    codes = (blocks.reshape(-1, 1, 32) >> SHIFTS) & 3
    return np.asarray(codes.ravel().astype(np.float32) - 1, np.float32)


def decode_tensor(data: Bytes) -> Floats:
    scale = data[-TRAILER_BYTES:].view("<f4")[0]
    return np.asarray(decode_blocks(data[:-TRAILER_BYTES]) * scale, np.float32)


def encode_tensor(matrix: Floats) -> Bytes:
    """Blocks and trailer, rounded as BitNet b1.58 does: to multiples of the mean magnitude."""
    trailer = np.zeros(TRAILER_BYTES // 4, "<f4")
    trailer[0] = np.abs(matrix).mean(dtype=np.float64)
    codes = (np.clip(np.rint(matrix / trailer[0]), -1, 1) + 1).astype(np.uint8)
    blocks = (codes.reshape(-1, 4, 32) << SHIFTS).sum(axis=1, dtype=np.uint8)
    return np.concatenate([blocks.ravel(), trailer.view(np.uint8)])
