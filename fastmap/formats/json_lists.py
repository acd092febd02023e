"""Reads a long JSON list, or JSON Lines, in windows on all threads.

Each task takes a range of bytes, guesses where the first record in it starts, and reads the records
that start in the range into a chunk. Chunks join the table in order, and only if the records before
them ended exactly where the guess began. Whatever no chunk covers is read again from a known
boundary, and so is every fault. A wrong guess therefore costs time, never correctness.
"""

import json
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fastmap.errors import InputError, shown
from fastmap.formats.coco_fields import UnparsedRecord
from fastmap.formats.sources import Text
from fastmap.kernels.chunks import Chunk, Table
from fastmap.kernels.json_records import PADDING, Stop, read_window
from fastmap.threads import run_tasks

WINDOW = 1 << 19  # A task's range.
SMALL_WINDOW = 1 << 17  # For short texts, to share them evenly and to touch less fresh memory.
OVERLAP = 1 << 14  # Read past a range, for the record that straddles its end.
FIRST_WINDOW = 1 << 15  # Lists that end within this start no thread.
WORTH_THREADS = 1 << 20  # Bytes.
LONGEST_RECORD = 64 << 20
MOST_WAITING = 4  # Chunks a thread may be ahead of the table.
USES_PATTERNS = True  # Tests compare the shortcut in kernels/json_patterns.pxi with the plain way.


class Scanned(NamedTuple):
    outcome: int
    start: int
    stop: int
    detail: Any


class _ListEnded(Exception):
    """Stops the tasks whose ranges lie past the list."""


def broken(text: Text, position: int, problem: str) -> InputError:
    following = text.read(position, 30).decode(errors="replace")
    where = f", at {shown(following)}" if following else "; was the file written in full?"
    return InputError(f"{text.name}: invalid JSON at {text.place(position)}: {problem}{where}")


