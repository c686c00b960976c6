"""Y = X @ W.T, with one matrix or with experts."""

import math
from typing import Any, Literal

from bitmill import _core
from bitmill._arrays import Array, ArrayT, floats, indices, kind_of
from bitmill._weights import Weights

Activations = Literal["automatic", "f32", "int8", "int8_outliers", "bf16", "ternary"]


def _refuse_weights(w: object, wanted: str) -> Exception:
    if isinstance(w, Weights):
        return ValueError(f"this call takes weights of {wanted}, got {w.shape}")
    return TypeError(f"w must be bitmill.Weights, and not {type(w).__name__}")


def matmul(
    x: ArrayT, w: Weights, *, bias: Array | None = None, activations: Activations = "automatic"
) -> ArrayT:
    """[..., K] times the transpose of [N, K], as an array [..., N] of the kind and type of x.

    `activations` says what x is rounded to. A row's result never depends on the other rows.
    """
    if type(w) is not Weights or len(w.shape) != 2:
        raise _refuse_weights(w, "[N, K]")
    y: ArrayT = kind_of(x).product(x, w, bias, activations)
    return y


def matmul_experts(
    x: ArrayT,
    w: Weights,
    ids: Array,
    *,
    weights: Array | None = None,
    activations: Activations = "automatic",
) -> ArrayT:
    """Each token times the experts that `ids` [..., slots] names, of [experts, N, K].

    x is [..., K], or [..., slots, K] with a row for each id. The result is [..., slots, N], or with
    `weights` of the shape of the ids their weighted sum, [..., N]. An id of -1 gives zeros.
    """
    if type(w) is not Weights or len(w.shape) != 3:
        raise _refuse_weights(w, "[experts, N, K]")
    kind, chosen = kind_of(x), indices(ids)
    shares: Any = None if weights is None else floats(weights)
    if chosen.ndim == 0 or tuple(x.shape[:-1]) not in (chosen.shape[:-1], chosen.shape):
        raise ValueError(f"ids of {chosen.shape} do not suit an x of {tuple(x.shape)}")
    if shares is not None and shares.shape != chosen.shape:
        raise ValueError(f"the ids are {chosen.shape} but their weights are {shares.shape}")

    table = (math.prod(chosen.shape[:-1]), chosen.shape[-1])
    y = kind.empty(x, (*(chosen.shape if shares is None else chosen.shape[:-1]), w.shape[1]))
    _core.matmul_experts(
        kind.export(x),
        w._matrix,
        kind.export(y),
        w.shape[0],
        chosen.reshape(table),
        None if shares is None else shares.reshape(table),
        activations,
        kind.openmp_threads(),
    )
    result: ArrayT = kind.finish(x, y)
    return result
