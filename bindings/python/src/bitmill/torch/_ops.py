"""The operators torch.ops.bitmill.linear, linear_gradient and embedding.

An operator takes only tensors and numbers, so its weights are a *handle*: a tensor that holds their
number, and keeps them alive. A compiled graph then serves every layer of its shape.
"""

import secrets
import weakref
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bitmill._weights import Weights
from bitmill.torch import _kernels

# The gradient expands so many weights at a time.
BAND_WEIGHTS = 2**21

_by_number: weakref.WeakValueDictionary[int, Weights] = weakref.WeakValueDictionary()


class _Number(np.ndarray[Any, Any]):
    weights: Weights


def handle_of(w: Weights) -> Tensor:
    """The number is random, so that a handle which was saved names nothing in another process."""
    number = np.array(secrets.randbits(63), np.int64).view(_Number)
    number.weights = _by_number[number.item()] = w
    with torch.inference_mode(False):
        return torch.from_numpy(number)


def _weights(handle: Tensor) -> Weights:
    if w := _by_number.get(int(handle.item())):
        return w
    raise ValueError("these bitmill weights no longer exist, or belong to another process")


def is_watched(x: Tensor, bias: Tensor | None) -> bool:
    """Whether autograd, a compiler or a tracer must see a product. If none must, it can go past
    the operator, whose dispatch takes longer than a small layer."""
    return (
        torch.compiler.is_compiling()
        or (
            (x.requires_grad or (bias is not None and bias.requires_grad))
            and torch.is_grad_enabled()
        )
        or type(x) is not Tensor
        or x.is_meta
        or torch._C._len_torch_dispatch_stack() != 0
        or torch._C._is_tracing()
    )


def _linear(x: Tensor, handle: Tensor, rows: int, bias: Tensor | None, activations: str) -> Tensor:
    return _kernels.multiply(x, _weights(handle), bias, activations)


def _linear_gradient(gradient: Tensor, handle: Tensor, cols: int) -> Tensor:
    w = _weights(handle)
    flat = gradient.unsqueeze(0).flatten(0, -2)
    total = flat.new_zeros((len(flat), cols), dtype=torch.float32)
    band = max(BAND_WEIGHTS // max(cols, 1), 1)
    with torch.autocast(flat.device.type, enabled=False):
        for ids in torch.split(torch.arange(w.shape[0], device=flat.device), band):
            total.addmm_(flat[:, ids].float(), _kernels.gather(ids, w, torch.float32))
    return total.to(gradient.dtype).view(*gradient.shape[:-1], cols)


def _embedding(ids: Tensor, handle: Tensor, cols: int, dtype: torch.dtype) -> Tensor:
    return _kernels.gather(ids, _weights(handle), dtype)


def _resized(x: Tensor, handle: Tensor, size: int, *rest: object) -> Tensor:
    return x.new_empty((*x.shape[:-1], size))


def _embedded(ids: Tensor, handle: Tensor, cols: int, dtype: torch.dtype) -> Tensor:
    return ids.new_empty((*ids.shape, cols), dtype=dtype)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:  # noqa: ANN401
    ctx.save_for_backward(inputs[1])
    ctx.cols = inputs[0].shape[-1]


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # noqa: ANN401
    """The rounding of x counts as no change."""
    for_x = for_bias = None
    if ctx.needs_input_grad[0]:
        for_x = torch.ops.bitmill.linear_gradient(gradient, ctx.saved_tensors[0], ctx.cols)
    if ctx.needs_input_grad[3]:
        for_bias = gradient.unsqueeze(0).flatten(0, -2).sum(0)
    return for_x, None, None, for_bias, None


def _backward_of_gradient(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # noqa: ANN401
    return linear(gradient, ctx.saved_tensors[0], ctx.cols, None, "f32"), None, None


for _name, _schema, _real, _fake in (
    (
        "linear",
        "(Tensor x, Tensor handle, int rows, Tensor? bias, str activations)",
        _linear,
        _resized,
    ),
    ("linear_gradient", "(Tensor gradient, Tensor handle, int cols)", _linear_gradient, _resized),
    ("embedding", "(Tensor ids, Tensor handle, int cols, ScalarType dtype)", _embedding, _embedded),
):
    torch.library.define(f"bitmill::{_name}", f"{_schema} -> Tensor")
    torch.library.impl(f"bitmill::{_name}", "default", _real)
    torch.library.register_fake(f"bitmill::{_name}", _fake)
torch.library.register_autograd("bitmill::linear", _backward, setup_context=_remember)
torch.library.register_autograd(
    "bitmill::linear_gradient", _backward_of_gradient, setup_context=_remember
)

linear = torch.ops.bitmill.linear.default
embedding = torch.ops.bitmill.embedding.default
