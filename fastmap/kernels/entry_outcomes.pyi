from typing import Any

from fastmap.tables import Array

def read_outcomes(
    entries: list[Any], keys: Any, thresholds: int
) -> tuple[Array, Array, Array, Array, Array, Array]: ...
