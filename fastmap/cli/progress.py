"""Shows on a terminal how far long work has come."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fastmap.errors import printable
from fastmap.threads import progress

_QUIET_SECONDS = 0.4  # Shorter work would only flicker.
_SECONDS_BETWEEN_DRAWS = 0.1
_BAR_WIDTH = 24
CLEAR_LINE = "\r\x1b[K"


@contextmanager
def progress_line() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    next_draw = time.monotonic() + _QUIET_SECONDS

    def draw(stage: str, share: float) -> None:
        nonlocal next_draw
        if time.monotonic() >= next_draw:
            next_draw = time.monotonic() + _SECONDS_BETWEEN_DRAWS
            bar = ("#" * round(share * _BAR_WIDTH)).ljust(_BAR_WIDTH, ".")
            sys.stderr.write(f"{CLEAR_LINE}[{bar}] {share:4.0%} {printable(stage)[:45]}\r")
            sys.stderr.flush()

    token = progress.set(draw)
    try:
        yield
    finally:
        progress.reset(token)
        sys.stderr.write(CLEAR_LINE)
        sys.stderr.flush()
