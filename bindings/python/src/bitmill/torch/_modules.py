"""The modules that stand in for nn.Linear and nn.Embedding."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bitmill._products import Activations
from bitmill._weights import Weights, from_state
from bitmill.torch import _kernels, _ops


class _Quantized(nn.Module):
    """`weights` are frozen. `weight` is empty, for code that asks it for a dtype or a device."""

    weights: Weights

    def _start(self, weights: Weights, dtype: torch.dtype, device: torch.device | None) -> None:
        if len(weights.shape) != 2:
            raise ValueError(f"a layer takes weights of [N, K], got {weights.shape}")
        nn.Module.__init__(self)
        self.register_buffer("weight", torch.empty(0, dtype=dtype, device=device), persistent=False)
        self._hold(weights)

    def _hold(self, weights: Weights) -> None:
        self.weights, self._handle = weights, _ops.handle_of(weights)

    def extra_repr(self) -> str:
        return f"{self.weights.format}, shape={self.weights.shape}"

    def get_extra_state(self) -> dict[str, Any]:
        """What a pickle holds, with its bytes as tensors, which `torch.load` takes by default."""
        return {
            key: torch.from_numpy(np.frombuffer(value, np.uint8).copy())
            if isinstance(value, bytes)
            else value
            for key, value in self.weights.__getstate__().items()
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        if tuple(state["shape"]) != self.weights.shape:
            raise ValueError(
                f"the stored weights are {state['shape']}, and the layer is {self.weights.shape}"
            )
        self._hold(
            from_state(
                {
                    key: value.numpy(force=True) if isinstance(value, Tensor) else value
                    for key, value in state.items()
                }
            )
        )

    def __getstate__(self) -> dict[str, Any]:
        return {
            key: value
            for key, value in self.__dict__.items()
            if key not in ("_handle", "_compiled_call_impl")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._hold(self.weights)

    def reset_parameters(self) -> None:
        """There is nothing to draw anew."""


class Linear(_Quantized, nn.Linear):
    """y = x @ W.T + bias, with gradients for x and the bias."""

    def __init__(
        self,
        weights: Weights,
        bias: Tensor | None = None,
        *,
        activations: Activations = "automatic",
        dtype: torch.dtype = torch.float32,
        device: torch.device | None = None,
    ) -> None:
        self._start(weights, dtype, device)
        self.out_features, self.in_features = weights.shape
        self.activations = activations
        self.register_parameter(
            "bias", bias if bias is None or isinstance(bias, nn.Parameter) else nn.Parameter(bias)
        )

    def forward(self, input: Tensor) -> Tensor:
        bias = self.bias
        if not _ops.is_watched(input, bias):
            return _kernels.multiply(input, self.weights, bias, self.activations)
        y: Tensor = _ops.linear(input, self._handle, self.out_features, bias, self.activations)
        return y


class Embedding(_Quantized, nn.Embedding):
    """Rows of quantized weights, which a Linear may share."""

    def __init__(
        self,
        weights: Weights,
        *,
        dtype: torch.dtype = torch.float32,
        device: torch.device | None = None,
    ) -> None:
        self._start(weights, dtype, device)
        self.num_embeddings, self.embedding_dim = weights.shape
        self.padding_idx = None

    def forward(self, input: Tensor) -> Tensor:
        rows: Tensor = _ops.embedding(input, self._handle, self.embedding_dim, self.weight.dtype)
        return rows


Linear.__module__ = Embedding.__module__ = "bitmill.torch"  # which is what pickles name
