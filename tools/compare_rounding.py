"""Compare the ways to round X on real models: a Markdown table, on stdout, and a plot.

    python3 tools/compare_rounding.py plot.svg --library libbitmill_c.so [--ggml libggml-cpu.so]

It downloads GPT-2, SmolLM2-135M and all-MiniLM-L6-v2, quantizes the matrices of their layers and of
their output, and multiplies those on one thread. The error is against the run with unrounded X on
the same weights: the mean KL divergence of the next token, or for the encoder 1 - cosine of the
embeddings. The times are those of the products alone, on the same recorded inputs for every mode.
"""

import argparse
import os
import sys
from pathlib import Path
from statistics import fmean

# NumPy reads this as it loads. Idle threads of its BLAS would spin beside the timed products.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from formats import Format
from libbitmill import Bitmill
from libggml_cpu import GgmlCpu
from networks import Gpt2, LanguageModel, MiniLm, Network, SmolLm2
from report import print_table, times
from rounding_trial import UNROUNDED, Result, Trial
from sample_texts import TEXTS, TOKENS

NETWORKS: dict[str, type[Network]] = {"gpt2": Gpt2, "smollm2": SmolLm2, "minilm": MiniLm}
MARKERS = {Format.Q4_K: "o", Format.Q8_0: "s"}  # of the formats that are compared
BASELINE = "int8"

# By network, format and mode.
Results = dict[type[Network], dict[Format, dict[str, Result]]]


def duration(seconds: float, baseline: float) -> str:
    return f"{seconds * 1e3:.{1 if seconds > 0.01 else 2}f}, {times(seconds / baseline)}"


def cells(result: Result, baseline: Result) -> list[str]:
    tops = [error.other_top for error in result.errors if error.other_top is not None]
    return [
        f"{result.distance:.2g}",
        f"{max(error.distance for error in result.errors):.2g}",
        f"{fmean(tops):.1%}" if tops else "",
        duration(result.batch_seconds, baseline.batch_seconds),
        duration(result.token_seconds, baseline.token_seconds),
    ]


def tabulate(results: Results) -> list[list[str]]:
    table = [["Model", "X", "Error", "In the worst text", "Other top token"]]
    table[0] += [f"ms at M = {m}, to `{BASELINE}`" for m in (TOKENS, 1)]
    for network, formats in results.items():
        for fmt, modes in formats.items():
            for i, (mode, result) in enumerate(modes.items()):
                model = "" if i else f"{network.title}, {fmt.name}"
                title = mode if mode in ("default", "ggml") else f"`{mode}`"
                table.append([model, title, *cells(result, modes[BASELINE])])
    return table


def plot(results: Results) -> Figure:
    figure = plt.figure(figsize=(1 + 3 * len(results), 4), layout="constrained")
    for place, (network, formats) in enumerate(results.items(), 1):
        axis = figure.add_subplot(1, len(results), place)
        fastest = 0.0
        for fmt, modes in formats.items():
            for i, (mode, result) in enumerate(modes.items()):
                speed = TOKENS / result.batch_seconds
                fastest = max(fastest, speed)
                # A logarithmic axis cannot show an error of zero, so that point sits on the frame.
                axis.plot(
                    speed,
                    result.distance,
                    f"C{i}{MARKERS[fmt]}",
                    label=f"{mode}, {fmt.name}",
                    transform=axis.transData if result.distance else axis.get_xaxis_transform(),
                    clip_on=False,
                    fillstyle="full" if mode == "default" else "none",
                )
        error = "KL divergence" if issubclass(network, LanguageModel) else "1 - cosine"
        axis.set(title=network.title, ylabel=error, yscale="log", xlim=(0, 1.1 * fastest))
        axis.margins(y=0.15)
    figure.supxlabel(
        f"tokens a second in the products, at M = {TOKENS}; {UNROUNDED} has no error",
        fontsize="medium",
    )
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside right center", frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("plot", type=Path)
    parser.add_argument("--library", type=Path, required=True, help="path of libbitmill_c.so")
    parser.add_argument("--ggml", type=Path, help="path of libggml-cpu.so")
    parser.add_argument("--models", nargs="+", choices=list(NETWORKS), default=list(NETWORKS))
    parser.add_argument("--rounds", type=int, default=3, help="of timing (default: 3)")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not arguments.plot.parent.is_dir():
        parser.error(f"{arguments.plot.parent} is not a directory")

    bitmill = Bitmill(arguments.library)
    ggml = GgmlCpu(arguments.ggml) if arguments.ggml else None
    if ggml and not ggml.instruction_set():
        print(f"warning: {ggml.describe()} takes minutes, and its times mislead", file=sys.stderr)
    results: Results = {}
    for load in (NETWORKS[name] for name in arguments.models):
        network = load()
        results[load] = {}
        for fmt in MARKERS:
            print(f"{network.title}, {fmt.name}", file=sys.stderr)
            results[load][fmt] = Trial(network, fmt, bitmill, ggml).measure(arguments.rounds)

    print_table(tabulate(results))
    peer = f", and {ggml.describe()}" if ggml else ""
    print(f"{TOKENS} tokens of each text ({', '.join(TEXTS)}). One thread{peer}.")
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "bitmill"})
    plot(results).savefig(
        arguments.plot, metadata={"Date": None} if arguments.plot.suffix == ".svg" else None
    )


if __name__ == "__main__":
    main()
