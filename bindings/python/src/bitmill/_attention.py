"""Attention, over arrays of floats or over a quantized cache."""

from typing import Any

import numpy as np

from bitmill import _core
from bitmill._arrays import Array, ArrayT, floats, kind_of
from bitmill._quantize import write_blocks

CACHE_FORMATS = ("F32", "F16", "BF16", "Q8_0", "Q4_0", "IQ4_NL")


class Cache:
    """The keys or the values of one sequence, [tokens, heads, width], in one of CACHE_FORMATS."""

    def __init__(self, format: str, heads: int, width: int) -> None:
        if format not in CACHE_FORMATS:
            raise ValueError(f"a cache must be in one of {CACHE_FORMATS}, got {format!r}")
        self.format, self.heads, self.width = format, heads, width
        self._blocks = np.zeros((0, heads, _core.row_bytes(format, width)), np.uint8)
        self._length = 0

    def __len__(self) -> int:
        return self._length

    @property
    def shape(self) -> tuple[int, int, int]:
        return self._length, self.heads, self.width

    def append(self, rows: Array) -> None:
        given: Any = rows
        if tuple(given.shape[1:]) != self.shape[1:]:
            raise ValueError(
                f"rows of {tuple(given.shape)} do not continue a cache of {self.shape}"
            )
        blocks = write_blocks(given.reshape(-1, self.width), self.format)
        end = self._length + given.shape[0]
        if end > len(self._blocks):
            spare = np.zeros((end + self._length, *self._blocks.shape[1:]), np.uint8)
            spare[: self._length] = self._blocks[: self._length]
            self._blocks = spare
        self._blocks[self._length : end] = blocks.reshape(-1, *self._blocks.shape[1:])
        self._length = end

    def truncate(self, length: int) -> None:
        """Keep only the first tokens, as when a draft is rejected."""
        if not 0 <= length <= self._length:
            raise ValueError(f"a cache of {self._length} tokens cannot keep {length}")
        self._length = length


def _as_pages(cache: Any) -> tuple[object, str | None]:  # noqa: ANN401
    if isinstance(cache, Cache):
        return cache._blocks[None, : len(cache)], cache.format
    return kind_of(cache).export(cache if len(cache.shape) == 4 else cache[None]), None


def attend(
    q: ArrayT,
    k: Array | Cache,
    v: Array | Cache,
    *,
    causal: bool = True,
    window: int = 0,
    mask: Array | None = None,
    scale: float | None = None,
    soft_cap: float = 0,
    sinks: Array | None = None,
) -> ArrayT:
    """softmax(scale * q @ k.T + mask) @ v for each head, with the shape of q and the width of v.

    All three are [tokens, heads, width], or all have a batch in front. The tokens of q are the
    last of the keys, and k and v may have fewer heads. `mask` is [..., tokens, keys], of floats.
    """
    kind = kind_of(q)
    queries: Any = q
    shapes = [tuple(part.shape) for part in (q, k, v)]
    if (
        len(q.shape) not in (3, 4)
        or shapes[0][-1] != shapes[1][-1]
        or shapes[1][:-1] != shapes[2][:-1]
        or shapes[0][:-3] != shapes[1][:-3]
        or len(k.shape) != len(q.shape)
    ):
        raise ValueError("q, k and v of {}, {} and {} do not suit each other".format(*shapes))
    batch, tokens, heads, width = (1, *shapes[0])[-4:]
    y = kind.empty(q, (batch, tokens, heads * v.shape[-1]))
    _core.attend(
        kind.export(queries.reshape(batch, tokens, heads * width)),
        _as_pages(k),
        _as_pages(v),
        kind.export(y),
        causal,
        window,
        None if mask is None else kind_of(mask).export(mask),
        scale,
        soft_cap,
        None if sinks is None else floats(sinks),
        kind.openmp_threads(),
    )
    result: ArrayT = kind.finish(q, y).reshape(*shapes[0][:-1], v.shape[-1])
    return result
