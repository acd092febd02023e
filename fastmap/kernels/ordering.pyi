from fastmap.engine.ordering import Ranking
from fastmap.tables import Array

def order_images(
    starts: Array,
    category_count: int,
    cell_cap: int,
    image_cap: int,
    row_categories: Array,
    row_scores: Array,
    row_bands: Array,
    rows: Array,
    categories: Array,
    scores: Array,
    bands: Array,
    ranks: Array,
) -> None: ...
def follow_hits(ranking: Ranking, order: Array, scores: Array, start: int, stop: int) -> None: ...
