from collections.abc import Sequence
from enum import IntEnum
from typing import Any

from numpy.typing import NDArray

class Form(IntEnum):
    ID = 0
    LABEL = 1
    NUMBER = 2
    HINT = 3
    FLAG = 4
    BOX = 5
    POINTS = 6
    MASK = 7
    ID_LIST = 8

class Chunk:
    def __init__(self, fields: Sequence[Any]) -> None: ...
    def __len__(self) -> int: ...

class Table:
    nodes: int
    def __init__(self, fields: Sequence[Any]) -> None: ...
    def __len__(self) -> int: ...
    def append(self, chunk: Chunk, growth: float) -> None: ...
    def column(self, field: int) -> list[NDArray[Any]]: ...

def number_ids(
    cells: NDArray[Any], kinds: NDArray[Any], text: NDArray[Any], codes: NDArray[Any]
) -> list[Any]: ...
