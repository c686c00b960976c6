"""Turning floats into weights."""

import math
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from bitmill import _core
from bitmill._arrays import Array, Shape, floats, kind_of
from bitmill._progress import progress
from bitmill._weights import Weights

# Python sees Ctrl-C between two bands.
BAND_WEIGHTS = 2**21

Calibration = Literal["abs_mean", "abs_max", "percentile", "mean_std", "manual", "bitnet"]


class Format(NamedTuple):
    name: str
    block_weights: int
    """K must be a multiple of this."""
    block_bytes: int
    can_quantize: bool
    takes_importance: bool

    @property
    def bits(self) -> float:
        return 8 * self.block_bytes / self.block_weights


def formats() -> dict[str, Format]:
    return {info[0]: Format(*info) for info in _core.formats()}


def _shape_of_weights(array: Array) -> Shape:
    kind_of(array)
    if len(array.shape) not in (2, 3):
        raise ValueError(f"weights are [N, K] or [experts, N, K], got {tuple(array.shape)}")
    return tuple(array.shape)


def write_blocks(rows: Any, format: str, importance: object = None) -> NDArray[np.uint8]:  # noqa: ANN401
    """The blocks of a matrix, a row of bytes for each of its rows."""
    count, cols = rows.shape
    blocks = np.empty((count, _core.row_bytes(format, cols)), np.uint8)
    costs = None if importance is None else floats(importance)
    band = max(BAND_WEIGHTS // max(cols, 1), 1)
    for first in progress(range(0, max(count, 1), band), f"quantizing to {format}"):
        some = kind_of(rows).export(rows[first : first + band])
        try:
            _core.quantize_rows(some, format, blocks[first : first + band], costs)
        except ValueError as failure:
            if first == 0:
                raise
            raise ValueError(f"counting from row {first}: {failure}") from None
    return blocks


def quantize(array: Array, format: str, *, importance: Array | None = None) -> Weights:
    """Round [N, K] or [experts, N, K] floats to a format, such as "Q4_K".

    `importance` says what an error costs in each of the K columns.
    """
    shape = _shape_of_weights(array)
    rows: Any = array
    blocks = write_blocks(rows.reshape(math.prod(shape[:-1]), shape[-1]), format, importance)
    no_scales, no_columns = np.empty(0, np.float32), np.empty(0, np.int32)
    matrix = _core.from_blocks(format, blocks, len(blocks), shape[-1], 1, no_scales, no_columns, 0)
    return Weights(matrix, shape)


def ternarize(array: Array, calibration: Calibration = "abs_mean", parameter: float = 0) -> Weights:
    """Round floats to -1, 0 and +1, with a scale for each row.

    `parameter` is the percentile, the multiple of the deviation, or the manual threshold.
    """
    methods = get_args(Calibration)
    if calibration not in methods:
        raise ValueError(f"the calibration must be one of {methods}, got {calibration!r}")
    shape = _shape_of_weights(array)
    rows = floats(array).reshape(math.prod(shape[:-1]), shape[-1])
    return Weights(_core.ternarize(rows, methods.index(calibration), parameter), shape)
