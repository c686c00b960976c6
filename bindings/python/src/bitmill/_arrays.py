"""How each kind of array goes into the compiled module, and how a result of that kind is made."""

import importlib
import sys
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from bitmill import _core

Shape = tuple[int, ...]


class Array(Protocol):
    """An array of NumPy, PyTorch or any other library that has DLPack."""

    @property
    def shape(self) -> Any: ...  # noqa: ANN401

    def __dlpack__(self) -> Any: ...  # noqa: ANN401


ArrayT = TypeVar("ArrayT", bound=Array)


class Kind:
    """Any library that follows the array API."""

    def export(self, x: Any) -> object:  # noqa: ANN401
        return x

    def empty(self, x: Any, shape: Shape) -> Any:  # noqa: ANN401
        """With the type of x. It goes through export() to be written, and then through finish()."""
        return _core.empty_like(x, shape)

    def finish(self, x: Any, y: Any) -> Any:  # noqa: ANN401
        return x.__array_namespace__().from_dlpack(y)

    def numpy(self, x: Any) -> NDArray[Any]:  # noqa: ANN401
        return np.from_dlpack(x)

    def openmp_threads(self) -> int:
        return 0

    def product(self, x: Any, w: Any, bias: Array | None, activations: str) -> Any:  # noqa: ANN401
        y = self.empty(x, (*x.shape[:-1], w.shape[0]))
        terms = None if bias is None else floats(bias)
        _core.matmul(self.export(x), w._matrix, self.export(y), terms, activations, 0)
        return self.finish(x, y)


class NumPy(Kind):
    """Its default type is float64, which is taken as float32."""

    def export(self, x: NDArray[Any]) -> object:
        return x.astype(np.float32) if x.dtype.char == "d" else x

    def empty(self, x: NDArray[Any], shape: Shape) -> NDArray[Any]:
        if x.dtype.char not in "efd" or not x.dtype.isnative:
            raise TypeError(f"bitmill takes arrays of floats, and not of {x.dtype}")
        return np.empty(shape, np.float16 if x.dtype.char == "e" else np.float32)

    def finish(self, x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
        return y

    def numpy(self, x: NDArray[Any]) -> NDArray[Any]:
        return x


_kinds: dict[type, Kind] = {np.ndarray: NumPy()}


def kind_of(x: object) -> Kind:
    if kind := _kinds.get(type(x)):
        return kind
    if isinstance(x, np.ndarray):
        kind = _kinds[np.ndarray]
    elif "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor):
        kind = importlib.import_module("bitmill.torch._tensors").Tensors()
    elif hasattr(x, "__dlpack__"):
        kind = Kind()
    else:
        raise TypeError(f"bitmill takes arrays that have DLPack, and not {type(x).__name__}")
    _kinds[type(x)] = kind
    return kind


def as_numpy(values: object) -> NDArray[Any]:
    """For the small arguments, which may be lists too."""
    return kind_of(values).numpy(values) if hasattr(values, "__dlpack__") else np.asarray(values)


def floats(values: object) -> NDArray[np.float32]:
    return np.ascontiguousarray(as_numpy(values), np.float32)


def indices(values: object) -> NDArray[np.int32]:
    given = as_numpy(values)
    if given.dtype.kind not in "iu" and given.size != 0:
        raise TypeError(f"ids must be integers, and not {given.dtype}")
    narrow = given.astype(np.int32, order="C", copy=False)
    if given.dtype != np.int32 and (narrow != given).any():
        raise ValueError("an id does not fit 32 bits")
    return narrow
