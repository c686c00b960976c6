"""One matrix, quantized by each maker's own package. Imported by make_checkpoints.py.

Each function returns the tensors and the config as that package writes them, and the weights that
it decodes from them. Scales are widened first, since most decoders round to the scales' type.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file

Settings = dict[str, Any]


@dataclass
class Quantized:
    tensors: dict[str, torch.Tensor]  # by what follows the layer's name
    config: Settings
    values: torch.Tensor


def linear(weight: torch.Tensor) -> torch.nn.Linear:
    layer = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False)
    layer.weight.data = weight.float()
    return layer


def nearest_grid(
    weight: torch.Tensor, groups: torch.Tensor, bits: int, symmetric: bool
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The scales and zero points of each group's range, [N, groups], and the rounded weights."""
    parts = [weight[:, groups == group] for group in range(int(groups.max()) + 1)]
    low = torch.stack([part.amin(1).clamp(max=0) for part in parts], 1)
    high = torch.stack([part.amax(1).clamp(min=1e-4) for part in parts], 1)
    top = 2**bits - 1
    scales = ((2 * torch.maximum(high, -low) if symmetric else high - low) / top).half().float()
    zeros = torch.full_like(scales, 2 ** (bits - 1)) if symmetric else (-low / scales).round()
    codes = ((weight / scales[:, groups]).round() + zeros[:, groups]).clamp(0, top)
    return scales, zeros, (codes - zeros[:, groups]) * scales[:, groups]


