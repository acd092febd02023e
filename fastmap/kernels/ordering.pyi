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
def index_hits(detections: Array, categories: Array, marks: Array, counts: Array) -> None: ...
def follow_order(ranking: Ranking, first: int, stop: int, marks: Array) -> None: ...
