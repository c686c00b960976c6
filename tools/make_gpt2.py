"""Fetch GPT-2 from Hugging Face and write GGUF files in F16, Q8_0, Q4_K_M, IQ4_XS and IQ2_XS.

    pip install -r tools/requirements.txt
    micromamba create -y -p build/llama -c conda-forge llama.cpp
    python3 tools/make_gpt2.py --llama-bin build/llama/bin
    ./dev demo models/gpt2-Q4_K_M.gguf

The download is 550 MB. IQ2_XS is calibrated on one page of text by default, which is enough to
give realistic blocks but not the best model: pass --calibration for more.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from gguf.constants import MODEL_ARCH, LlamaFileType, TokenType
from gguf.gguf_writer import GGUFWriter
from gguf.tensor_mapping import get_tensor_name_map

import gpt2
from formats import REPOSITORY
from llama_cpp_programs import add_folder_argument, find_program, run

CALIBRATION_CONTEXT = 128  # llama-imatrix wants a text of at least twice this many tokens


def add_tokenizer(writer: GGUFWriter, end_of_text: int) -> None:
    ids: dict[str, int] = json.loads(gpt2.fetch("vocab.json").read_bytes())
    _version, *merges = gpt2.fetch("merges.txt").read_text(encoding="utf-8").splitlines()
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(ids, key=ids.__getitem__))
    writer.add_token_types(
        [TokenType.CONTROL if i == end_of_text else TokenType.NORMAL for i in range(len(ids))]
    )
    writer.add_token_merges(merges)
    writer.add_bos_token_id(end_of_text)
    writer.add_eos_token_id(end_of_text)


def convert(path: Path) -> None:
    config = json.loads(gpt2.fetch("config.json").read_bytes())
    writer = gpt2.start_file(path, "gpt2", "GPT-2")
    writer.add_file_type(LlamaFileType.MOSTLY_F16)
    writer.add_block_count(config["n_layer"])
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    add_tokenizer(writer, config["eos_token_id"])

    names = get_tensor_name_map(MODEL_ARCH.GPT2, config["n_layer"])
    for source, tensor in sorted(gpt2.load_tensors().items()):
        name = names.get_name(source, try_suffixes=(".weight", ".bias"))
        if name is None:
            raise SystemExit(f"error: the gguf package has no name for the tensor {source}")
        # Norms, biases and positions stay float32, as in published GGUF files.
        is_half = tensor.ndim == 2 and name != "position_embd.weight"
        writer.add_tensor(name, np.ascontiguousarray(tensor, np.float16 if is_half else np.float32))
    gpt2.finish_file(writer)


def report(path: Path) -> None:
    print(f"wrote {path} ({path.stat().st_size / 1e6:.0f} MB)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--output", type=Path, default=REPOSITORY / "models", help="a folder")
    add_folder_argument(parser)
    parser.add_argument(
        "--calibration",
        type=Path,
        default=REPOSITORY / "tools/calibration.txt",
        help=f"a text of at least {2 * CALIBRATION_CONTEXT} tokens",
    )
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    arguments = parser.parse_args()
    if not arguments.calibration.is_file():
        parser.error(f"{arguments.calibration} is not a file")
    quantize = find_program("llama-quantize", arguments.llama_bin)
    imatrix = find_program("llama-imatrix", arguments.llama_bin)

    output: Path = arguments.output
    output.mkdir(parents=True, exist_ok=True)
    source = output / "gpt2-F16.gguf"
    convert(source)
    report(source)

    def write_quantized(kind: str, *options: str | Path) -> None:
        target = output / f"gpt2-{kind}.gguf"
        run(quantize, *options, source, target, kind, arguments.threads)
        report(target)

    write_quantized("Q8_0")
    write_quantized("Q4_K_M")
    write_quantized("IQ4_XS")
    with tempfile.TemporaryDirectory() as scratch:
        importance = Path(scratch) / "imatrix.gguf"
        run(
            imatrix,
            *("--model", source),
            *("--file", arguments.calibration),
            *("--output", importance),
            *("--ctx-size", CALIBRATION_CONTEXT),
            *("--threads", arguments.threads),
            "--no-ppl",
        )
        write_quantized("IQ2_XS", "--imatrix", importance)


if __name__ == "__main__":
    main()
