from fastmap.engine.ordering import Ranking
from fastmap.tables import Array

BUCKETS_PER_HIT: int

def fill_buckets(ranking: Ranking, first: int, stop: int, buckets: Array) -> None: ...
def count_gaps(
    ranking: Ranking, band_count: int, cap: int, start: int, stop: int
) -> tuple[Array, Array, Array]: ...
def add_up_gaps(
    rows: list[Array], hit_starts: Array, bands: Array, counted: Array
) -> tuple[Array, Array, Array]: ...