class Scanner:
    """Reads windows of one text, reusing their memory, since fresh pages cost more than copying."""

    def __init__(self, text: Text) -> None:
        self.text = text
        self.span = min(WINDOW, max(SMALL_WINDOW, text.expected_size // 16))
        self._spare_windows: list[memoryview] = []

    def scan(
        self, chunk: Chunk, start: int, stop: int, size: int, is_list: bool, guess: bool
    ) -> Scanned:
        try:
            window = self._spare_windows.pop()
        except IndexError:
            window = memoryview(b"")
        if len(window) < size + PADDING:
            window = np.empty(max(size, self.span + OVERLAP) + PADDING, np.uint8).data
        length = self.text.fill(window[:size], start)
        outcome, first, last, detail = read_window(
            chunk, window, length, stop - start, length < size, is_list, guess, USES_PATTERNS
        )
        self._spare_windows.append(window)
        if outcome == Stop.FAULTY:
            detail = start + detail[0], detail[1]
        return Scanned(outcome, start + first, start + last, detail)

    def scan_known(self, chunk: Chunk, start: int, stop: int, is_list: bool) -> Scanned:
        """Read at least one record, from a true boundary."""
        size = stop - start + OVERLAP
        while True:
            scanned = self.scan(chunk, start, stop, size, is_list, guess=False)
            if scanned.outcome == Stop.BROKEN:
                raise broken(self.text, scanned.stop, scanned.detail)
            if scanned.outcome != Stop.PAUSED or scanned.stop > start:
                return scanned
            if size >= LONGEST_RECORD:
                raise InputError(
                    f"{self.text.name}: the record at {self.text.place(start)} is longer than the "
                    f"limit, {LONGEST_RECORD >> 20} MiB"
                )
            size = min(4 * size, LONGEST_RECORD)

    def skip_value(self, position: int) -> int:
        """Where the token after the value at `position` starts."""
        return self.scan_known(Chunk(()), position, position + 1, is_list=False).stop

    def token(self, position: int) -> tuple[bytes, int]:
        """The first byte from `position` on that is no white space, and its position."""
        size = 64
        while piece := self.text.read(position, size):
            rest = piece.lstrip(b" \t\r\n")
            position += len(piece) - len(rest)
            if rest:
                return bytes(rest[:1]), position
            if size > LONGEST_RECORD:
                raise broken(self.text, position, "white space is longer than the limit")
            size *= 2
        return b"", position


class ListReader:
    """Reads one list. `fault` makes the error for a row, its record and the faulty field."""

    def __init__(
        self,
        scanner: Scanner,
        fields: Sequence[Any],
        fault: Callable[[int, Any, int], InputError],
        is_list: bool,
        is_bulk: bool,
    ) -> None:
        self.table = Table(fields)
        self._scanner, self._text, self._span = scanner, scanner.text, scanner.span
        self._fields, self._fault, self._is_list = fields, fault, is_list
        self._is_bulk = is_bulk  # Whether the list is likely to take up the rest of the text.
        self._first = self._position = 0  # The first record, and the first not yet in the table.
        self._ended = False
        self._next_range = 0
        self._waiting: dict[int, tuple[Chunk, Scanned]] = {}  # By the start of their range.
        self._spare_chunks: list[Chunk] = []
        self._joining = threading.Lock()
        self._most_waiting = 0

    def read(self, start: int, threads: int) -> int:
        """Read from the record at `start`, and return the position after the list."""
        self._first = self._position = start
        self._most_waiting = MOST_WAITING * threads
        self._read_known(start + FIRST_WINDOW)
        with suppress(_ListEnded):
            while not self._ended:
                self._next_range = self._position
                end = max(self._text.expected_size, self._position + 1)
                ranges = range(self._position, end, self._span)
                helpful = threads if end - self._position >= WORTH_THREADS else 1
                run_tasks(self._read_range, ranges, helpful, f"Reading {self._text.name}")
                self._join_waiting()
                self._read_known(self._next_range)
        return self._position

    def _chunk(self) -> Chunk:
        try:
            return self._spare_chunks.pop()
        except IndexError:
            return Chunk(self._fields)

    def _read_range(self, start: int) -> None:
        chunk = self._chunk()
        guess = start != self._position
        stop, size = start + self._span, self._span + OVERLAP
        scanned = self._scanner.scan(chunk, start, stop, size, self._is_list, guess)
        self._waiting[start] = chunk, scanned
        # Whoever holds the lock joins every chunk that is ready, so there is no need to queue.
        if self._joining.acquire(blocking=len(self._waiting) > self._most_waiting):
            try:
                self._join_waiting()
            finally:
                self._joining.release()
        if self._ended:
            raise _ListEnded

    def _join_waiting(self) -> None:
        while self._next_range in self._waiting:
            chunk, scanned = self._waiting.pop(self._next_range)
            is_good = scanned.outcome in (Stop.PAUSED, Stop.ENDED) and scanned.stop > scanned.start
            if is_good:
                self._read_known(scanned.start)
                if self._position == scanned.start and not self._ended:
                    self._join(chunk, scanned)
            self._spare_chunks.append(chunk)
            if not is_good or self._position < scanned.stop:
                self._read_known(self._next_range + self._span)
            self._next_range += self._span

    def _read_known(self, stop: int) -> None:
        while self._position < stop and not self._ended:
            chunk = self._chunk()
            last = min(stop, self._position + self._span)
            scanned = self._scanner.scan_known(chunk, self._position, last, self._is_list)
            if scanned.outcome == Stop.FAULTY:
                end, field = scanned.detail
                raw = self._text.read(scanned.stop, end - scanned.stop)
                raise self._fault(len(self.table) + len(chunk), _leading_value(raw), field)
            self._join(chunk, scanned)
            self._spare_chunks.append(chunk)

    def _join(self, chunk: Chunk, scanned: Scanned) -> None:
        self._ended = scanned.outcome == Stop.ENDED
        growth, done = 2.0, scanned.stop - self._first
        if self._is_bulk and done >= self._span:  # Guess the final size, so that columns move once.
            growth = 1.25 * min(max(1, (self._text.expected_size - self._first) / done), 4096)
        self.table.append(chunk, 1 if self._ended else growth)
        self._position = scanned.stop
        if self._fields:  # A skipped list may prove to be part of the first of some JSON Lines.
            self._text.forget(self._position)


def _leading_value(raw: bytearray) -> Any:
    """The record that `raw` starts with, for a message."""
    try:
        return json.JSONDecoder().raw_decode(raw.decode())[0]
    except ValueError:  # Unlike yyjson, Python refuses `nan`, `inf` and very long integers.
        return UnparsedRecord(raw[:200].decode(errors="replace"))
