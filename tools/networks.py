"""Three small transformers in NumPy. Imported by the scripts beside it.

The caller makes every product with weights. Matrices that read the same input are stacked into one,
so a layer of any of the three has four products. A language model has one more, for its output.
"""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import deserialize
from tokenizers import Tokenizer

import gpt2
from formats import Floats

# From a matrix's name and X, X times the transpose of that matrix.
Multiply = Callable[[str, Floats], Floats]


class Network(ABC):
    title: str
    model_id: str

    def __init__(self) -> None:
        self.config = json.loads(self._fetch("config.json").read_text())
        self.tensors = self._load_tensors()
        self.matrices = self._take_matrices()
        tokenizer = Tokenizer.from_file(self._fetch("tokenizer.json"))
        tokenizer.padding = None
        tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()

    def tokenize(self, text: str, limit: int) -> list[int]:
        return list(self._tokenizer.encode(text).ids)[:limit]

    def multiply_floats(self, name: str, x: Floats) -> Floats:
        """A product with the weights as they were published."""
        return x @ self.matrices[name].T

    @abstractmethod
    def run(self, tokens: list[int], multiply: Multiply) -> Floats:
        """The last state of each token."""

    @abstractmethod
    def _take_matrices(self) -> dict[str, Floats]:
        """Removes the layers' matrices from the tensors. Each has one row for each output."""

    def _fetch(self, filename: str) -> Path:
        return Path(hf_hub_download(self.model_id, filename))

    def _load_tensors(self) -> dict[str, Floats]:
        tensors: dict[str, Floats] = {}
        data = self._fetch("model.safetensors").read_bytes()
        for name, tensor in deserialize(data):  # type: ignore[no-untyped-call]
            if tensor["dtype"] == "BF16":  # which NumPy lacks
                bits = np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16
                tensors[name] = bits.view(np.float32).reshape(tensor["shape"])
            elif tensor["dtype"] == "F32":
                tensors[name] = np.frombuffer(tensor["data"], np.float32).reshape(tensor["shape"])
        return tensors

    def _take(self, pattern: str, parts: str) -> Floats:
        """Removes the tensors that the words of `parts` name in `pattern`, and stacks them."""
        return np.concatenate([self.tensors.pop(pattern.format(part)) for part in parts.split()])

    def _layer_norm(self, name: str, x: Floats, epsilon: float) -> Floats:
        normal = _rms_norm(x - x.mean(axis=1, keepdims=True), epsilon)
        return normal * self.tensors[f"{name}.weight"] + self.tensors[f"{name}.bias"]


