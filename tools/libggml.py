"""ggml's decoders and quantizers, called in libggml-base. Imported by the scripts beside it."""

import argparse
import ctypes
from pathlib import Path

import numpy as np

import i2_s
from formats import (
    ALL_FORMATS,
    FORK_FORMATS,
    Bytes,
    Floats,
    Format,
    block_bytes,
    block_weights,
    named,
)

INSTALL_HINT = "Build ggml 0.21 or later with -DBUILD_SHARED_LIBS=ON"


def add_library_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("libggml", type=Path, help="path of libggml-base.so, 0.21 or later")


def _address(array: Bytes | Floats) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


def _symbol_name(fmt: Format) -> str:
    return fmt.name.lower().replace("_k", "_K")


class Ggml:
    def __init__(self, path: Path) -> None:
        try:
            self._library = ctypes.CDLL(str(path.resolve()))
            row_size = self._library.ggml_row_size
            self._library["dequantize_row_q2_0"]  # the newest format; older versions lack it
        except (OSError, AttributeError) as error:
            raise SystemExit(
                f"error: {error}\n{INSTALL_HINT} and pass its libggml-base.so."
            ) from error
        # Buffers are sized here and filled there, so a disagreement would corrupt memory.
        row_size.restype = ctypes.c_size_t
        for fmt in ALL_FORMATS:
            if fmt in FORK_FORMATS:
                continue
            size = row_size(fmt.value, ctypes.c_int64(block_weights(fmt)))
            if size != block_bytes(fmt):
                raise SystemExit(f"error: {path} has {fmt.name} blocks of {size} bytes")

    def _convert(
        self, symbol: str, source: Bytes | Floats, target: Bytes | Floats, weights: int
    ) -> None:
        self._library[symbol](_address(source), _address(target), ctypes.c_int64(weights))

    def dequantize(self, fmt: Format, data: Bytes) -> Floats:
        """The weights of whole blocks, as a flat array."""
        blocks = np.ascontiguousarray(data).reshape(-1, block_bytes(fmt))
        if fmt == Format.F32:
            return blocks.view(np.float32).flatten()
        if fmt == Format.Q8_1:
            # ggml has no Q8_1 decoder. Without its sum, a Q8_1 block is a Q8_0 block.
            return self.dequantize(Format.Q8_0, np.delete(blocks, [2, 3], axis=1))
        if fmt == Format.PQ2_0:  # two Q2_0 blocks that share a scale
            halves = np.hstack([blocks[:, :18], blocks[:, :2], blocks[:, 18:]])
            return self.dequantize(Format.Q2_0, halves)
        if fmt == Format.I2_S:
            return i2_s.decode_blocks(blocks)
        special = {Format.F16: "ggml_fp16_to_fp32_row", Format.BF16: "ggml_bf16_to_fp32_row"}
        symbol = special.get(fmt, f"dequantize_row_{_symbol_name(fmt)}")
        values = np.zeros(len(blocks) * block_weights(fmt), np.float32)
        self._convert(symbol, blocks, values, values.size)
        return values

    def quantize_reference(self, fmt: Format, values: Floats) -> Bytes:
        """What the format's reference quantizer writes into a zeroed buffer, as [block, byte]."""
        groups = np.ascontiguousarray(values, np.float32).reshape(-1, block_weights(fmt))
        if fmt == Format.F32:
            return groups.view(np.uint8).copy()
        if fmt == Format.PQ2_0:
            return self._quantize_pq2_0(groups)
        special = {Format.F16: "ggml_fp32_to_fp16_row", Format.BF16: "ggml_fp32_to_bf16_row_ref"}
        symbol = special.get(fmt, f"quantize_row_{_symbol_name(fmt)}_ref")
        blocks = np.zeros((len(groups), block_bytes(fmt)), np.uint8)
        self._convert(symbol, groups, blocks, groups.size)
        return blocks

    def _quantize_pq2_0(self, groups: Floats) -> Bytes:
        """Each quarter as a Q2_0 block, filled up with the peak that sets the whole one's scale."""
        padded = np.empty((len(groups), 4, 64), np.float32)
        padded[:, :, :32] = groups.reshape(-1, 4, 32)
        padded[:, :, 32:] = np.abs(groups).max(axis=1).reshape(-1, 1, 1)
        quarters = self.quantize_reference(Format.Q2_0, padded).reshape(-1, 4, 18)
        return np.hstack([quarters[:, 0, :2], quarters[:, :, 2:10].reshape(-1, 32)])

    def quantize(self, fmt: Format, matrix: Floats, importance: Floats | None = None) -> Bytes:
        """A matrix in any format. Where ggml needs an importance, it is equal unless given."""
        if fmt in named("Q8_1 Q8_K PQ2_0"):  # ggml_quantize_chunk leaves these out
            return self.quantize_reference(fmt, matrix)
        source = np.ascontiguousarray(matrix, np.float32)
        rows, columns = source.shape
        if columns % block_weights(fmt) != 0:
            raise ValueError(f"a row of {columns} weights is not whole {fmt.name} blocks")
        blocks = np.zeros((source.size // block_weights(fmt), block_bytes(fmt)), np.uint8)
        # ggml refuses most formats of two bits or less without importances; IQ1_M merely suffers.
        if importance is None and fmt in named("IQ2_XXS IQ2_XS IQ1_S IQ1_M"):
            importance = np.ones(columns, np.float32)
        if importance is not None:
            importance = np.ascontiguousarray(importance, np.float32).reshape(columns)
        self._library.ggml_quantize_chunk(
            fmt.value,
            _address(source),
            _address(blocks),
            ctypes.c_int64(0),
            ctypes.c_int64(rows),
            ctypes.c_int64(columns),
            None if importance is None else _address(importance),
        )
        return blocks
