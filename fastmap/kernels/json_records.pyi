from enum import IntEnum
from typing import Any

from fastmap.kernels.chunks import Chunk

PADDING: int
DEEPEST: int

class Stop(IntEnum):
    PAUSED = 0
    ENDED = 1
    BROKEN = 2
    FAULTY = 3

def read_window(
    chunk: Chunk,
    window: memoryview,
    length: int,
    stop: int,
    is_last: bool,
    is_list: bool,
    guess: bool,
) -> tuple[int, int, int, Any]: ...
