from typing import Any

from fastmap.tables import Array

class Matches:
    def __init__(self, detections: Array, objects: Array, lanes: Array) -> None: ...

class CellReader:
    def __init__(
        self,
        cells: Any,
        counted: Array,
        counted_objects: Array,
        match_starts: Array,
        pairs: Matches,
    ) -> None: ...
    def entry(self, number: int) -> dict[str, Any]: ...

def area_of(record: dict[str, Any]) -> float: ...
def counted_flags(records: Any, area_range: Any, are_objects: bool) -> bytes: ...
def entry_of_dicts(
    keys: tuple[str | None, ...],
    setting: tuple[Any, ...],
    detections: Any,
    objects: Any,
    counted: bytes,
    counted_objects: bytes,
    thresholds: int,
    pairs: Matches | None,
) -> dict[str, Any]: ...
