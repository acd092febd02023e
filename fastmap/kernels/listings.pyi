from collections.abc import Callable

from fastmap.errors import InputError
from fastmap.tables import Array

class Texts:
    count: int
    def __init__(self, text: Array, ends: Array) -> None: ...
    def at(self, row: int) -> str: ...
    def length_above(self, limit: int) -> int: ...

class Listing:
    source: str
    queries: Texts
    documents: Texts
    locate: Callable[[int], str]
    tag: str | None
    def __init__(
        self,
        source: str,
        queries: Texts,
        bounds: Array,
        documents: Texts,
        values: Array,
        locate: Callable[[int], str],
        tag: str | None = None,
    ) -> None: ...
    def __len__(self) -> int: ...
    def row(self, row: int) -> tuple[str, str, float]: ...
    def error(self, row: int, problem: str) -> InputError: ...
    def first_bad_value(self, must_be_whole: bool) -> int | None: ...
