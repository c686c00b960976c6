"""Write the Llama-shaped models that docs/llama-cpp.md measures, and that of ./dev chat.

    python3 tools/make_llama.py smollm2 --llama-bin build/llama/bin
    python3 tools/make_llama.py experts
    python3 tools/make_llama.py wide

smollm2   SmolLM2-135M-Instruct from Hugging Face (270 MB), in F16, Q8_0, Q4_K_M and IQ4_XS
chat      the same in Q8_0 alone, for ./dev chat; it needs no llama.cpp
experts   a tiny mixture of eight experts, with random Q4_K_M weights and SmolLM2's tokenizer
wide      the shape of Llama 3.2 1B, with random Q4_K_M weights and no tokenizer (800 MB)
mixture   the same for eight layers of 32 experts, which have the widths of Qwen3-30B-A3B (850 MB)
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from gguf.constants import MODEL_ARCH, GGMLQuantizationType, LlamaFileType, TokenType
from gguf.gguf_writer import GGUFWriter
from gguf.quants import dequantize, quantize
from gguf.tensor_mapping import get_tensor_name_map
from huggingface_hub import hf_hub_download
from safetensors import deserialize
from tqdm import tqdm

from formats import REPOSITORY, Bytes, Floats, Format, block_bytes, block_weights
from gpt2 import finish_file
from llama_cpp_programs import add_folder_argument, find_program, run

SMOLLM2_ID = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    vocabulary: int
    rope_base: float = 1e5
    experts: int = 0
    experts_used: int = 2


SMOLLM2 = Shape(layers=30, width=576, hidden=1536, heads=9, kv_heads=3, vocabulary=49152)
EXPERTS = Shape(layers=2, width=256, hidden=512, heads=4, kv_heads=2, vocabulary=49152, experts=8)
WIDE = Shape(layers=16, width=2048, hidden=8192, heads=32, kv_heads=8, vocabulary=128256)
MIXTURE = Shape(
    layers=8,
    width=2048,
    hidden=768,
    heads=32,
    kv_heads=4,
    vocabulary=32000,
    experts=32,
    experts_used=8,
)
RANDOM = {"experts": EXPERTS, "wide": WIDE, "mixture": MIXTURE}


def fetch(filename: str) -> bytes:
    return Path(hf_hub_download(SMOLLM2_ID, filename)).read_bytes()


def start_file(path: Path, shape: Shape, file_type: LlamaFileType) -> GGUFWriter:
    writer = GGUFWriter(path, "llama")
    writer.add_file_type(file_type)
    writer.add_context_length(8192)
    writer.add_block_count(shape.layers)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.hidden)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_vocab_size(shape.vocabulary)
    writer.add_rope_freq_base(shape.rope_base)
    writer.add_layer_norm_rms_eps(1e-5)
    if shape.experts:
        writer.add_expert_count(shape.experts)
        writer.add_expert_used_count(shape.experts_used)
    return writer


def add_tokenizer(writer: GGUFWriter) -> None:
    tokenizer = json.loads(fetch("tokenizer.json"))
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.__getitem__))
    writer.add_token_types(
        [TokenType.CONTROL if i in special else TokenType.NORMAL for i in range(len(ids))]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(ids["<|im_start|>"])
    writer.add_eos_token_id(ids["<|im_end|>"])
    writer.add_chat_template(json.loads(fetch("tokenizer_config.json"))["chat_template"])


def gguf_tensor(source: str, tensor: Floats, shape: Shape) -> tuple[str, Floats]:
    """The name and the order of rows that a checkpoint's tensor has in GGUF."""
    names = get_tensor_name_map(MODEL_ARCH.LLAMA, shape.layers)
    name = names.get_name(source, try_suffixes=(".weight",))
    if name is None:
        raise SystemExit(f"error: cannot convert {source}")
    if name.endswith(("attn_q.weight", "attn_k.weight")):
        # The checkpoint rotates row i of a head with row i + half_head; GGUF, with row i + 1.
        half_head = shape.width // shape.heads // 2
        tensor = tensor[np.arange(len(tensor)).reshape(-1, 2, half_head).transpose(0, 2, 1).ravel()]
    return name, tensor


def convert_smollm2(path: Path, file_type: LlamaFileType) -> None:
    writer = start_file(path, SMOLLM2, file_type)
    writer.add_name("SmolLM2-135M-Instruct")
    writer.add_source_url(f"https://huggingface.co/{SMOLLM2_ID}")
    writer.add_license("apache-2.0")
    add_tokenizer(writer)
    kind = GGMLQuantizationType[file_type.name.split("_", 1)[1]]
    # As bytes, since NumPy has no bfloat16.
    checkpoint = deserialize(fetch("model.safetensors"))  # type: ignore[no-untyped-call, unused-ignore]
    for source, stored in tqdm(sorted(checkpoint), "converting", unit=" tensors"):
        if stored["dtype"] != "BF16":
            raise SystemExit(f"error: cannot convert {source}, of type {stored['dtype']}")
        bits = np.frombuffer(stored["data"], np.uint16).astype(np.uint32) << 16
        name, tensor = gguf_tensor(source, bits.view(np.float32).reshape(stored["shape"]), SMOLLM2)
        if tensor.ndim == 2:
            writer.add_tensor(name, quantize(tensor, kind), raw_dtype=kind)
        else:
            writer.add_tensor(name, tensor)
    finish_file(writer)


