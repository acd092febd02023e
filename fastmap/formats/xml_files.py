"""XML files as sheets whose messages name the line."""

import os
from collections.abc import Sequence
from functools import partial

from fastmap.errors import printable
from fastmap.formats.sheets import Layout, Sheet, rank_in_owner, read_files
from fastmap.kernels.sheets import Batch
from fastmap.kernels.xml_paths import read_xml_files, read_xml_text
from fastmap.threads import run_tasks

_PIECE_BYTES = 1 << 18


def _place(layout: Layout, table: int, path: str, row: int) -> str:
    """Lines are counted only for a message, by reading the file again."""
    sheets = read_files(partial(read_xml_files, with_lines=True), layout, [path], 1)
    return f"{printable(path)}, line {sheets[table].owners[row]}"


def read_small_files(layout: Layout, paths: Sequence[str], threads: int) -> list[Sheet]:
    """The layout's first table must have a row a file, and own the rows of the others."""
    files, *others = read_files(read_xml_files, layout, paths, threads)
    files.place = lambda row: printable(paths[row])
    for table, sheet in enumerate(others, 1):

        def place(row: int, table: int = table, sheet: Sheet = sheet) -> str:
            return _place(layout, table, paths[sheet.owners[row]], rank_in_owner(sheet.owners, row))

        sheet.place = place
    return [files, *others]


def read_large_file(layout: Layout, path: str, root: str, record: str, threads: int) -> list[Sheet]:
    """Read a document whose root holds a long run of `record` elements."""
    batches = None
    if os.path.getsize(path) > 2 * _PIECE_BYTES:
        batches = _read_pieces(layout, path, root, record, threads)
    if batches:
        sheets = layout.sheets(batches, threads)
    else:
        sheets = read_files(read_xml_files, layout, [path], threads)
    for table, sheet in enumerate(sheets):
        sheet.place = partial(_place, layout, table, path)
    return sheets


def _read_pieces(
    layout: Layout, path: str, root: str, record: str, threads: int
) -> list[Batch] | None:
    """Cut the file before what look like records, and give each piece a root of its own.

    A cut is right if the piece before it is a sound document: one inside a comment or a deeper
    element leaves that piece unclosed. If any piece is unsound, there is no result.
    """
    mark = f"<{record} ".encode()
    with open(path, "rb") as file:
        head = file.read(256).removeprefix(b"\xef\xbb\xbf")
        # The declaration names the encoding, so each piece needs it.
        declaration = head[: head.find(b"?>") + 2] if head.startswith(b"<?xml ") else b""
        size, cuts = os.path.getsize(path), [0]
        for start in range(_PIECE_BYTES, size, _PIECE_BYTES):
            file.seek(start)
            if (found := file.read(_PIECE_BYTES // 16).find(mark)) >= 0:
                cuts.append(start + found)

    def read(span: tuple[int, int]) -> Batch | None:
        start, stop = span
        with open(path, "rb") as file:
            file.seek(start)
            piece = file.read(stop - start)
        before = declaration + f"<{root}>".encode() if start else b""
        after = f"</{root}>".encode() if stop < size else b""
        batch = layout.batch()
        return batch if read_xml_text(batch, b"".join([before, piece, after])) else None

    batches = run_tasks(read, list(zip(cuts, [*cuts[1:], size], strict=True)), threads, "reading")
    return [batch for batch in batches if batch] if all(batches) else None