def gptq(
    weight: torch.Tensor,
    bits: int,
    group: int,
    *,
    symmetric: bool = False,
    order: bool = False,
    version: str = "gptq",
) -> Quantized:
    from gptqmodel.nn_modules.qlinear.torch import TorchLinear
    from gptqmodel.utils import model, model_dequant

    rows, cols = weight.shape
    places = torch.arange(cols)
    if order:
        places = weight.abs().mean(0).argsort(descending=True).argsort()
    groups = (places // (cols if group == -1 else group)).int()
    scales, zeros, rounded = nearest_grid(weight, groups, bits, symmetric)
    layer = TorchLinear(bits, group, symmetric, order, cols, rows)
    layer.pack_original(linear(rounded), scales, zeros, groups)
    config = {
        "quant_method": "gptq",
        "bits": bits,
        "group_size": group,
        "desc_act": order,
        "sym": symmetric,
        "checkpoint_format": version,
        "meta": {"quantizer": ["gptqmodel:7.7.0"]},
    }

    def tensors(prefix: str) -> dict[str, torch.Tensor]:
        names = ("qweight", "qzeros", "scales", "g_idx")
        return {f"{prefix}.{name}": getattr(layer, name).clone().contiguous() for name in names}

    # The decoder reads version 2, in which a zero point of 0 needs no borrowing.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "layer.safetensors"
        save_file(tensors("layer"), path)
        settings = {**config, "checkpoint_format": "gptq_v2"}
        values = model_dequant.convert_gptq_file(path, torch.float32, settings, "cpu")
    if version == "gptq":
        same = SimpleNamespace(bits=bits, pack_dtype=torch.int32)
        model.convert_gptq_v2_to_v1_format_module(layer, same)
    return Quantized(tensors(""), config, values["layer.weight"])


def awq(weight: torch.Tensor, group: int) -> Quantized:
    from awq.modules.linear.gemm import WQLinear_GEMM
    from awq.utils.packing_utils import dequantize_gemm

    scales, zeros, rounded = nearest_grid(weight, torch.arange(weight.shape[1]) // group, 4, False)
    layer = WQLinear_GEMM.from_linear(
        linear(rounded), 4, group, scales=scales.T.contiguous(), zeros=zeros.T.contiguous()
    )
    return Quantized(
        {".qweight": layer.qweight, ".qzeros": layer.qzeros, ".scales": layer.scales},
        {"quant_method": "awq", "bits": 4, "group_size": group, "version": "GEMM"},
        dequantize_gemm(layer.qweight, layer.qzeros, layer.scales.float(), 4, group).T,
    )


def compressed(
    weight: torch.Tensor, name: str, settings: Settings, dtype: torch.dtype = torch.bfloat16
) -> Quantized:
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
    from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme, utils
    from compressed_tensors.quantization.lifecycle.forward import dequantize

    arguments = QuantizationArgs(**settings)
    scheme = QuantizationScheme(targets=["Linear"], weights=arguments)
    weight = weight.to(dtype)
    rows, cols = weight.shape
    whole = (rows, cols) if arguments.strategy == "tensor" else (1, arguments.group_size or cols)
    height, width = arguments.block_structure or whole
    padded = torch.nn.functional.pad(weight, (0, -cols % width, 0, -rows % height))
    cells = padded.unflatten(1, (-1, width)).unflatten(0, (-1, height))
    low, high = cells.amin((1, 3)), cells.amax((1, 3))
    if arguments.strategy == "tensor":
        low, high = low.flatten(), high.flatten()
    state = {"weight": weight}
    if arguments.strategy == "tensor_group":
        state["weight_global_scale"] = utils.generate_gparam(low.min(), high.max())
    state["weight_scale"], state["weight_zero_point"] = utils.calculate_qparams(
        low, high, arguments, state.get("weight_global_scale")
    )

    compressor = BaseCompressor.get_value_from_registry(name)
    stored = compressor.compress(state, scheme)
    wide = dict(stored)
    if stored["weight_scale"].element_size() == 2:
        wide["weight_scale"] = stored["weight_scale"].float()
    config = {
        "quant_method": "compressed-tensors",
        "format": name,
        "config_groups": {"group_0": scheme.model_dump(mode="json")},
        "ignore": ["lm_head"],
        "quantization_status": "compressed",
    }
    values = compressor.decompress(wide, scheme)["weight"]
    if "weight_global_scale" in stored:  # the same two steps, without their rounding to bfloat16
        codes = unpack_fp4_from_uint8(stored["weight_packed"], rows, cols, torch.float32)
        scales, factor = stored["weight_scale"].float(), stored["weight_global_scale"]
        values = dequantize(codes, scales, args=arguments, global_scale=factor)
    return Quantized({f".{key}": value for key, value in stored.items()}, config, values)


def modelopt(weight: torch.Tensor) -> Quantized:
    if not hasattr(torch.jit, "script"):  # ModelOpt 0.49 still names it, where it is not needed
        torch.jit.script = lambda function: function
    from modelopt.torch.quantization.qtensor.nvfp4_tensor import NVFP4QTensor

    codes, scales, factor = NVFP4QTensor.quantize(weight, 16)
    return Quantized(
        {".weight": codes._quantized_data, ".weight_scale": scales, ".weight_scale_2": factor},
        {"quant_method": "modelopt", "quant_algo": "NVFP4"},
        codes.dequantize(torch.float32, scale=scales, double_scale=factor, block_sizes={-1: 16}),
    )


def fp8(weight: torch.Tensor, block: tuple[int, int], scale_format: str = "float") -> Quantized:
    """transformers takes only whole blocks, so the edges are padded for it."""
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize

    config = {"quant_method": "fp8", "weight_block_size": block, "scale_fmt": scale_format}
    owner = SimpleNamespace(quantization_config=SimpleNamespace(**config))
    rows, cols = weight.shape
    padded = torch.nn.functional.pad(weight, (0, -cols % block[1], 0, -rows % block[0]))
    stored = Fp8Quantize(owner).convert({".weight": padded})
    codes, scales = stored[".weight"], stored[".weight_scale_inv"]
    values = Fp8Dequantize(owner)._dequantize_one(codes, scales, torch.float32)
    return Quantized({**stored, ".weight": codes[:rows, :cols]}, config, values[:rows, :cols])


def gpt_oss(weight: torch.Tensor, experts: int) -> Quantized:
    """Its writer needs a GPU, so MLX rounds the weights. It has the same codes."""
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    rounded = mlx(weight.unflatten(0, (experts, -1)), 4, 32, mode="mxfp4").tensors
    blocks = rounded[".weight"].view(torch.uint8).unflatten(2, (-1, 16))
    values = convert_moe_packed_tensors(blocks, rounded[".scales"], dtype=torch.float32)
    tensors = {"_blocks": blocks, "_scales": rounded[".scales"]}
    return Quantized(tensors, {"quant_method": "mxfp4"}, values.transpose(1, 2))


def mlx(
    weight: torch.Tensor, bits: int, group: int, dtype: str = "bfloat16", mode: str = "affine"
) -> Quantized:
    import mlx.core as mx

    def widened(array: mx.array) -> mx.array:
        return array.astype(mx.float32) if mx.issubdtype(array.dtype, mx.floating) else array

    def for_torch(array: mx.array) -> torch.Tensor:
        tensor = torch.from_numpy(np.array(widened(array)))
        return tensor.to(getattr(torch, dtype)) if tensor.is_floating_point() else tensor

    config = {"group_size": group, "bits": bits, "mode": mode}
    stored = mx.quantize(mx.array(weight.numpy()).astype(getattr(mx, dtype)), **config)
    values = mx.dequantize(*map(widened, stored), **config, dtype=mx.float32)
    tensors = dict(zip((".weight", ".scales", ".biases"), map(for_torch, stored), strict=False))
    return Quantized(tensors, config, torch.from_numpy(np.array(values)))


def nf4(weight: torch.Tensor, nested: bool, block: int = 64) -> Quantized:
    from bitsandbytes import functional

    codes, state = functional.quantize_4bit(
        weight, blocksize=block, compress_statistics=nested, quant_type="nf4"
    )
    stored = state.as_dict(packed=True)
    read = functional.QuantState.from_dict(dict(stored), "cpu")
    config = {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}
    return Quantized(
        {".weight": codes, **{f".weight.{key}": value for key, value in stored.items()}},
        {**config, "bnb_4bit_use_double_quant": nested},
        functional.dequantize_4bit(codes, read),
    )


def bitnet(weight: torch.Tensor, linear_class: str) -> Quantized:
    from transformers.integrations.bitnet import pack_weights, unpack_weights

    size = weight.abs().mean().reshape(1)
    codes = pack_weights((weight / size).round().clamp(-1, 1).to(torch.int8))
    multiplies = linear_class == "autobitlinear"
    scale = (size if multiplies else 1 / size).bfloat16()
    trits = unpack_weights(codes, torch.float32)
    return Quantized(
        {".weight": codes, ".weight_scale": scale},
        {"quant_method": "bitnet", "linear_class": linear_class, "quantization_mode": "offline"},
        trits * scale.float() if multiplies else trits / scale.float(),
    )
