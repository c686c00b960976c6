"""Write the test vectors in tests/data/vectors/, with ggml as the oracle.

    pip install -r tools/requirements.txt
    python3 tools/make_vectors.py path/to/libggml-base.so

It needs a shared build of ggml 0.21 or later, for Q2_0.

All files are little-endian, and every run writes the same bytes. These hold 2048 weights each:

    NAME.blocks     blocks of random bytes that decode to finite values
    NAME.values     the float32 values that ggml decodes from them
    input.values    float32 values that are hard on a quantizer
    ternary.values  float32 values with one magnitude in each block, and zeros
    NAME.quantized  what ggml's reference quantizer makes of input.values, or of ternary.values in
                    the ternary formats

These hold a search for scales to ggml's error:

    search.values      float32 [kind, 8, 512]: a matrix of each kind of weights
    awkward.values     the same for skewed, spiky, tiny and one-signed weights
    importance.values  float32 [3, 512]: a moderate importance, a lopsided one with zeros, and an
                       even one with unused columns
    search.errors      float64 [case, kind, 8]: the squared error that ggml leaves in each row. The
                       cases are the block formats that bitmill writes, by ascending id: each
                       without importance and then, if it takes any, weighted by each
    awkward.errors     the same for awkward.values

The sums stored in the Q8_1 and Q8_K .blocks files are random too: they do not match the codes.
ggml lacks two formats: PQ2_0 goes through it as Q2_0 blocks, and I2_S is decoded by i2_s.py.
"""

import argparse
import math
from pathlib import Path

import numpy as np
from gguf import quants
from gguf.constants import GGMLQuantizationType
from numpy.random import RandomState  # unlike Generator, its streams are fixed across releases
from numpy.typing import NDArray

from formats import (
    ALL_FORMATS,
    FLOAT_FORMATS,
    REPOSITORY,
    Bytes,
    Floats,
    Format,
    block_bytes,
    block_weights,
    named,
)
from libggml import Ggml, add_library_argument

WEIGHTS = 2048
SEED = 1000
TERNARY_FORMATS = named("TQ1_0 TQ2_0 Q2_0 PQ2_0")
ROUNDED_FORMATS = named("Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q8_1 Q8_K Q1_0") + TERNARY_FORMATS
SEARCHED_FORMATS = named("Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4")
SEARCH_SHAPE = (8, 512)
UNUSED_COLUMNS = np.r_[32:64, 300:512:17]  # whole groups, and single columns among others
NOT_IN_GGUF_PACKAGE = named("Q8_1 Q8_K I2_S Q1_0 Q2_0 PQ2_0")

# Byte offsets of the scale, where it does not open the block.
SCALE_AT = {Format.Q2_K: 80, Format.Q3_K: 108, Format.Q6_K: 208, Format.TQ1_0: 52, Format.TQ2_0: 64}
# In these formats a second fp16 factor, for the minimum, follows the scale.
HAS_MINIMUM = named("Q4_1 Q5_1 Q2_K Q4_K Q5_K")

# The (scale, minimum) of the last blocks. A subnormal scale is paired with a subnormal minimum,
# because a larger one would round its contribution away.
FP16_STEP = 2.0**-24
PLANTED_SCALES = [
    (-0.0123, 0.0),
    (0.0, -1.37),
    (677 * FP16_STEP, -301 * FP16_STEP),
    (-FP16_STEP, 1023 * FP16_STEP),
]
FP4_SCALES = {Format.MXFP4: [0, 1, 2, 127], Format.NVFP4: [0x00, 0x01, 0x7F, 0xFF]}


def plant_scale(fmt: Format, block: Bytes, scale: float, minimum: float) -> None:
    """Overwrite the scale of one block. In a float format the scale is the weight itself."""
    if fmt == Format.I2_S:  # its blocks have none
        return
    if fmt in FP4_SCALES:  # bytes, whose special values take turns
        block[0] = FP4_SCALES[fmt][PLANTED_SCALES.index((scale, minimum))]
        return
    as_fp16 = np.array([scale, minimum], "<f2").view(np.uint8)
    as_fp32 = np.array([scale], "<f4").view(np.uint8)
    if fmt in (Format.F32, Format.Q8_K):
        block[:4] = as_fp32
    elif fmt == Format.BF16:
        block[:] = as_fp32[2:]
    elif fmt == Format.IQ1_M:
        # The scale is spread over the top nibbles of the last four 16-bit words.
        nibbles = np.stack([as_fp16[:2] << 4, as_fp16[:2] & 0xF0], axis=1).ravel()
        block[49::2] = (block[49::2] & 0x0F) | nibbles
    else:
        start, size = SCALE_AT.get(fmt, 0), 4 if fmt in HAS_MINIMUM else 2
        block[start : start + size] = as_fp16[:size]


