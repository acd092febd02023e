from fastmap.tables import Array

class Grouped:
    def __init__(
        self,
        text: Array,
        ends: Array,
        values: Array,
        bounds: Array,
        stretches: Array,
        starts: Array,
    ) -> None: ...
    def sizes(self) -> Array: ...

def score_queries(
    qrels: Grouped,
    run: Grouped,
    start: int,
    stop: int,
    longest: int,
    level: float,
    depth: int,
    judged_only: bool,
    as_float32: bool,
    cutoffs: Array,
    sums: Array,
    counts: Array,
) -> tuple[bool, int, int, int] | None: ...
