"""Reads TREC qrels and run files, plain or gzip, a block at a time.

A qrels line is `query iteration document judgment`, and a run line is
`query Q0 document rank score tag`. Only queries, documents and values are kept, so memory follows
the ids rather than the file.
"""

import re
import threading
from bisect import bisect_right
from collections.abc import Callable, Generator
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple, SupportsInt

import numpy as np

from fastmap.errors import InputError, shown
from fastmap.formats.sources import Text, open_text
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


class Texts(NamedTuple):
    """A column of ids. Id i is text[ends[i]:ends[i + 1]]."""

    text: Array  # uint8, with SPARE bytes after the last id.
    ends: Array  # int64

    def at(self, row: int) -> str:
        return _as_text(self.text[self.ends[row] : self.ends[row + 1]].tobytes())


@dataclass(frozen=True)
class Listing:
    """Judgments or a run: (query, document, value) rows in input order.

    A stretch is consecutive rows of one query. A query may have any number of them.
    """

    source: str  # The file's path, or the argument's name, for messages.
    queries: Texts  # One for each stretch.
    bounds: Array  # int32 (stretches + 1,): stretch s is rows bounds[s] to bounds[s + 1].
    documents: Texts
    values: Array  # float64: judgments or scores.
    locate: Callable[[int], str]  # Names a row in messages, such as "line 7".
    tag: str | None = None  # A run file's name for itself.

    def error(self, row: SupportsInt, problem: str) -> InputError:
        return InputError(f"{self.source}: {self.locate(int(row))}: {problem}")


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
    while True:
        buffer = bytearray(len(rest) + BLOCK_BYTES + 1 + SPARE)
        buffer[: len(rest)] = rest
        got = text.fill(memoryview(buffer)[len(rest) : len(rest) + BLOCK_BYTES], position)
        size = len(rest) + got
        position += got
        text.forget(position)
        if not got:
            buffer[size] = ord("\n")
            yield buffer, size + 1
            return
        # A final \r may be half of \r\n, so it waits for the next block.
        cut = buffer.rfind(b"\n", 0, size) + 1
        cut = max(cut, buffer.rfind(b"\r", cut, size - 1) + 1)
        rest = buffer[cut:size]
        if cut:
            yield buffer, cut
        if len(rest) > BLOCK_BYTES:
            raise InputError(
                f"{text.name}: the line at byte {position - len(rest)} is longer than the limit "
                f"of {BLOCK_BYTES:,} bytes"
            )


class _Column:
    """An array that grows. Room that is reserved but never written takes no memory."""

    def __init__(self, dtype: type) -> None:
        self.array: Array = np.empty(0, dtype)
        self.length = 0

    def extend(self, values: Any, growth: float = 2, offset: int = 0) -> None:
        start, self.length = self.length, self.length + len(values)
        if self.length > len(self.array):
            larger = np.empty(int(self.length * growth) + SPARE, self.array.dtype)
            larger[:start] = self.array[:start]
            self.array = larger
        if offset:
            np.add(values, offset, out=self.array[start : self.length])
        else:
            self.array[start : self.length] = values

    def filled(self) -> Array:
        return self.array[: self.length]


class _TextColumn:
    def __init__(self) -> None:
        self.text, self.ends = _Column(np.uint8), _Column(np.int64)
        self.ends.extend([0])

    def extend(self, text: Array, ends: Array, growth: float) -> None:
        self.ends.extend(ends[1:], growth, self.text.length)
        self.text.extend(text, growth)

    def filled(self) -> Texts:
        self.text.extend([0] * SPARE)
        return Texts(self.text.filled(), self.ends.filled())


class _Builder:
    """Joins the blocks of one file, in order."""

    def __init__(self, source: str, kind: str, size: int) -> None:
        self.source, self.kind, self.size = source, kind, size
        self.blocks = self.lines = self.bytes = 0
        self.queries, self.bounds = _TextColumn(), _Column(np.int32)
        self.documents, self.values = _TextColumn(), _Column(np.float64)
        # From each of these rows on, lines and rows advance together.
        self.known_rows, self.known_lines = _Column(np.int32), _Column(np.int32)
        self.last_block = bytearray(), 0

    def add(self, block: tuple[bytearray, int], parts: Any) -> None:
        if isinstance(parts, int):
            problem = _what_is_wrong(block[0].splitlines()[parts], self.kind)
            raise InputError(f"{self.source}: line {self.lines + parts + 1}: {problem}")
        (
            lines,
            (text, ends),
            values,
            (query_text, query_ends),
            changes,
            (rows_after, lines_after),
        ) = parts
        if self.lines + lines > MOST_RECORDS:
            raise InputError(f"{self.source}: more lines than the limit of {MOST_RECORDS:,}")
        self.bytes += block[1]
        growth = max(2, 1.1 * self.size / self.bytes)  # The rest is likely to be like this part.
        rows = self.values.length
        self.known_rows.extend(np.append([0], rows_after), 2, rows)
        self.known_lines.extend(np.append([0], lines_after), 2, self.lines + 1)
        self.queries.extend(query_text, query_ends, growth)
        self.bounds.extend(changes, growth, rows)
        self.documents.extend(text, ends, growth)
        self.values.extend(values, growth)
        if len(values):
            self.last_block = block
        self.lines += lines
        self.blocks += 1

    def finish(self) -> Listing:
        self.bounds.extend([self.values.length])
        rows, lines = self.known_rows.filled(), self.known_lines.filled()

        def locate(row: int) -> str:
            known = bisect_right(rows, row) - 1
            return f"line {lines[known] + row - rows[known]}"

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
    for line in reversed(buffer[:size].splitlines()):
        if (fields := _fields(line)) and not fields[0].startswith(b"#"):
            return _as_text(fields[5])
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
