"""Tensors as the arrays of bitmill.matmul and the other calls."""

from typing import Any

import torch
from numpy.typing import NDArray

from bitmill._arrays import Array, Kind, Shape, floats
from bitmill._weights import Weights
from bitmill.torch import _kernels, _ops


class Tensors(Kind):
    def export(self, x: torch.Tensor) -> object:
        return torch.to_dlpack(x)

    def empty(self, x: torch.Tensor, shape: Shape) -> torch.Tensor:
        if not x.is_cpu:
            raise NotImplementedError(f"only matmul takes tensors on {x.device}")
        if x.requires_grad and torch.is_grad_enabled():
            raise NotImplementedError("only matmul has a gradient; call this under torch.no_grad()")
        return x.new_empty(shape)

    def finish(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return y

    def numpy(self, x: torch.Tensor) -> NDArray[Any]:
        return (x.float() if x.is_floating_point() else x).numpy(force=True)

    def openmp_threads(self) -> int:
        return torch.get_num_threads()

    def product(
        self, x: torch.Tensor, w: Weights, bias: Array | None, activations: str
    ) -> torch.Tensor:
        terms = (
            bias
            if bias is None or isinstance(bias, torch.Tensor)
            else torch.tensor(floats(bias), device=x.device)
        )
        if _ops.is_watched(x, terms):
            y: torch.Tensor = _ops.linear(x, _ops.handle_of(w), w.shape[0], terms, activations)
            return y
        return _kernels.multiply(x, w, terms, activations)
