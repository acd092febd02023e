from fastmap.tables import Array

def all_finite(values: Array) -> bool: ...
def count_edges(values: Array, edges: Array, counts: Array) -> None: ...
def count_groups(
    groups: Array, visit: Array | None, start: int, stop: int, counts: Array
) -> None: ...
def scatter_groups(
    groups: Array,
    visit: Array | None,
    start: int,
    stop: int,
    places: Array,
    rows: Array,
) -> None: ...
def in_cells(
    images: Array,
    categories: Array,
    cell_starts: Array,
    cell_categories: Array,
    category_count: int,
    found: Array,
) -> None: ...
