from typing import Any

from fastmap.tables import Array

def sum_list_precisions(relevant: list[Any], predicted: list[Any], k: int, sums: Array) -> None: ...
