from fastmap.tables import Array

def tally(
    scores: Array,
    flags: Array,
    weights: Array | None,
    low: float,
    high: float,
    ties_in_order: bool,
    every_score: bool,
) -> tuple[Array, Array]: ...
def add_precisions(steps: Array, cutoff: float, sums: Array) -> None: ...
