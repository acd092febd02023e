from fastmap.kernels.stretches import Grouped
from fastmap.tables import Array

def score_queries(
    qrels: Grouped,
    run: Grouped,
    span: tuple[int, int],
    options: tuple[int, int, bool, bool],
    cutoffs: tuple[int, ...],
    table: Array,
) -> tuple[bool, int, int] | None: ...
