"""A folder or a GGUF file, seen through the names and the row order that transformers has."""

from typing import Any

import numpy as np
import torch
import transformers

from bitmill._files import Model
from bitmill._weights import Weights, from_state

# Those whose tensors llama.cpp's converter changes in no other way than is undone here.
GGUF_ARCHITECTURES = ("llama", "qwen2", "qwen3")


class Folder:
    def __init__(self, file: Model) -> None:
        self.file = file
        self.unused = set(file.tensors)
        self.config = self._read_config()

    def _read_config(self) -> Any:  # noqa: ANN401
        config = transformers.AutoConfig.from_pretrained(self.file.path)
        for part in (config, config.get_text_config()):
            for key in ("quantization_config", "quantization"):
                vars(part).pop(key, None)
        return config

    def find(self, name: str) -> str | None:
        """The file's name for a tensor. A base model was saved without the first part."""
        return next((n for n in (name, name.partition(".")[2]) if n in self.file.tensors), None)

    def weights(self, stored: str) -> Weights:
        self.unused.discard(stored)
        return self.file.weights(stored, packed=True)

    def values(self, stored: str) -> torch.Tensor:
        self.unused.discard(stored)
        return torch.from_numpy(self.file.weights(stored).dequantize()).view(
            self.file.tensors[stored].shape
        )

    def finish(self, model: Any) -> None:  # noqa: ANN401
        if (self.file.path / "generation_config.json").exists():
            model.generation_config = transformers.GenerationConfig.from_pretrained(self.file.path)


class Gguf(Folder):
    def _read_config(self) -> Any:  # noqa: ANN401
        import gguf

        keys, path = self.file.metadata, self.file.path
        self.architecture = keys.get("general.architecture")
        if self.architecture not in GGUF_ARCHITECTURES:
            raise NotImplementedError(
                f"load() reads GGUF files of {GGUF_ARCHITECTURES}, not {self.architecture!r}"
            )
        scaling = keys.get(f"{self.architecture}.rope.scaling.type", "none")
        if scaling != "none":
            raise NotImplementedError(
                f"transformers would ignore this file's {scaling} rope scaling"
            )
        config = transformers.AutoConfig.from_pretrained(path.parent, gguf_file=path.name)
        # transformers passes over this key, and looks for that tensor in only one shard.
        if width := keys.get(f"{self.architecture}.attention.key_length"):
            config.head_dim = width
        config.tie_word_embeddings = "output.weight" not in self.file.tensors
        number = next(
            key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == self.architecture
        )
        self._names = gguf.get_tensor_name_map(number, config.num_hidden_layers)
        return config

    def find(self, name: str) -> str | None:
        stored: str | None = self._names.get_name(name, try_suffixes=(".weight", ".bias"))
        return stored if stored in self.file.tensors else None

    def _row_order(self, stored: str) -> Any:  # noqa: ANN401
        """llama.cpp rotates neighbouring rows of a head, transformers rows half a head apart."""
        if self.architecture != "llama" or stored.split(".")[-2] not in ("attn_q", "attn_k"):
            return None
        rows = np.arange(self.file.tensors[stored].shape[0])
        return rows.reshape(-1, self.config.head_dim // 2, 2).swapaxes(1, 2).ravel()

    def weights(self, stored: str) -> Weights:
        weights, order = super().weights(stored), self._row_order(stored)
        if order is None:
            return weights
        if weights.format == "I2_S" and weights.shape[1] % 128 != 0:
            raise NotImplementedError(
                f"the rows of {stored} share blocks, so they cannot be reordered"
            )
        state = weights.__getstate__()
        rows = np.frombuffer(state["blocks"], np.uint8).reshape(len(order), -1)
        return from_state(state | {"blocks": rows[order]})

    def values(self, stored: str) -> torch.Tensor:
        order = self._row_order(stored)
        return super().values(stored)[... if order is None else order]

    def finish(self, model: Any) -> None:  # noqa: ANN401
        if "rope_freqs.weight" in self.file.tensors:  # the long context of Llama 3.1 and later
            model.model.rotary_emb.inv_freq /= self.values("rope_freqs.weight")
        stops = (self.file.metadata.get(f"tokenizer.ggml.{end}_token_id") for end in ("eos", "eot"))
        model.generation_config.eos_token_id = [
            token for token in stops if token is not None
        ] or None
