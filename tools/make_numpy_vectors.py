"""Write NAME.blocks and NAME.values in tests/data/vectors/ for the formats that make_vectors.py
leaves out, since ggml 0.21 lacks them.

    pip install -r tools/requirements.txt
    python3 tools/make_numpy_vectors.py

The decoders here follow docs/formats.md, and share nothing with the library's. Whether those
formats hold a checkpoint's values is for the vectors of make_checkpoints.py to show.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from formats import REPOSITORY, Bytes

WEIGHTS = 2048
Doubles = NDArray[np.float64]
Decoder = Callable[[Bytes], Doubles]

NF4_LEVELS = np.array(
    [
        *(-1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453),
        *(-0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0.0),
        *(0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224),
        *(0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0),
    ]
)


def number(data: Bytes, dtype: str) -> float:
    return float(data.view(dtype)[0])


def plane(data: Bytes, width: int) -> NDArray[np.int64]:
    """Each four bytes hold runs of four codes, the first run in their lowest bits."""
    shifts = np.arange(0, 8, width).reshape(-1, 1)
    return (data.astype(np.int64).reshape(-1, 1, 4) >> shifts).ravel() & ((1 << width) - 1)


def affine(bits: int, block: Bytes) -> Doubles:
    data, widest = block[4:], 2 ** (bits.bit_length() - 1)
    split = len(data) * widest // bits
    codes = plane(data[:split], widest) ^ (128 if bits == 8 else 0)
    if bits != widest:
        codes |= plane(data[split:], bits - widest) << widest
    scale, second = number(block[:2], "<f2"), int(block[2:4].view("<u2")[0])
    if second & 0x7C00 == 0x7C00:
        return scale * codes - scale * (second & 0x3FF)
    middle = 128 if bits == 8 else 0
    return scale * (codes - middle) + float(np.float32(scale * middle + number(block[2:4], "<f2")))


def wide_affine(block: Bytes) -> Doubles:
    codes = block[8:].view(np.int8).astype(np.float64)
    return number(block[:4], "<f4") * codes + number(block[4:8], "<f4")


def e4m3(codes: Bytes) -> Doubles:
    exponent, mantissa = codes.astype(np.int64) >> 3 & 15, codes & 7
    size = np.where(exponent == 0, mantissa / 2**9, (8 + mantissa) * 2.0 ** (exponent - 10))
    return np.where(codes & 127 == 127, np.nan, np.where(codes < 128, size, -size))


def scaled_e4m3(block: Bytes) -> Doubles:
    return number(block[:4], "<f4") * e4m3(block[4:])


def nf4(block: Bytes) -> Doubles:
    codes = block[4:].reshape(2, 1, 16) >> np.array([[0], [4]]) & 15
    return np.asarray(number(block[:4], "<f4") * NF4_LEVELS[codes.ravel()], np.float64)


def ptq1_0(block: Bytes) -> Doubles:
    runs = [(block[:16], 5), (block[16:24], 5), (block[24:26], 4)]
    digits = [(run.astype(int) * 3**t % 256 * 3) >> 8 for run, count in runs for t in range(count)]
    return np.asarray((np.concatenate(digits) - 1) * number(block[26:], "<f2"), np.float64)


def decoders() -> dict[str, tuple[int, Decoder]]:
    """The bytes of each format's block, and its decoder."""
    table: dict[str, tuple[int, Decoder]] = {
        "F8_E4M3": (32, e4m3),
        "PTQ1_0": (28, ptq1_0),
        "A8_F32": (40, wide_affine),
        "F8_64": (68, scaled_e4m3),
        "NF4": (36, nf4),
    }
    for bits in (2, 3, 4, 5, 6, 8):
        for length in (32, 64, 128) if bits <= 4 else (32, 64):
            table[f"A{bits}_{length}"] = (4 + bits * length // 8, partial(affine, bits))
    return table


def main() -> None:
    random = RandomState(2000)
    for name, (size, decode) in decoders().items():
        blocks: list[Bytes] = []
        values: list[float] = []
        while len(values) < WEIGHTS:
            block = np.frombuffer(random.bytes(size), np.uint8).copy()
            if name[0] == "A" and name != "A8_F32" and len(blocks) % 2 == 1:
                block[3] = 0x7C  # a zero point
            if name == "A8_F32":  # so near in size that a double holds their sum
                block[[3, 7]] = block[[3, 7]] & 0x81 | 0x3C
            with np.errstate(invalid="ignore"):
                decoded = decode(block)
            if 1e-8 < np.abs(decoded).max() < 1e8:
                blocks.append(block)
                values.extend(decoded)
        folder = REPOSITORY / "tests/data/vectors"
        (folder / f"{name}.blocks").write_bytes(np.concatenate(blocks).tobytes())
        (folder / f"{name}.values").write_bytes(np.array(values, "<f4").tobytes())


if __name__ == "__main__":
    main()
