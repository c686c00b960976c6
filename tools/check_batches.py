"""Count the tokens whose logits in llama.cpp depend on the batch, and try speculative decoding.

    python3 tools/check_batches.py --plugin libbitmill_ggml.so --text some.txt model.gguf

It needs llama-cpp-python. With the plug-in it fails on any difference. Without, it only reports.
"""

import argparse
import ctypes
from itertools import islice
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

from formats import Floats, Format

TOKENS, ANSWER, PROMPTS = 640, 128, 5


def load(arguments: argparse.Namespace, draft: LlamaPromptLookupDecoding | None = None) -> Any:  # noqa: ANN401
    return llama_cpp.Llama(
        str(arguments.model),
        n_ctx=1024,
        n_threads=arguments.threads,
        flash_attn=True,
        type_k=Format[arguments.cache],
        type_v=Format[arguments.cache],
        logits_all=True,
        draft_model=draft,
        verbose=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path, help="a GGUF file")
    parser.add_argument("--plugin", type=Path, help="libbitmill_ggml.so")
    parser.add_argument("--text", type=Path, required=True, help=f"at least {TOKENS} tokens")
    parser.add_argument("--cache", choices=("F16", "Q8_0", "Q4_0"), default="F16")
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    arguments = parser.parse_args()
    if arguments.plugin and ctypes.CDLL(arguments.plugin.resolve()).bitmill_load() != 0:
        raise SystemExit(1)

    plain, drafting = load(arguments), load(arguments, LlamaPromptLookupDecoding(num_pred_tokens=7))
    tokens = plain.tokenize(arguments.text.read_bytes())[:TOKENS]
    if len(tokens) < TOKENS:
        parser.error(f"{arguments.text} has only {len(tokens)} tokens")

    def logits(batch: int) -> Floats:
        plain.reset()
        for first in range(0, TOKENS, batch):
            plain.eval(tokens[first : first + batch])
        return np.array(plain.scores[:TOKENS], np.float32)

    alone = logits(1)
    differing = np.any(
        [(logits(batch) != alone).any(axis=1) for batch in (3, 8, 512)], axis=0
    ).sum()
    print(f"{differing} of {TOKENS} tokens have logits that depend on the batch")

    changed = 0
    for number in range(1, PROMPTS + 1):
        prompt = tokens[: number * TOKENS // PROMPTS]
        first, second = (
            list(islice(one.generate(prompt, temp=0), ANSWER)) for one in (plain, drafting)
        )
        changed += first != second
    print(f"speculative decoding changes {changed} of {PROMPTS} greedy answers of {ANSWER} tokens")
    if arguments.plugin and (differing or changed):
        raise SystemExit("error: with the plug-in there must be no difference")


if __name__ == "__main__":
    main()
