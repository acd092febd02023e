from typing import Any

from fastmap.tables import Array

def note_results(results: list[Any], areas: Array) -> tuple[list[Any], list[Any]] | None: ...
