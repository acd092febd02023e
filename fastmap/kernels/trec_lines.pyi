from fastmap.tables import Array

Texts = tuple[Array, Array]

def split_lines(
    block: bytearray, size: int, fields: int
) -> int | tuple[int, Texts, Array, Texts, Array, Array, Array]: ...
