"""Time bitmill.torch against PyTorch's own paths on the CPU. ./dev bench torch runs it.

layers    a chain of 4096 x 4096 layers, too large for the cache, at M = 1, 8 and 512
calls     what a call costs on a layer so small that it takes no time
generate  a model with the shapes of Llama 3.2 1B and random weights, with its peak memory
"""

import argparse
import copy
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import transformers
from torch import nn

import bitmill

WIDTH, DEPTH = 4096, 12
FROM_GGUF = "bitmill, from a file in Q4_K_M"
Swap = Callable[[nn.Module], nn.Module]


def torchao(kind: str, model: nn.Module) -> nn.Module:
    from torchao import quantization
    from torchao.prototype.quantization.int4 import PrototypeInt4WeightOnlyConfig

    configs = {
        "int4": partial(PrototypeInt4WeightOnlyConfig, group_size=128, set_inductor_config=False),
        "int8": partial(quantization.Int8WeightOnlyConfig, set_inductor_config=False),
        "int8 x int8": partial(
            quantization.Int8DynamicActivationInt8WeightConfig, set_inductor_config=False
        ),
    }
    quantization.quantize_(model, configs[kind]())
    return model


def nf4(model: nn.Module) -> nn.Module:
    from bitsandbytes.nn import Linear4bit

    layers = nn.Sequential()
    for layer in model:
        layers.append(Linear4bit(WIDTH, WIDTH, False, layer.weight.dtype, quant_type="nf4"))
        layers[-1].load_state_dict(layer.state_dict())
    return layers.to("cpu")


SWAPS: dict[str, Swap] = {
    "bitmill Q4_K": partial(bitmill.torch.quantize_, format="Q4_K"),
    "bitmill Q8_0": partial(bitmill.torch.quantize_, format="Q8_0"),
    "bitmill BF16": partial(bitmill.torch.quantize_, format="BF16"),
    "floats": lambda model: model,
    "torchao int4": partial(torchao, "int4"),
    "torchao int8": partial(torchao, "int8"),
    "torchao int8 x int8": partial(torchao, "int8 x int8"),
    "bitsandbytes NF4": nf4,
}


def seconds(run: Callable[[], object], budget: float) -> float:
    """The best of the runs that fit the budget."""
    times = [timeit.timeit(run, number=1)]
    while sum(times) < budget:
        times.append(timeit.timeit(run, number=1))
    return min(times)


def compare_layers(compiled: bool) -> None:
    """Each peer runs with float32 and bfloat16, and torchao under torch.compile too."""
    original = nn.Sequential(*(nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(DEPTH)))
    for layer in original:
        nn.init.normal_(layer.weight, std=WIDTH**-0.5)
    torch._dynamo.config.recompile_limit = 64
    runs: dict[str, tuple[nn.Module, torch.dtype]] = {}
    for name, swap in SWAPS.items():
        for dtype in (torch.float32,) if "bitmill" in name else (torch.float32, torch.bfloat16):
            model = swap(copy.deepcopy(original).to(dtype)).eval()
            runs[f"{name}, {str(dtype).removeprefix('torch.')}"] = model, dtype
            if compiled and "torchao" in name and dtype == torch.bfloat16:
                options = {"max_autotune": True, "freezing": True}
                runs[f"{name}, compiled"] = (
                    torch.compile(copy.deepcopy(model), dynamic=False, options=options),
                    dtype,
                )

    speeds = {name: [0.0] * 3 for name in runs}
    for column, m in enumerate((1, 8, 512)):
        for _ in range(3):  # in turn, so that the machine's moods touch all alike
            for name, (model, dtype) in runs.items():
                if speeds[name][column] and speeds[name][column] < 60 * (m == 512):
                    continue  # a round of such a path takes a minute
                speed = (
                    2e-9
                    * DEPTH
                    * m
                    * WIDTH**2
                    / seconds(partial(model, torch.randn(m, WIDTH, dtype=dtype)), 0.3)
                )
                speeds[name][column] = max(speeds[name][column], speed)
    print("| GOP/s | M = 1 | M = 8 | M = 512 |\n|---|--:|--:|--:|")
    for name, row in speeds.items():
        print(f"| {name} | " + " | ".join(f"{speed:.0f}" for speed in row) + " |")


def compare_calls() -> None:
    w, x = bitmill.quantize(torch.ones(16, 32), "Q4_0"), torch.ones(1, 32)
    calls = {
        "matmul of an array": partial(bitmill.matmul, x.numpy(), w),
        "matmul of a tensor": partial(bitmill.matmul, x, w),
        "bitmill.torch.Linear": partial(bitmill.torch.Linear(w), x),
        "nn.Linear": partial(nn.Linear(32, 16, bias=False), x),
    }
    torch.set_num_threads(1)
    bitmill.set_num_threads(1)
    for name, call in calls.items():
        print(f"{name}: {min(timeit.repeat(call, number=1000, repeat=50)) * 1e3:.1f} us")


def generate(folder: str, how: str) -> None:
    if how == FROM_GGUF:
        model = bitmill.torch.load(folder, filename="wide-Q4_K_M.gguf")
    elif how.startswith("bitmill"):
        model = SWAPS[how](bitmill.torch.load(folder))
    else:
        name, _, dtype = how.rpartition(", ")
        model = SWAPS[name](transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype))

    def run(prompt: int, answer: int) -> float:
        start = time.perf_counter()
        model.generate(
            torch.arange(prompt)[None], min_new_tokens=answer, max_new_tokens=answer, pad_token_id=0
        )
        return time.perf_counter() - start

    run(8, 2)
    reading = 128 / min(run(128, 1) for _ in range(2))
    writing = 16 / (min(run(1, 17) for _ in range(2)) - min(run(1, 1) for _ in range(2)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"| {how} | {reading:.0f} | {writing:.1f} | {peak:.1f} |", flush=True)


def write_model(folder: str) -> None:
    sizes = {
        "hidden_size": 2048,
        "intermediate_size": 8192,
        "num_hidden_layers": 16,
        "vocab_size": 128256,
    }
    config = transformers.LlamaConfig(
        num_attention_heads=32, num_key_value_heads=8, tie_word_embeddings=True, **sizes
    )
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(
        folder
    )


def compare_generation() -> None:
    """Each in a process of its own, whose peak is then its own."""
    with tempfile.TemporaryDirectory() as folder:
        child = [sys.executable, __file__, "generate", "--child", folder]
        subprocess.run([*child, "write"], check=True)
        writer = Path(__file__).with_name("make_llama.py")
        subprocess.run([sys.executable, writer, "wide", "--output", folder], check=True)
        print(
            "| | prompt, tokens/s | generation, tokens/s | peak, GiB |\n|---|--:|--:|--:|",
            flush=True,
        )
        for how in (
            FROM_GGUF,
            "bitmill Q4_K",
            "bitmill Q8_0",
            "floats, float32",
            "floats, bfloat16",
            "torchao int4, bfloat16",
        ):
            subprocess.run([*child, how], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "what", nargs="?", choices=("layers", "calls", "generate"), default="layers"
    )
    parser.add_argument(
        "--eager", action="store_true", help="leave out torch.compile, which takes minutes"
    )
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    with torch.no_grad():
        if options.child:
            folder, how = options.child
            write_model(folder) if how == "write" else generate(folder, how)
        elif options.what == "layers":
            compare_layers(not options.eager)
        else:
            compare_calls() if options.what == "calls" else compare_generation()


if __name__ == "__main__":
    main()
