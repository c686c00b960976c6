"""A line on stderr for work that takes more than a moment."""

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")

_showing = threading.Lock()  # only the outermost loop has a line


def progress(items: Sequence[Item], what: str) -> Iterator[Item]:
    if not _showing.acquire(blocking=False):
        yield from items
        return
    terminal = sys.stderr is not None and sys.stderr.isatty()
    due, shown = time.monotonic() + 1, False
    try:
        for done, item in enumerate(items):
            if time.monotonic() > due:
                line = f"bitmill: {what}, {100 * done // len(items)}%"
                print(line, end="\r" if terminal else "\n", file=sys.stderr, flush=True)
                due, shown = time.monotonic() + (0.2 if terminal else 10), True
            yield item
        if shown:
            print(f"bitmill: {what}, done", file=sys.stderr)
    finally:
        _showing.release()
