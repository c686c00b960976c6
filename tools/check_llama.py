"""Check the llama.cpp plug-in: that it ran every product, and that perplexity stays within 0.3%.

    python3 tools/check_llama.py --llama-bin build/llama/bin --plugin libbitmill_ggml.so \\
        --text some.txt models/gpt2-Q4_K_M.gguf models/gpt2-IQ2_XS.gguf

Each model goes through llama-perplexity three times: with the plug-in, with the plug-in and
unrounded activations, and with ggml alone. A plug-in that is bypassed gives a plausible perplexity
too, so its count of products is held to the model's matrices.
"""

import argparse
import os
import re
from dataclasses import dataclass
from pathlib import Path

from gguf.constants import GGML_QUANT_SIZES
from gguf.gguf_reader import GGUFReader

from llama_cpp_programs import add_folder_argument, find_program, run

TOLERANCE = 0.003  # from the unrounded run
ABOVE_GGML = 0.005  # which rounds, and may be far worse
PERPLEXITY = re.compile(r"Final estimate: PPL = ([0-9.]+)")
CHUNKS = re.compile(r"calculating perplexity over (\d+) chunks")
REPORT = re.compile(
    r"bitmill: ran (\d+) products on \w+: (\d+) packed mul_mat, (\d+) packed mul_mat_id"
)


@dataclass(frozen=True)
class Products:
    total: int
    packed: int
    packed_experts: int


def search(pattern: re.Pattern[str], log: str) -> re.Match[str]:
    match = pattern.search(log)
    if match is None:
        raise SystemExit(f'{log}\nerror: this log has nothing like "{pattern.pattern}"')
    return match


def least_products(model: Path, passes: int) -> Products:
    """One for each quantized matrix in each pass. Floats may go to llama.cpp's BLAS backend."""
    tensors = GGUFReader(model).tensors
    is_tied = all(tensor.name != "output.weight" for tensor in tensors)
    output = "token_embd.weight" if is_tied else "output.weight"
    names = [
        tensor.name
        for tensor in tensors
        if GGML_QUANT_SIZES[tensor.tensor_type][0] > 1
        and (tensor.name.startswith("blk.") or tensor.name == output)
    ]
    experts = sum(name.endswith("_exps.weight") for name in names)
    return Products(max(1, passes * len(names)), passes * (len(names) - experts), passes * experts)


def check(program: str, model: Path, arguments: argparse.Namespace) -> list[str]:
    """Print the model's row of the table, and return what is wrong with it."""

    def evaluate(**variables: str) -> str:
        settings = ("GGML_BACKEND_PATH", "BITMILL_ACTIVATIONS")
        inherited = {key: value for key, value in os.environ.items() if key not in settings}
        return run(
            program,
            *("--model", model),
            *("--file", arguments.text),
            *("--chunks", arguments.chunks),
            *("--threads", arguments.threads),
            *("--ctx-size", 512, "--batch-size", 512),  # one pass for each chunk
            "--no-warmup",
            # It matches no tensor, but some builds read GGML_BACKEND_PATH only for such an option.
            *("--override-tensor", "^$=CPU"),
            environment=inherited | variables,
        )

    plugin = str(arguments.plugin.resolve())
    log = evaluate(GGML_BACKEND_PATH=plugin)
    ran = Products(*map(int, search(REPORT, log).groups()))
    least = least_products(model, passes=int(search(CHUNKS, log)[1]))
    ours = float(search(PERPLEXITY, log)[1])
    stock = float(search(PERPLEXITY, evaluate())[1])
    log = evaluate(GGML_BACKEND_PATH=plugin, BITMILL_ACTIVATIONS="f32")
    unrounded = float(search(PERPLEXITY, log)[1])
    change = ours / unrounded - 1
    print(
        f"| {model.stem} | {unrounded:.4f} | {ours:.4f}, {change:+.2%} "
        f"| {stock:.4f}, {stock / unrounded - 1:+.2%} | {ran.packed} | {ran.packed_experts} |",
        flush=True,
    )

    faults = [
        f"the plug-in ran {count} {what}, but the model calls for {wanted}"
        for what, count, wanted in (
            ("products", ran.total, least.total),
            ("packed mul_mat", ran.packed, least.packed),
            ("packed mul_mat_id", ran.packed_experts, least.packed_experts),
        )
        if count < wanted
    ]
    if abs(change) > TOLERANCE:
        faults.append(f"perplexity moved by {change:+.2%}; the limit is {TOLERANCE:.1%}")
    if ours / stock - 1 > ABOVE_GGML:
        faults.append(f"perplexity is more than {ABOVE_GGML:.1%} above that of ggml alone")
    return [f"error: {model.name}: {fault}" for fault in faults]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", type=Path, nargs="+", help="GGUF files")
    add_folder_argument(parser)
    parser.add_argument("--plugin", type=Path, required=True, help="libbitmill_ggml.so")
    parser.add_argument("--text", type=Path, required=True, help="at least 1024 tokens")
    parser.add_argument("--chunks", type=int, default=8, help="of 512 tokens; default: %(default)s")
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    arguments = parser.parse_args()
    for path in (arguments.plugin, arguments.text, *arguments.models):
        if not path.is_file():
            parser.error(f"{path} is not a file")
    program = find_program("llama-perplexity", arguments.llama_bin)

    print("| Model | Unrounded | Plug-in | ggml alone | `mul_mat` | `mul_mat_id` |")
    print("|---|---|---|---|---|---|")
    faults = [fault for model in arguments.models for fault in check(program, model, arguments)]
    if faults:
        raise SystemExit("\n".join(faults))


if __name__ == "__main__":
    main()
