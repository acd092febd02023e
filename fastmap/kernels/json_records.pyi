from enum import IntEnum
from typing import Any

from fastmap.kernels.chunks import Chunk

PADDING: int

class Stop(IntEnum):
    GOING = 0
    PAUSED = 1
    ENDED = 2
    BROKEN = 3
    FAULTY = 4

def read_window(
    chunk: Chunk,
    window: memoryview,
    length: int,
    stop: int,
    is_last: bool,
    is_list: bool,
    guess: bool,
    uses_patterns: bool,
) -> tuple[int, int, int, Any]: ...
def python_value(text: Any) -> Any: ...
