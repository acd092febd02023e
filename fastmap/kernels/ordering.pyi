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
def follow_order(
    order: Array,
    start: int,
    stop: int,
    bands: Array,
    first_hits: Array,
    hit_detections: Array,
    ranked_bands: Array,
    hit_order: Array,
    hit_places: Array,
) -> None: ...
