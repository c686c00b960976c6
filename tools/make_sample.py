"""Write examples/sample.gguf: the same rows of a GPT-2 matrix in every format.

    pip install -r tools/requirements.txt
    python3 tools/make_sample.py path/to/libggml-base.so

It needs a shared build of ggml 0.21 or later, for Q2_0.

There is one tensor for each format, named like `sample.Q4_K`. GPT-2 is a 550 MB download.
"""

import argparse
from pathlib import Path
from typing import cast

import numpy as np
from gguf.constants import GGML_QUANT_VERSION, GGMLQuantizationType

import gpt2
import i2_s
from formats import ALL_FORMATS, REPOSITORY, Format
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
        f"The first {ROWS} output rows of GPT-2's {MATRIX}, quantized to each format. "
        "GPT-2 is copyright (c) 2019 OpenAI, under OpenAI's Modified MIT License."
    )
    writer.add_quantization_version(GGML_QUANT_VERSION)
    writer.add_bool("sample.same_rows", True)  # of every tensor
    for fmt in ALL_FORMATS:
        if fmt == Format.I2_S:
            blocks = i2_s.encode_tensor(rows)
            values = i2_s.decode_tensor(blocks)
        else:
            blocks = ggml.quantize(fmt, rows)
            values = ggml.dequantize(fmt, blocks)
        error = np.linalg.norm(values - rows.ravel()) / np.linalg.norm(rows)
        print(f"{fmt.name:8} {blocks.nbytes:7} bytes, relative error {error:.4f}")
        type_id = cast(GGMLQuantizationType, fmt)  # the writer only stores the number
        # Given uint8, the writer would work out the shape from its own, wrong size for Q8_1.
        writer.add_tensor(f"sample.{fmt.name}", blocks.view(np.int8), rows.shape, raw_dtype=type_id)
    gpt2.finish_file(writer)
    print(f"wrote {output} ({output.stat().st_size} bytes)")


if __name__ == "__main__":
    main()
