"""Models in GGUF files and Hugging Face folders."""

import json
import os
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from bitmill import _core
from bitmill._arrays import Shape
from bitmill._weights import Weights


class Tensor(NamedTuple):
    shape: Shape
    supported: bool
    """If not, `Model.weights` says why."""


class Model:
    """What `open` returns. Its weights may outlive it."""

    def __init__(self, path: str | os.PathLike[str], read_into_memory: bool = False) -> None:
        self.path = Path(path).absolute()
        self._in_memory = read_into_memory
        reader = _core.Checkpoint if self.path.is_dir() else _core.GgufFile
        self._file: _core.Checkpoint | _core.GgufFile = reader(Path(path), read_into_memory)
        if isinstance(self._file, _core.GgufFile):
            for warning in self._file.warnings():
                warnings.warn(warning, stacklevel=3)

    def __repr__(self) -> str:
        return f"Model({str(self.path)!r})"

    def __reduce__(self) -> tuple[type["Model"], tuple[str, bool]]:
        return Model, (str(self.path), self._in_memory)

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        """By the names of the GGUF file, or of the unquantized model."""
        return {name: Tensor(tuple(shape), usable) for name, shape, usable in self._file.tensors()}

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """The keys of a GGUF file, or a folder's config.json."""
        if isinstance(self._file, _core.GgufFile):
            return self._file.metadata()
        return dict(json.loads(self._file.config()))

    def weights(self, name: str, expert: int | None = None, *, packed: bool = False) -> Weights:
        """A matrix, a vector as one row, all the experts of a tensor, or one of them.

        They are read from the file in place where their format allows it. With `packed` they are
        `Weights.packed`, and the file's pages go back to the system. In a folder, a `*` in the name
        stands for the numbers of experts that are stored one by one.
        """
        if expert is not None and expert < 0:
            raise ValueError(f"there is no expert {expert}")
        matrix, experts = self._file.load(name, expert)
        if packed:
            matrix = matrix.packed()
            self._file.release(name)
        _, rows, cols, _ = matrix.describe()
        return Weights(matrix, (experts, rows // experts, cols) if experts > 1 else (rows, cols))


def open(path: str | os.PathLike[str], *, read_into_memory: bool = False) -> Model:
    """Open a GGUF file, or a folder with config.json and safetensors.

    The files are mapped, and must not change while their weights are in use. With
    `read_into_memory` they are copied, and may.
    """
    return Model(path, read_into_memory)


Model.__module__ = "bitmill"  # which is what pickles name