def random_blocks(fmt: Format, shape: tuple[int, ...], random: np.random.Generator) -> Bytes:
    """Random codes and group scales, centred, and scaled so that Y is as large as X."""
    count = int(np.prod(shape)) // block_weights(fmt)
    blocks = random.integers(0, 256, (count, block_bytes(fmt)), np.uint8)
    # Q4_K opens with its scale and its offset, which cancels the mean code; Q6_K ends in its scale.
    halves, ratios = (blocks[:, :4], [1, 7.5]) if fmt == Format.Q4_K else (blocks[:, -2:], [1])
    halves[:] = np.array(ratios, np.float16).view(np.uint8)
    deviation = dequantize(blocks[:256], GGMLQuantizationType(fmt)).std() * np.sqrt(shape[-1])
    halves[:] = (np.array(ratios) / deviation).astype(np.float16).view(np.uint8)
    return blocks.reshape(*shape[:-1], -1)


def write_random(path: Path, shape: Shape) -> None:
    writer = start_file(path, shape, LlamaFileType.MOSTLY_Q4_K_M)
    writer.add_name(path.stem)
    if shape.vocabulary == SMOLLM2.vocabulary:
        add_tokenizer(writer)
    else:
        writer.add_tokenizer_model("none")
    random = np.random.default_rng(0)

    def add(name: str, fmt: Format, *dimensions: int) -> None:
        blocks = random_blocks(fmt, dimensions, random)
        writer.add_tensor(f"{name}.weight", blocks, raw_dtype=GGMLQuantizationType(fmt))

    width, hidden = shape.width, shape.hidden
    kv_width = width // shape.heads * shape.kv_heads
    stack, suffix = ((shape.experts,), "_exps") if shape.experts else ((), "")
    add("token_embd", Format.Q6_K, shape.vocabulary, width)  # also the output's weights
    writer.add_tensor("output_norm.weight", np.ones(width, np.float32))
    for layer in range(shape.layers):
        block = f"blk.{layer}"
        # As llama-quantize chooses: the first and last eighth, and a third of the rest.
        edge = shape.layers // 8
        is_finer = not edge <= layer < 7 * shape.layers // 8 or (layer - edge) % 3 == 2
        finer = Format.Q6_K if is_finer else Format.Q4_K
        for norm in ("attn_norm", "ffn_norm"):
            writer.add_tensor(f"{block}.{norm}.weight", np.ones(width, np.float32))
        add(f"{block}.attn_q", Format.Q4_K, width, width)
        add(f"{block}.attn_k", Format.Q4_K, kv_width, width)
        add(f"{block}.attn_v", finer, kv_width, width)
        add(f"{block}.attn_output", Format.Q4_K, width, width)
        add(f"{block}.ffn_gate{suffix}", Format.Q4_K, *stack, hidden, width)
        add(f"{block}.ffn_up{suffix}", Format.Q4_K, *stack, hidden, width)
        add(f"{block}.ffn_down{suffix}", finer, *stack, width, hidden)
        if shape.experts:
            router = random.normal(0, width**-0.5, (shape.experts, width))
            writer.add_tensor(f"{block}.ffn_gate_inp.weight", router.astype(np.float32))
    finish_file(writer)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", choices=("smollm2", "chat", *RANDOM))
    parser.add_argument("--output", type=Path, default=REPOSITORY / "models", help="a folder")
    add_folder_argument(parser)
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    arguments = parser.parse_args()
    output: Path = arguments.output
    output.mkdir(parents=True, exist_ok=True)

    if arguments.model == "smollm2":
        program = find_program("llama-quantize", arguments.llama_bin)
        source = output / "smollm2-F16.gguf"
        convert_smollm2(source, LlamaFileType.MOSTLY_F16)
        for kind in ("Q8_0", "Q4_K_M", "IQ4_XS"):
            run(program, source, output / f"smollm2-{kind}.gguf", kind, arguments.threads)
    elif arguments.model == "chat":
        partial = output / "chat.partial"  # so that an interrupted run leaves no model
        convert_smollm2(partial, LlamaFileType.MOSTLY_Q8_0)
        partial.replace(output / "chat-Q8_0.gguf")
    else:
        write_random(output / f"{arguments.model}-Q4_K_M.gguf", RANDOM[arguments.model])
    print("wrote", *sorted(output.glob(f"{arguments.model}-*.gguf")))


if __name__ == "__main__":
    main()
