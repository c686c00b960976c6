"""Write checkpoints of SmolLM2's weights, quantized by the makers' own packages.

    python3 tools/make_checkpoints.py                # rewrites tests/data/checkpoints/
    python3 tools/make_checkpoints.py gptq_4_order   # the whole model in that case, in models/

It needs tools/requirements-oracles.txt. Each case of the tests is a corner of one real matrix: a
folder with config.json, model.safetensors and `expected.values`, the float32 weights that the
maker decodes. Weights are rounded to the nearest code, without calibration.
"""

import argparse
import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file

import makers
from formats import REPOSITORY
from make_llama import SMOLLM2_ID
from makers import Quantized, Settings

Maker = Callable[[torch.Tensor], Quantized]


def compressed(name: str, dtype: torch.dtype = torch.bfloat16, **settings: object) -> Maker:
    return partial(makers.compressed, name=name, settings=settings, dtype=dtype)


packed = partial(compressed, "pack-quantized")
in_bytes = partial(compressed, "int-quantized", num_bits=8)
in_fp8 = partial(compressed, "float-quantized", num_bits=8, type="float")
in_fp4 = partial(compressed, num_bits=4, type="float")
nvfp4 = in_fp4(
    "nvfp4-pack-quantized", strategy="tensor_group", group_size=16, scale_dtype=torch.float8_e4m3fn
)

# The rows and columns of each case, and its maker.
CASES: dict[str, tuple[int, int, Maker]] = {
    "gptq_2": (32, 128, partial(makers.gptq, bits=2, group=64)),
    "gptq_3": (32, 128, partial(makers.gptq, bits=3, group=128, version="gptq_v2")),
    "gptq_3_row": (32, 96, partial(makers.gptq, bits=3, group=-1)),
    "gptq_4": (32, 64, partial(makers.gptq, bits=4, group=32, symmetric=True)),
    "gptq_4_order": (32, 192, partial(makers.gptq, bits=4, group=128, order=True)),
    "gptq_8": (32, 64, partial(makers.gptq, bits=8, group=32)),
    "awq": (32, 128, partial(makers.awq, group=64)),
    "packed_3": (12, 128, packed(num_bits=3, group_size=64, symmetric=False)),
    "packed_4": (8, 256, packed(num_bits=4, group_size=128)),
    "packed_4_zeros": (12, 64, packed(num_bits=4, group_size=32, symmetric=False)),
    "packed_4_ragged": (4, 44, packed(num_bits=4, strategy="channel")),
    "packed_8": (4, 96, packed(num_bits=8, strategy="channel")),
    "int8_channel": (8, 128, in_bytes(strategy="channel")),
    "int8_tensor": (4, 64, in_bytes(strategy="tensor", symmetric=False)),
    "int8_wide_scales": (4, 64, in_bytes(torch.float32, group_size=32, symmetric=False)),
    "float_tensor": (4, 96, in_fp8(strategy="tensor")),
    "float_channel": (8, 128, in_fp8(strategy="channel")),
    "float_block": (6, 192, in_fp8(strategy="block", block_structure=[4, 128])),
    "nvfp4": (8, 128, nvfp4),
    "nvfp4_ragged": (4, 48, nvfp4),
    "mxfp4": (8, 96, in_fp4("mxfp4-pack-quantized", group_size=32, scale_dtype=torch.uint8)),
    "modelopt": (8, 128, makers.modelopt),
    "fp8": (10, 192, partial(makers.fp8, block=(4, 128))),
    "fp8_e8m0": (8, 256, partial(makers.fp8, block=(128, 128), scale_format="ue8m0")),
    "gpt_oss": (12, 96, partial(makers.gpt_oss, experts=3)),
    "mlx_2": (4, 256, partial(makers.mlx, bits=2, group=128)),
    "mlx_3": (4, 128, partial(makers.mlx, bits=3, group=32)),
    "mlx_4": (8, 128, partial(makers.mlx, bits=4, group=64)),
    "mlx_5": (4, 128, partial(makers.mlx, bits=5, group=64, dtype="float16")),
    "mlx_6": (4, 256, partial(makers.mlx, bits=6, group=128)),
    "mlx_8": (4, 128, partial(makers.mlx, bits=8, group=64)),
    "mlx_wide_scales": (4, 128, partial(makers.mlx, bits=4, group=64, dtype="float32")),
    "mlx_experts": (12, 64, lambda weight: makers.mlx(weight.unflatten(0, (3, -1)), 4, 32)),
    "mlx_mxfp4": (4, 64, partial(makers.mlx, bits=4, group=32, mode="mxfp4")),
    "nf4": (4, 192, partial(makers.nf4, nested=False, block=128)),
    "nf4_nested": (33, 512, partial(makers.nf4, nested=True)),
    "nf4_ragged": (4, 80, partial(makers.nf4, nested=False)),
    "bitnet": (8, 192, partial(makers.bitnet, linear_class="bitlinear")),
    "bitnet_auto": (8, 128, partial(makers.bitnet, linear_class="autobitlinear")),
}


def save(folder: Path, tensors: dict[str, torch.Tensor], config: Settings, own: Settings) -> None:
    """`own` is the maker's part of the config."""
    key = "quantization_config" if "quant_method" in own else "quantization"
    (folder / "config.json").write_text(json.dumps({**config, key: own}, indent=1) + "\n")
    separate = {name: tensor.clone().contiguous() for name, tensor in tensors.items()}
    save_file(separate, folder / "model.safetensors", {"format": "pt"})


def write_cases(weight: torch.Tensor) -> None:
    for case, (rows, cols, maker) in CASES.items():
        corner = weight[:rows, :cols].float().clone()
        if case.startswith("gptq"):  # a zero point of 0, which version 1 cannot store less one
            corner[5] = corner[5].abs()
        if case == "mlx_4":  # scales far below the range of a half
            corner *= 2.0**-20
        layer = maker(corner)
        folder = REPOSITORY / "tests/data/checkpoints" / case
        folder.mkdir(parents=True, exist_ok=True)
        save(folder, {f"layer{end}": part for end, part in layer.tensors.items()}, {}, layer.config)
        layer.values.float().contiguous().numpy().tofile(folder / "expected.values")


def write_model(source: Path, case: str) -> None:
    folder = REPOSITORY / "models" / f"smollm2-{case}"
    folder.mkdir(parents=True, exist_ok=True)
    for path in source.glob("*.json"):
        shutil.copyfile(path, folder / path.name)
    tensors = load_file(source / "model.safetensors")
    for name in [name for name in tensors if name.endswith("_proj.weight")]:
        layer = CASES[case][2](tensors.pop(name).float())
        tensors |= {name.removesuffix(".weight") + end: part for end, part in layer.tensors.items()}
    save(folder, tensors, json.loads((source / "config.json").read_text()), layer.config)
    print(f"wrote {folder}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("case", nargs="?", choices=CASES, metavar="CASE")
    case = parser.parse_args().case
    source = Path(snapshot_download(SMOLLM2_ID, allow_patterns=["*.json", "model.safetensors"]))
    if case:
        write_model(source, case)
    else:
        write_cases(load_file(source / "model.safetensors")["model.layers.5.mlp.up_proj.weight"])


if __name__ == "__main__":
    main()
