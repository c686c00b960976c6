"""The error and the time of each way to round X in one model. Imported by the scripts beside it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np

from formats import Floats, Format, block_weights
from libbitmill import Activations, Bitmill, PackedWeights
from libggml_cpu import GgmlCpu, GgmlWeights
from networks import LanguageModel, Network
from sample_texts import TEXTS, TOKENS

MODES = {"default": Activations.AUTOMATIC, "int8": Activations.INT8, "f32": Activations.F32}
UNROUNDED = "f32"

# Takes X, writes Y, and returns the seconds it took.
Product = Callable[[Floats, Floats], float]


@dataclass
class Error:
    distance: float  # KL divergence, or 1 - cosine for an encoder
    other_top: float | None  # the share of places where another token is likeliest


@dataclass
class Result:
    errors: list[Error]  # for each text
    batch_seconds: float  # in all the products of TOKENS tokens
    token_seconds: float  # in those of one token

    @property
    def distance(self) -> float:
        return fmean(error.distance for error in self.errors)


class Trial:
    """A network with its matrices in one format."""

    def __init__(
        self, network: Network, fmt: Format, bitmill: Bitmill, ggml: GgmlCpu | None
    ) -> None:
        self._network, self._format = network, fmt
        self._products: dict[str, dict[str, Product]] = defaultdict(dict)  # by mode and matrix
        self._inputs: dict[str, list[Floats]] = defaultdict(list)  # of the unrounded runs
        for name, matrix in network.matrices.items():
            blocks = bitmill.quantize(fmt, self._pad(matrix))
            packed = PackedWeights(bitmill, fmt, blocks)
            for mode, activations in MODES.items():
                self._products[mode][name] = partial(packed.multiply, activations=activations)
            if ggml is not None:
                self._products["ggml"][name] = GgmlWeights(ggml, fmt, blocks).multiply

    def measure(self, rounds: int) -> dict[str, Result]:
        errors = self._errors()
        # One batch with an even share of every text, and a different token for each product.
        batch = {k: np.concatenate(x)[:: len(TEXTS)].copy() for k, x in self._inputs.items()}
        token = {k: x[[(i + 1) * 7 % len(x)]] for i, (k, x) in enumerate(batch.items())}
        batch_seconds = self._time(batch, rounds, repeats=1)
        token_seconds = self._time(token, 2 * rounds, repeats=3)
        return {
            mode: Result(errors[mode], batch_seconds[mode], token_seconds[mode])
            for mode in self._products
        }

    def _pad(self, matrix: Floats) -> Floats:
        missing = -matrix.shape[1] % block_weights(self._format)
        return np.ascontiguousarray(np.pad(matrix, ((0, 0), (0, missing))), np.float32)

    def _multiply(self, mode: str, name: str, x: Floats) -> Floats:
        x = self._pad(x)
        if mode == UNROUNDED:
            self._inputs[name].append(x)
        y = np.empty((len(x), len(self._network.matrices[name])), np.float32)
        self._products[mode][name](x, y)
        return y

    def _answer(self, mode: str, tokens: list[int]) -> Floats:
        """Log probabilities of the next tokens, or an encoder's embedding."""
        multiply = partial(self._multiply, mode)
        states = self._network.run(tokens, multiply)
        if isinstance(self._network, LanguageModel):
            return self._network.log_probabilities(states, multiply)
        return np.asarray(states.mean(axis=0), np.float32)

    def _errors(self) -> dict[str, list[Error]]:
        compare = _divergence if isinstance(self._network, LanguageModel) else _cosine_distance
        errors: dict[str, list[Error]] = defaultdict(list)
        self._inputs.clear()
        for text in TEXTS.values():
            tokens = self._network.tokenize(text, TOKENS)
            reference = self._answer(UNROUNDED, tokens)
            for mode in self._products:
                answer = reference if mode == UNROUNDED else self._answer(mode, tokens)
                errors[mode].append(compare(reference, answer))
        return errors

    def _time(self, inputs: dict[str, Floats], rounds: int, repeats: int) -> dict[str, float]:
        """The modes take turns at passes through the model. Each product counts at its fastest."""
        shapes = {name: (len(x), len(self._network.matrices[name])) for name, x in inputs.items()}
        outputs = {shape: np.ones(shape, np.float32) for shape in set(shapes.values())}
        passes: dict[str, list[list[float]]] = defaultdict(list)
        turns = [turn for turn in self._products.items() for _ in range(repeats)]
        for _ in range(rounds):
            for mode, products in turns:
                passes[mode].append([products[k](x, outputs[shapes[k]]) for k, x in inputs.items()])
            turns.reverse()  # or one mode would always find another's weights in the cache
        return {mode: float(np.min(seconds, axis=0).sum()) for mode, seconds in passes.items()}


def _divergence(reference: Floats, answer: Floats) -> Error:
    divergences = (np.exp(reference) * (reference - answer)).sum(axis=1, dtype=np.float64)
    others = reference.argmax(axis=1) != answer.argmax(axis=1)
    return Error(float(divergences.mean()), float(others.mean()))


def _cosine_distance(reference: Floats, answer: Floats) -> Error:
    # Half the squared distance of unit vectors is 1 - cosine, without the cancellation.
    difference = reference / np.linalg.norm(reference) - answer / np.linalg.norm(answer)
    return Error(float(difference @ difference) / 2, None)