class LanguageModel(Network):
    embedding: str

    def __init__(self) -> None:
        super().__init__()
        self.matrices["output"] = self.tensors[self.embedding]

    def log_probabilities(self, states: Floats, multiply: Multiply) -> Floats:
        """Of the token after each state."""
        logits = multiply("output", states)
        logits -= logits.max(axis=1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
        return logits


class Gpt2(LanguageModel):
    title = "GPT-2"
    model_id = gpt2.MODEL_ID
    embedding = "wte.weight"

    def _load_tensors(self) -> dict[str, Floats]:
        return gpt2.load_tensors()

    def _take_matrices(self) -> dict[str, Floats]:
        return {
            f"h.{layer}.{part}": self.tensors.pop(f"h.{layer}.{part}.weight")
            for layer in range(self.config["n_layer"])
            for part in ("attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj")
        }

    def run(self, tokens: list[int], multiply: Multiply) -> Floats:
        def linear(name: str, x: Floats) -> Floats:
            return multiply(name, x) + self.tensors[f"{name}.bias"]

        epsilon = self.config["layer_norm_epsilon"]
        x = self.tensors[self.embedding][tokens] + self.tensors["wpe.weight"][: len(tokens)]
        for layer in (f"h.{i}" for i in range(self.config["n_layer"])):
            qkv = linear(f"{layer}.attn.c_attn", self._layer_norm(f"{layer}.ln_1", x, epsilon))
            q, k, v = np.split(_heads(qkv, 3 * self.config["n_head"]), 3)
            x += linear(f"{layer}.attn.c_proj", _attend(q, k, v, causal=True))
            up = linear(f"{layer}.mlp.c_fc", self._layer_norm(f"{layer}.ln_2", x, epsilon))
            x += linear(f"{layer}.mlp.c_proj", _gelu_tanh(up))
        return self._layer_norm("ln_f", x, epsilon)


class SmolLm2(LanguageModel):
    title = "SmolLM2-135M"
    model_id = "HuggingFaceTB/SmolLM2-135M-Instruct"
    embedding = "model.embed_tokens.weight"

    def _layers(self) -> list[str]:
        return [f"model.layers.{i}" for i in range(self.config["num_hidden_layers"])]

    def _take_matrices(self) -> dict[str, Floats]:
        stacks = {
            "qkv": "self_attn.q self_attn.k self_attn.v",
            "out": "self_attn.o",
            "gate_up": "mlp.gate mlp.up",
            "down": "mlp.down",
        }
        return {
            f"{layer}.{name}": self._take(layer + ".{}_proj.weight", parts)
            for layer in self._layers()
            for name, parts in stacks.items()
        }

    def split_heads(self, qkv: Floats) -> tuple[Floats, Floats, Floats]:
        """What attention reads, each as [head, token, channel of the head]."""
        queries, keys = self.config["num_attention_heads"], self.config["num_key_value_heads"]
        q, k, v = np.split(_heads(qkv, queries + 2 * keys), [queries, queries + keys])
        return _rotate(q, self.config["rope_theta"]), _rotate(k, self.config["rope_theta"]), v

    def run(self, tokens: list[int], multiply: Multiply) -> Floats:
        def norm(name: str, x: Floats) -> Floats:
            return _rms_norm(x, self.config["rms_norm_eps"]) * self.tensors[f"{name}.weight"]

        x = self.tensors[self.embedding][tokens]
        for layer in self._layers():
            qkv = multiply(f"{layer}.qkv", norm(f"{layer}.input_layernorm", x))
            mixed = _attend(*self.split_heads(qkv), causal=True)
            x += multiply(f"{layer}.out", mixed)
            both = multiply(f"{layer}.gate_up", norm(f"{layer}.post_attention_layernorm", x))
            gate, up = np.split(both, 2, axis=1)
            x += multiply(f"{layer}.down", _silu(gate) * up)
        return norm("model.norm", x)


class MiniLm(Network):
    """An encoder. The mean of its last states is the embedding of the text."""

    title = "all-MiniLM-L6-v2"
    model_id = "sentence-transformers/all-MiniLM-L6-v2"

    def tokenize(self, text: str, limit: int) -> list[int]:
        *tokens, separator = self._tokenizer.encode(text).ids
        return [*tokens[: limit - 1], separator]

    def _layers(self) -> list[str]:
        return [f"encoder.layer.{i}" for i in range(self.config["num_hidden_layers"])]

    def _take_matrices(self) -> dict[str, Floats]:
        matrices: dict[str, Floats] = {}
        for layer in self._layers():
            pattern, parts = layer + ".attention.self.{}", "query key value"
            matrices[f"{layer}.qkv"] = self._take(f"{pattern}.weight", parts)
            self.tensors[f"{layer}.qkv.bias"] = self._take(f"{pattern}.bias", parts)
            for part in ("attention.output.dense", "intermediate.dense", "output.dense"):
                matrices[f"{layer}.{part}"] = self.tensors.pop(f"{layer}.{part}.weight")
        return matrices

    def run(self, tokens: list[int], multiply: Multiply) -> Floats:
        def linear(name: str, x: Floats) -> Floats:
            return multiply(name, x) + self.tensors[f"{name}.bias"]

        def norm(name: str, x: Floats) -> Floats:
            return self._layer_norm(f"{name}.LayerNorm", x, self.config["layer_norm_eps"])

        x = self.tensors["embeddings.word_embeddings.weight"][tokens]
        x += self.tensors["embeddings.position_embeddings.weight"][: len(tokens)]
        x = norm("embeddings", x + self.tensors["embeddings.token_type_embeddings.weight"][0])
        for layer in self._layers():
            qkv = linear(f"{layer}.qkv", x)
            q, k, v = np.split(_heads(qkv, 3 * self.config["num_attention_heads"]), 3)
            mixed = linear(f"{layer}.attention.output.dense", _attend(q, k, v, causal=False))
            x = norm(f"{layer}.attention.output", x + mixed)
            up = _gelu(linear(f"{layer}.intermediate.dense", x))
            x = norm(f"{layer}.output", x + linear(f"{layer}.output.dense", up))
        return x


def _rms_norm(x: Floats, epsilon: float) -> Floats:
    return np.asarray(x / np.sqrt((x * x).mean(axis=1, keepdims=True) + epsilon), np.float32)


def _heads(x: Floats, count: int) -> Floats:
    """[token, channel] as [head, token, channel of the head]."""
    return x.reshape(len(x), count, -1).swapaxes(0, 1)


def _rotate(heads: Floats, base: float) -> Floats:
    """Rotary positions, with each channel of a head's first half paired to one of the second."""
    first, second = np.split(heads, 2, axis=2)
    _, tokens, pairs = first.shape
    angles = np.outer(np.arange(tokens), base ** (-np.arange(pairs) / pairs))
    cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=2)


def _attend(q: Floats, k: Floats, v: Floats, causal: bool) -> Floats:
    """Joins the heads again. Neighbouring query heads share keys where there are fewer of those."""
    heads, tokens, width = q.shape
    k, v = (np.repeat(shared, heads // len(shared), axis=0) for shared in (k, v))
    scores = q @ k.swapaxes(1, 2) * np.float32(width**-0.5)
    if causal:
        scores += np.triu(np.full((tokens, tokens), -np.inf, np.float32), 1)
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    mixed: Floats = weights @ v / weights.sum(axis=2, keepdims=True)
    return mixed.swapaxes(0, 1).reshape(tokens, -1)


def _silu(x: Floats) -> Floats:
    return np.asarray(x / 2 * (1 + np.tanh(x / 2)), np.float32)


def _gelu_tanh(x: Floats) -> Floats:
    inner = (2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x)
    return np.asarray(x / 2 * (1 + np.tanh(inner)), np.float32)


def _gelu(x: Floats) -> Floats:
    erf = np.vectorize(math.erf, otypes=[np.float32])
    return np.asarray(x / 2 * (1 + erf(x * 0.5**0.5)), np.float32)
