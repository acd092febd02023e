from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any

from fastmap.tables import Array

LOWEST_LABEL: int
PADDING_LABEL: int

class Form(IntEnum):
    LABEL = 0
    XYWH = 1
    XYXY = 2
    CXCYWH = 3
    NUMBER = 4
    AREA = 5
    FLAG = 6

class Column:
    key: str
    form: Form
    width: int
    required: bool
    used: bool
    array: Array
    def __init__(
        self, key: str, form: Form, width: int = 1, required: bool = False, digested: bool = False
    ) -> None: ...

class Collector:
    columns: tuple[Column, ...]
    images: int
    rows: int
    starts: Array
    def __init__(self, columns: Sequence[Column], any_size: bool) -> None: ...
    def rewind(self, images: int) -> None: ...
    def digests_from(self, first: int) -> list[int]: ...
    def add_to_digests(self, first: int, values: Array) -> None: ...
    def read(
        self,
        images: tuple[Any, ...],
        tidy: Callable[[Column, tuple[Any, ...], list[int] | None], list[dict[str, Any]]],
    ) -> bool: ...
