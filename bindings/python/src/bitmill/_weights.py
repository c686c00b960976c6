"""Weights, and the form in which they are stored."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitmill import _core
from bitmill._arrays import Shape, indices

STORED_VERSION = 1


class Weights:
    """A quantized matrix [N, K], or experts [E, N, K]. It never changes.

    `quantize`, `ternarize` and `Model.weights` make them.
    """

    __slots__ = ("__weakref__", "_matrix", "_uploads", "format", "nbytes", "shape")

    shape: Shape
    format: str
    """A name from `formats()`, or "ternary"."""
    nbytes: int

    def __init__(self, matrix: _core.Matrix, shape: Shape) -> None:
        self._matrix = matrix
        self._uploads: dict[int, _core.Uploaded] = {}  # by the number of the card
        self.format, _, _, self.nbytes = matrix.describe()
        self.shape = shape

    def __repr__(self) -> str:
        return f"Weights({self.format}, shape={self.shape}, nbytes={self.nbytes})"

    def dequantize(self) -> NDArray[np.float32]:
        values = np.empty((math.prod(self.shape[:-1]), self.shape[-1]), np.float32)
        self._matrix.dequantize(values)
        return values.reshape(self.shape)

    def rows(self, ids: object) -> NDArray[np.float32]:
        """The values of some rows, as an embedding needs them: [*ids.shape, K]."""
        picked = indices(ids)
        values = np.empty((*picked.shape, self.shape[-1]), np.float32)
        self._matrix.gather(picked.reshape(-1), values)
        return values

    def packed(self) -> "Weights":
        """A copy in the order that kernels read fastest, which no longer needs its file."""
        return Weights(self._matrix.packed(), self.shape)

    def to_ternary(self) -> "Weights":
        """The same values for the ternary kernels. Each row may have only one magnitude."""
        return Weights(self._matrix.to_ternary(), self.shape)

    def __deepcopy__(self, memo: dict[int, object]) -> "Weights":
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Numbers, strings and little-endian bytes. Later releases read every earlier version."""
        described = {"version": STORED_VERSION, "format": self.format, "shape": self.shape}
        return described | self._matrix.stored()

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        if state["version"] != STORED_VERSION:
            raise ValueError(
                f"these weights were stored in version {state['version']}, and this bitmill reads "
                f"version {STORED_VERSION}; install a later one"
            )

        def array(key: str, dtype: str) -> NDArray[Any]:
            return np.frombuffer(state[key], dtype)

        shape = tuple(state["shape"])
        rows, cols = math.prod(shape[:-1]), shape[-1]
        if state["format"] == "ternary":
            matrix = _core.from_planes(
                array("plus", "<u4"), array("minus", "<u4"), array("scales", "<f4"), cols
            )
        else:
            matrix = _core.from_blocks(
                state["format"],
                array("blocks", "u1"),
                rows,
                cols,
                state["scale"],
                array("expert_scales", "<f4"),
                array("columns", "<i4"),
                state["hadamard"],
            )
        if matrix.describe()[1] != rows:
            raise ValueError(f"the stored weights do not have the shape {shape}")
        Weights.__init__(self, matrix, shape)


def from_state(state: Mapping[str, Any]) -> Weights:
    weights = Weights.__new__(Weights)
    weights.__setstate__(state)
    return weights


Weights.__module__ = "bitmill"  # which is what pickles name
