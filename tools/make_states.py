"""Record inputs of the products of GPT-2 and SmolLM2, as gpt2.states and smollm2.states.

    python3 tools/make_states.py [directory]

Each file is 64 rows of 1536 little-endian float16. Products and tokens are taken at fixed strides,
whatever their values, so the rows are a fair sample. A longer input is cut. A shorter one gives its
whole blocks of 256, and the next tokens' inputs to the same product fill the row. The last row is
an input of the product with the embeddings, and the others are from the layers.

smollm2.attention has the first head of SmolLM2's middle layer, as rows of 64 float32: the last 64
tokens' queries, then the keys of all 160 tokens, and then their values.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

from formats import REPOSITORY, Floats
from networks import Gpt2, LanguageModel, SmolLm2
from sample_texts import TEXTS, TOKENS

ROWS, COLUMNS, BLOCK = 64, 1536, 256
# Primes, so that the rows go through the four products of a layer in turn, and through every text.
PRODUCT_STRIDE, TOKEN_STRIDE = 37, 101


def record(network: LanguageModel) -> list[Floats]:
    """For each product, its inputs over all the texts. The product with the embeddings is last."""
    inputs: dict[str, list[Floats]] = defaultdict(list)

    def multiply(name: str, x: Floats) -> Floats:
        inputs[name].append(x)
        return network.multiply_floats(name, x)

    for text in TEXTS.values():
        states = network.run(network.tokenize(text, TOKENS), multiply)
        inputs["output"].append(states)
    return [np.concatenate(parts) for parts in inputs.values()]


def sample(inputs: list[Floats]) -> Floats:
    *layers, output = inputs
    rows = np.empty((ROWS, COLUMNS), np.float32)
    for i in range(ROWS):
        x = layers[i * PRODUCT_STRIDE % len(layers)] if i < ROWS - 1 else output
        whole_blocks = x[:, : x.shape[1] // BLOCK * BLOCK]
        rows[i] = np.roll(whole_blocks, -i * TOKEN_STRIDE, axis=0).ravel()[:COLUMNS]
    return rows


def record_attention(network: SmolLm2) -> Floats:
    heads: list[Floats] = []

    def multiply(name: str, x: Floats) -> Floats:
        y = network.multiply_floats(name, x)
        if name == "model.layers.15.qkv":
            heads.extend(part[0] for part in network.split_heads(y))
        return y

    network.run(network.tokenize(next(iter(TEXTS.values())), 160), multiply)
    return np.concatenate([heads[0][-64:], *heads[1:]])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "directory", type=Path, nargs="?", default=REPOSITORY / "tests" / "data" / "vectors"
    )
    directory = parser.parse_args().directory
    directory.mkdir(parents=True, exist_ok=True)
    for name, load in (("gpt2", Gpt2), ("smollm2", SmolLm2)):
        sample(record(load())).astype("<f2").tofile(directory / f"{name}.states")
    record_attention(SmolLm2()).astype("<f4").tofile(directory / "smollm2.attention")


if __name__ == "__main__":
    main()
