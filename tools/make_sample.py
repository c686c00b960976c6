"""Write examples/sample.gguf: the same rows of a GPT-2 matrix in every format.

    pip install -r tools/requirements.txt
    micromamba create -y -p build/llama -c conda-forge llama.cpp
    python3 tools/make_sample.py build/llama/lib/libggml-base.so

There is one tensor for each format, named like `sample.Q4_K`. GPT-2 is a 550 MB download.
"""

import argparse
from pathlib import Path

import numpy as np
from gguf.constants import GGML_QUANT_VERSION

import gpt2
from formats import ALL_FORMATS, REPOSITORY
from libggml import Ggml, add_library_argument

MATRIX = "h.5.mlp.c_fc.weight"
ROWS = 48


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_library_argument(parser)
    parser.add_argument("--output", type=Path, default=REPOSITORY / "examples/sample.gguf")
    arguments = parser.parse_args()
    ggml = Ggml(arguments.libggml)
    rows = gpt2.load_tensors()[MATRIX][:ROWS]

    output: Path = arguments.output
    writer = gpt2.start_file(output, "sample", "bitmill sample")
    writer.add_description(
        f"The first {ROWS} output rows of GPT-2's {MATRIX}, quantized by ggml to each format. "
        "GPT-2 is copyright (c) 2019 OpenAI, under OpenAI's Modified MIT License."
    )
    writer.add_quantization_version(GGML_QUANT_VERSION)
    for fmt in ALL_FORMATS:
        blocks = ggml.quantize(fmt, rows)
        error = np.linalg.norm(ggml.dequantize(fmt, blocks) - rows.ravel()) / np.linalg.norm(rows)
        print(f"{fmt.name:8} {blocks.nbytes:7} bytes, relative error {error:.4f}")
        # Given uint8, the writer would work out the shape from its own, wrong size for Q8_1.
        writer.add_tensor(f"sample.{fmt.name}", blocks.view(np.int8), rows.shape, raw_dtype=fmt)
    gpt2.finish_file(writer)
    print(f"wrote {output} ({output.stat().st_size} bytes)")


if __name__ == "__main__":
    main()
