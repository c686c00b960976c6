"""A transformers model whose weights stay as its files have them."""

import os
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from bitmill._files import Model
from bitmill._progress import progress
from bitmill._weights import Weights
from bitmill.torch._modules import Embedding, Linear

if TYPE_CHECKING:
    from bitmill.torch._sources import Folder

# Scales of activations and caches are for engines that round those, and the rest is derived.
HARMLESS = re.compile(r"(scale|inv_freq|\.attn\.(masked_)?bias|position_ids)$")


def _local_path(source: str | os.PathLike[str], filename: str | None) -> Path:
    is_hub_name = isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source)
    if not is_hub_name or Path(source).exists() or Path(source).suffix == ".gguf":
        return Path(source, filename or "")
    from huggingface_hub import snapshot_download

    wanted = (
        [re.sub(r"-\d{5}-of-", "-*-of-", filename)] if filename else ["*.json", "*.safetensors"]
    )
    folder = snapshot_download(
        str(source),
        allow_patterns=wanted,
        ignore_patterns=None if filename else ["*/*", "consolidated*"],
    )
    return Path(folder, filename or "")


class _Filler:
    """Gives a model that was built without weights those of a source."""

    def __init__(self, model: Any, source: "Folder") -> None:  # noqa: ANN401
        self.model, self.source = model, source
        self.loaded: dict[str, Weights] = {}
        # Each name of a tensor, with all the names that it has if it is tied.
        self.names: dict[str, list[str]] = {}
        groups: dict[int, list[str]] = {}
        for name, tensor in model.state_dict(keep_vars=True).items():
            self.names[name] = groups.setdefault(id(tensor), [])
            self.names[name].append(name)

    def _stored_name(self, name: str, shape: torch.Size) -> str:
        stored = next(filter(None, map(self.source.find, (name, *self.names[name]))), None)
        if stored is None:
            raise ValueError(
                f"{self.source.file.path} has nothing that bitmill can take for {name}"
            )
        tensor = self.source.file.tensors[stored]
        if tensor.supported and tensor.shape != tuple(shape):
            raise ValueError(f"{stored} is {tensor.shape}, but the config makes it {tuple(shape)}")
        return stored

    def _unlisted_bias(self, layer: str) -> torch.Tensor | None:
        """AutoGPTQ gives every layer one, of zeros."""
        stored = self.source.find(f"{layer}.bias")
        bias = self.source.values(stored) if stored else None
        return bias.to(self.model.dtype) if bias is not None and bias.any() else None

    def fill(self, name: str) -> None:
        path, _, leaf = name.rpartition(".")
        layer = self.model.get_submodule(path)
        empty = getattr(layer, leaf)
        stored = self._stored_name(name, empty.shape)
        if leaf != "weight" or type(layer) not in (nn.Linear, nn.Embedding):
            empty.data = self.source.values(stored).to(empty.dtype)
            return
        if stored not in self.loaded:
            self.loaded[stored] = self.source.weights(stored)
        swapped: nn.Module
        if type(layer) is nn.Embedding:
            swapped = Embedding(self.loaded[stored], dtype=empty.dtype)
        else:
            bias = self._unlisted_bias(path) if layer.bias is None else layer.bias
            swapped = Linear(self.loaded[stored], bias, dtype=empty.dtype)
        self.model.set_submodule(path, swapped)


def load(
    source: str | os.PathLike[str],
    *,
    filename: str | None = None,
    dtype: torch.dtype = torch.float32,
) -> Any:  # noqa: ANN401
    """A causal language model from a GGUF file, a Hugging Face folder or a name on the hub.

    `filename` names a GGUF file within the folder or the repository. `dtype` is that of the
    activations and the norms. It needs transformers, and for GGUF files the gguf package.
    """
    import transformers
    from transformers.initialization import no_init_weights

    from bitmill.torch._sources import Folder, Gguf

    file = Model(_local_path(source, filename))
    stored = Folder(file) if file.path.is_dir() else Gguf(file)
    with no_init_weights():  # memory that is never written takes no room
        model = transformers.AutoModelForCausalLM.from_config(stored.config, dtype=dtype)
    model.tie_weights()

    filler = _Filler(model, stored)
    for name in progress(list(filler.names), f"loading {file.path.name}"):
        filler.fill(name)
    stored.finish(model)
    if unused := sorted(name for name in stored.unused if not HARMLESS.search(name)):
        warnings.warn(
            f"the model has no use for {len(unused)} tensors, such as {unused[0]!r}", stacklevel=2
        )
    return model.eval()
