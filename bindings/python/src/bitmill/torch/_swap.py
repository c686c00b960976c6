"""Quantizing the linear layers of a model."""

import warnings
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import nn

from bitmill._progress import progress
from bitmill._quantize import formats, quantize
from bitmill.torch._modules import Linear

ModuleT = TypeVar("ModuleT", bound=nn.Module)

# For a K that the blocks of the wanted format do not divide, by rising size.
SHORT_FORMATS = ("IQ4_NL", "Q5_0", "Q5_1", "Q8_0", "F16", "F32")


def is_transposed(layer: nn.Module) -> bool:
    """GPT-2 and its kin hold their linear layers as [K, N]."""
    return type(layer).__name__ == "Conv1D" and type(layer).__module__.startswith("transformers.")


def _holds_floats(layer: nn.Module) -> bool:
    """A subclass of nn.Linear may compute anything, so it stays."""
    if isinstance(layer, Linear):
        return layer.weights.format in ("F32", "F16", "BF16")
    return type(layer) is nn.Linear or is_transposed(layer)


def _format_for(cols: int, wanted: str) -> str:
    known = formats()
    return next(
        name
        for name in (wanted, *SHORT_FORMATS)
        if cols % known[name].block_weights == 0 and known[name].bits >= known[wanted].bits
    )


def _quantized(layer: nn.Module, wanted: str) -> Linear:
    weight: torch.Tensor = getattr(layer, "weight")  # noqa: B009
    if isinstance(layer, Linear):
        values = torch.from_numpy(layer.weights.dequantize())
    else:
        values = (weight.T if is_transposed(layer) else weight).detach().cpu().contiguous()
    weights = quantize(values, _format_for(values.shape[1], wanted))
    return Linear(
        weights, getattr(layer, "bias", None), dtype=weight.dtype, device=weight.device
    ).train(layer.training)


def quantize_(
    model: ModuleT, format: str, *, only: Callable[[str, nn.Module], bool] | None = None
) -> ModuleT:
    """Swap each linear layer for a bitmill.torch.Linear in this format, and return the model.

    `only(name, layer)` chooses among the layers. After an error or Ctrl-C, the layers that were
    done stay swapped, and the model still runs.
    """
    if format not in formats() or not formats()[format].can_quantize:
        writable = ", ".join(name for name, info in formats().items() if info.can_quantize)
        raise ValueError(f"bitmill quantizes to {writable}, and not to {format!r}")
    if _holds_floats(model):
        raise ValueError("a layer cannot be swapped for itself; put it in an nn.Sequential")

    # Only names are kept, so that each layer's floats are freed as soon as it is done.
    names: dict[int, list[str]] = {}
    for name, layer in model.named_modules(remove_duplicate=False):
        # This one reads its layers' weights itself.
        inlined = isinstance(
            model.get_submodule(name.rpartition(".")[0]), nn.TransformerEncoderLayer
        )
        if _holds_floats(layer) and not inlined and (only is None or only(name, layer)):
            names.setdefault(id(layer), []).append(name)
    if not names:
        warnings.warn("the model has no linear layer of floats to quantize", stacklevel=2)

    others: Counter[str] = Counter()
    for same in progress(list(names.values()), f"quantizing to {format}"):
        try:
            swapped = _quantized(model.get_submodule(same[0]), format)
        except ValueError as failure:
            raise ValueError(f"{same[0]}: {failure}") from None
        for name in same:
            model.set_submodule(name, swapped)
        if swapped.weights.format != format:
            others[f"with K = {swapped.in_features} are {swapped.weights.format}"] += 1
    if others:
        found = ", and ".join(f"{count} layers {what}" for what, count in others.items())
        block = formats()[format].block_weights
        warnings.warn(f"{format} needs K to be a multiple of {block}, so {found}", stacklevel=2)
    return model