def random_blocks(ggml: Ggml, fmt: Format) -> Bytes:
    random = RandomState(SEED + fmt.value)

    def draw() -> Bytes:
        while True:
            block = np.frombuffer(random.bytes(block_bytes(fmt)), np.uint8)
            if np.isfinite(ggml.dequantize(fmt, block)).all():
                return block

    blocks = np.stack([draw() for _ in range(WEIGHTS // block_weights(fmt))])
    for block, scales in zip(blocks[-len(PLANTED_SCALES) :], PLANTED_SCALES, strict=True):
        plant_scale(fmt, block, *scales)
    return blocks


def quantizer_input() -> Floats:
    """Eight runs of 256 values, so that each case fills a block of the longest formats."""
    random = RandomState(SEED - 1)
    runs = np.zeros((8, 8, 32), np.float32)
    gaussian, magnitudes, _zeros, constant, byte_ties, other_ties, plus_first, minus_first = runs

    gaussian[:] = random.standard_normal((8, 32))
    deviations = np.array([[1e-7], [1e-5], [1e-3], [0.02], [0.3], [7.0], [100.0], [1000.0]])
    magnitudes[:] = random.standard_normal((8, 32)) * deviations
    constant[:] = 0.37

    def ties(low: int, high: int, extremes: list[int]) -> Floats:
        """Halves between low and high, beside the extremes that make a block's step exactly 1."""
        values = np.array([random.randint(low, high) + 0.5 for _ in range(32)], np.float32)
        values[random.permutation(32)[: len(extremes)]] = extremes
        return values

    for i, group in enumerate(byte_ties):  # Q8_0, Q8_1 and Q8_K
        group[:] = ties(-127, 127, [127 if i % 2 else -127])
    # One step short of a tie, where adding a half and truncating gives the wrong code.
    byte_ties[7, :3] = [127, 0.5 - 2.0**-25, 2.0**-25 - 0.5]

    odd = np.arange(1, 64, 2) * np.resize([1, 1, -1, -1], 32)
    other_ties[:] = [
        ties(-8, 8, [-8]),  # Q4_0
        ties(-8, 8, [8]),
        ties(-16, 16, [-16]),  # Q5_0
        ties(-5, 10, [-5, 10]),  # Q4_1
        ties(-11, 20, [-11, 20]),  # Q5_1
        np.sign(odd) + odd * 2.0**-11,  # F16
        np.sign(odd) + odd * 2.0**-8,  # BF16
        np.resize([32, 16, -16, -32, 15, -17, -0.0], 32),  # a negative zero among whole numbers
    ]

    # The largest magnitude has both signs, and whichever comes first decides the scale's sign.
    for run, peak in ((plus_first, 0.11), (minus_first, -4.3)):
        run[:] = np.clip(random.standard_normal((8, 32)) / 4, -0.9, 0.9) * peak
        for group in run:
            group[np.sort(random.permutation(32)[:2])] = [peak, -peak]
    return runs.ravel()


def ternary_input() -> Floats:
    """Eight runs of 256 trits, with scales that a half holds exactly, roughly or not at all."""
    trits = RandomState(SEED - 3).randint(-1, 2, (8, 256))
    trits[0] = np.where(trits[0] == 0, 1, trits[0])
    trits[1, 1:] = 0
    scales = np.array([1, 0.37, 0.0123, 1 + 2.0**-11, 65504, 1e-6, 1e-9, 0])
    return np.array(trits * scales.reshape(8, 1), np.float32).ravel()


def search_input() -> tuple[Floats, Floats]:
    """The matrices, and the importances."""
    random = RandomState(SEED - 2)
    shape = SEARCH_SHAPE

    def normal() -> NDArray[np.float64]:
        return random.standard_normal(shape)

    matrices = [
        0.02 * normal(),
        0.02 * random.standard_t(3, shape),
        random.uniform(-1, 1, shape),
        normal() * np.where(random.random_sample(shape) < 0.005, 100, 1),  # outliers
        normal() * np.exp(normal()[:, ::32]).repeat(32, axis=1),  # groups of unlike sizes
        np.abs(normal()) * np.resize([1, -1], (8, 1)),  # one-signed
        (1 + 0.1 * normal()) * np.resize([1, -1], (8, 1)),  # far from zero
        1e-4 * normal(),  # scales that are subnormal halves
    ]
    moderate = np.exp(random.standard_normal(512))
    lopsided = np.exp(3 * random.standard_normal(512)) * (random.random_sample(512) < 0.9)
    even = np.ones(512)
    even[UNUSED_COLUMNS] = 0
    return np.array(matrices, np.float32), np.array([moderate, lopsided, even], np.float32)


def awkward_input() -> Floats:
    random = RandomState(SEED - 4)
    rows, columns = SEARCH_SHAPE
    signs = np.resize([1, -1], (rows, 1))

    def normal() -> NDArray[np.float64]:
        return random.standard_normal(SEARCH_SHAPE)

    def spiked(places: NDArray[np.int64], height: float) -> NDArray[np.float64]:
        matrix = 0.02 * normal()
        matrix[np.arange(rows), random.choice(places, rows)] = height * signs.ravel()
        return matrix

    barely_crossing = random.uniform(1, 3, SEARCH_SHAPE)
    barely_crossing[:, ::256] = -1e-6
    matrices = [
        np.exp(normal()) * signs,  # skewed
        (random.exponential(1, SEARCH_SHAPE) - 0.3) * signs,
        random.standard_t(2, SEARCH_SHAPE),  # spiky
        spiked(np.arange(columns), 1),
        spiked(UNUSED_COLUMNS, 20),
        1e-5 * normal(),  # tiny
        1e-7 * normal(),
        barely_crossing * signs,  # one-signed, or nearly
        np.maximum(normal(), 0) * signs,
        (1 + 0.02 * normal()) * signs,
        (1 + 0.003 * normal()) * signs,
        0.3 * normal() + normal()[:, ::32].repeat(32, axis=1),  # groups of either sign
    ]
    return np.array(matrices, np.float32)


def row_errors(ggml: Ggml, fmt: Format, matrix: Floats, importance: Floats | None) -> list[float]:
    back = ggml.dequantize(fmt, ggml.quantize(fmt, matrix, importance)).reshape(matrix.shape)
    squares = (back.astype(np.float64) - matrix) ** 2
    return [math.fsum(row) for row in (squares if importance is None else squares * importance)]


def all_errors(ggml: Ggml, matrices: Floats, importances: Floats) -> NDArray[np.float64]:
    return np.array(
        [
            row_errors(ggml, fmt, matrix, importance)
            for fmt in sorted({*ROUNDED_FORMATS, *SEARCHED_FORMATS})
            for importance in ([None, *importances] if fmt in SEARCHED_FORMATS else [None])
            for matrix in matrices
        ]
    )


def cross_check_decoder(fmt: Format, blocks: Bytes, values: Floats) -> None:
    if fmt in NOT_IN_GGUF_PACKAGE:
        return
    if quants.dequantize(blocks, GGMLQuantizationType(fmt)).tobytes() != values.tobytes():
        raise SystemExit(f"error: libggml-base and the gguf package decode {fmt.name} differently")


def cross_check_quantizer(fmt: Format, values: Floats, blocks: Bytes) -> None:
    if fmt in NOT_IN_GGUF_PACKAGE:
        return
    if quants.quantize(values, GGMLQuantizationType(fmt)).tobytes() != blocks.tobytes():
        raise SystemExit(f"error: libggml-base and the gguf package encode {fmt.name} differently")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_library_argument(parser)
    parser.add_argument("--output", type=Path, default=REPOSITORY / "tests/data/vectors")
    arguments = parser.parse_args()
    ggml = Ggml(arguments.libggml)

    hard, ternary = quantizer_input(), ternary_input()
    files: dict[str, Bytes | Floats | NDArray[np.float64]] = {
        "input.values": hard,
        "ternary.values": ternary,
    }
    for fmt in ALL_FORMATS:
        blocks = random_blocks(ggml, fmt)
        values = ggml.dequantize(fmt, blocks)
        cross_check_decoder(fmt, blocks, values)
        files[f"{fmt.name}.blocks"] = blocks
        files[f"{fmt.name}.values"] = values
    for fmt in FLOAT_FORMATS + ROUNDED_FORMATS:
        source = ternary if fmt in TERNARY_FORMATS else hard
        blocks = ggml.quantize_reference(fmt, source)
        cross_check_quantizer(fmt, source, blocks)
        files[f"{fmt.name}.quantized"] = blocks

    matrices, importances = search_input()
    files["importance.values"] = importances
    for name, values in (("search", matrices), ("awkward", awkward_input())):
        files[f"{name}.values"] = values
        files[f"{name}.errors"] = all_errors(ggml, values, importances)

    output: Path = arguments.output
    output.mkdir(parents=True, exist_ok=True)
    for name, array in files.items():
        (output / name).write_bytes(array.tobytes())
    print(f"wrote {len(files)} files to {output}")


if __name__ == "__main__":
    main()
