"""Reads TREC qrels and run files, plain or gzip, a block at a time.

A qrels line is `query iteration document judgment`, and a run line is
`query Q0 document rank score tag`. Only queries, documents and values are kept, so memory follows
the ids rather than the file.
"""

import re
import threading
from bisect import bisect_right
from collections.abc import Generator
from itertools import count
from typing import Any

import numpy as np

from fastmap.errors import InputError, shown
from fastmap.formats.sources import Text, open_text
from fastmap.kernels.listings import Listing, Texts
from fastmap.kernels.trec_lines import split_lines
from fastmap.tables import MOST_RECORDS, Array
from fastmap.threads import run_tasks

FIELDS = {
    "qrels": ("query", "iteration", "document", "judgment"),
    "run": ("query", "Q0", "document", "rank", "score", "tag"),
}
BLOCK_BYTES = 1 << 20  # Also the longest line.
SPARE = 8  # Kernels read text a word at a time.
_HEADING = "If this line is a heading, start it with #"


def _as_text(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


def read(path: Any, kind: str, threads: int) -> Listing:
    """Read a file of the kind "qrels" or "run"."""
    with open_text(path) as text:
        size = text.expected_size
        builder, blocks = _Builder(text.name, kind, size), _blocks(text)
        tickets, reading, joining = count(), threading.Lock(), threading.Lock()
        waiting: dict[int, Any] = {}

        # Threads take turns to read and to join, and split lines meanwhile.
        def work(_: int) -> None:
            try:
                while True:
                    with reading:
                        ticket, block = next(tickets), next(blocks, None)
                    if block is None:
                        return
                    parts = split_lines(*block, len(FIELDS[kind]))
                    with joining:
                        waiting[ticket] = block, parts
                        while builder.blocks in waiting:
                            builder.add(*waiting.pop(builder.blocks))
            finally:
                with reading:
                    blocks.close()

        run_tasks(work, range(1 if 0 < size < BLOCK_BYTES else threads), threads)
    return builder.finish()


def _blocks(text: Text) -> Generator[tuple[bytearray, int], None, None]:
    """Buffers that start with whole lines, and the length of those."""
    rest, position = bytearray(), 0
    wanted = min(text.expected_size + 1, BLOCK_BYTES)  # Clearing a whole block takes a while.
    while True:
        buffer = bytearray(len(rest) + wanted + 1 + SPARE)
        buffer[: len(rest)] = rest
        got = text.fill(memoryview(buffer)[len(rest) : len(rest) + wanted], position)
        size = len(rest) + got
        position += got
        text.forget(position)
        if got < wanted:
            buffer[size] = ord("\n")
            yield buffer, size + 1
            return
        # A final \r may be half of \r\n, so it waits for the next block.
        cut = buffer.rfind(b"\n", 0, size) + 1
        cut = max(cut, buffer.rfind(b"\r", cut, size - 1) + 1)
        rest, wanted = buffer[cut:size], BLOCK_BYTES
        if cut:
            yield buffer, cut
        if len(rest) > BLOCK_BYTES:
            raise InputError(
                f"{text.name}: the line at byte {position - len(rest)} is longer than the limit "
                f"of {BLOCK_BYTES:,} bytes"
            )


class _Column:
    """An array that grows. Room that is reserved but never written takes no memory."""

    def __init__(self, first: Array, overlap: int = 0) -> None:
        """Each piece ends in `overlap` values that the next one replaces."""
        self.array, self.length, self.overlap = first, len(first), overlap

    def extend(self, values: Array, growth: float = 2, offset: int = 0) -> None:
        start = self.length - self.overlap
        self.length = start + len(values)
        if self.length > len(self.array):
            larger = np.empty(int(self.length * growth), self.array.dtype)
            larger[:start] = self.array[:start]
            self.array = larger
        if offset:
            np.add(values, offset, out=self.array[start : self.length])
        else:
            self.array[start : self.length] = values

    def filled(self) -> Array:
        return self.array[: self.length]


class _TextColumn:
    def __init__(self, first: tuple[Array, Array]) -> None:
        text, ends = first
        self.text, self.ends = _Column(text, SPARE), _Column(ends, 1)

    def extend(self, piece: tuple[Array, Array], growth: float) -> None:
        text, ends = piece
        self.ends.extend(ends, growth, self.text.length - SPARE)
        self.text.extend(text, growth)

    def filled(self) -> Texts:
        return Texts(self.text.filled(), self.ends.filled())


class _Builder:
    """Joins the blocks of one file, in order. The columns start as the first block's arrays."""

    def __init__(self, source: str, kind: str, size: int) -> None:
        self.source, self.kind, self.size = source, kind, size
        self.blocks = self.lines = self.bytes = 0
        self.last_block = bytearray(), 0

    def add(self, block: tuple[bytearray, int], parts: Any) -> None:
        if isinstance(parts, int):
            problem = _what_is_wrong(block[0].splitlines()[parts], self.kind)
            raise InputError(f"{self.source}: line {self.lines + parts + 1}: {problem}")
        lines, documents, values, queries, bounds, known_rows, known_lines = parts
        if self.lines + lines > MOST_RECORDS:
            raise InputError(f"{self.source}: more lines than the limit of {MOST_RECORDS:,}")
        self.bytes += block[1]
        if not self.blocks:
            self.queries, self.bounds = _TextColumn(queries), _Column(bounds, 1)
            self.documents, self.values = _TextColumn(documents), _Column(values)
            self.known_rows, self.known_lines = _Column(known_rows), _Column(known_lines)
        else:
            growth = max(2, 1.1 * self.size / self.bytes)  # The rest is likely to be like this.
            rows = self.values.length
            self.known_rows.extend(known_rows, 2, rows)
            self.known_lines.extend(known_lines, 2, self.lines)
            self.queries.extend(queries, growth)
            self.bounds.extend(bounds, growth, rows)
            self.documents.extend(documents, growth)
            self.values.extend(values, growth)
        if len(values):
            self.last_block = block
        self.lines += lines
        self.blocks += 1

    def finish(self) -> Listing:
        rows, lines = self.known_rows.filled(), self.known_lines.filled()

        def locate(row: int) -> str:
            known = bisect_right(rows, row) - 1
            return f"line {lines[known] + row - rows[known] + 1}"

        return Listing(
            self.source,
            self.queries.filled(),
            self.bounds.filled(),
            self.documents.filled(),
            self.values.filled(),
            locate,
            _last_tag(*self.last_block) if self.kind == "run" else None,
        )


def _fields(line: bytes | bytearray) -> list[bytes]:
    return bytes(line).removeprefix(b"\xef\xbb\xbf").split()


def _last_tag(buffer: bytearray, size: int) -> str | None:
    while size > 0:
        start = buffer.rfind(b"\n", 0, size) + 1
        for line in reversed(buffer[start:size].splitlines()):
            if (fields := _fields(line)) and not fields[0].startswith(b"#"):
                return _as_text(fields[5])
        size = start - 1
    return None


def _what_is_wrong(line: bytearray, kind: str) -> str:
    """Explain a line that the kernel refused."""
    fields, names = _fields(line), FIELDS[kind]
    found = shown(_as_text(b" ".join(fields)))
    if re.search(rb"[\x00-\x08\x0e-\x1f]", line):
        return f"{found} has a control character. Is the file UTF-16, or not text? Save it as UTF-8"
    if len(fields) == len(names):
        position = 3 if kind == "qrels" else 4
        text = fields[position]
        problem = f"the {names[position]} {shown(_as_text(text))} is not a number"
        if re.fullmatch(rb"[-+]?\d+,\d+", text):
            return f"{problem}. Use a decimal point"
        if text.startswith((b'"', b"'")):
            return f"{problem}. Save the file without quotes"
        return f"{problem}. {_HEADING}" if re.fullmatch(rb"(?i)(?!nan$)[a-z_]+", text) else problem
    problem = (
        f"{found} has {len(fields)} field{'s' * (len(fields) != 1)}, "
        f"but a {kind} line has {len(names)}: {' '.join(names)}"
    )
    if len(fields) == len(FIELDS["run" if kind == "qrels" else "qrels"]):
        return f"{problem}. Are the arguments swapped? The qrels come first, then the run"
    if re.search(rb"[,;|].*[,;|]", line):
        return f"{problem}. Separate fields with spaces or tabs"
    if len(fields) > len(names):
        problem += ". Ids and numbers cannot hold spaces"
        if kind == "run":
            problem += ", and with remarks, the rank and the score must be numbers and the tag not"
    return f"{problem}. {_HEADING}"
