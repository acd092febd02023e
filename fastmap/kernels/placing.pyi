from fastmap.tables import Array

def place_groups(
    source: Array, starts: Array, places: Array, row_bytes: int, target: Array
) -> None: ...
