"""Text to read by position, whether it is in a file, in memory, or comes down a stream."""

import os
import stat
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

from fastmap.errors import InputError, printable

MOST_STREAM_BYTES = 16 << 30
GZIP_SIGNATURE = b"\x1f\x8b"
BLOCK = 1 << 19


@dataclass(frozen=True)
class JsonBytes:
    """A JSON file's bytes, plain or gzip, and the name that messages give it."""

    name: str
    data: bytes | bytearray | memoryview


class Text:
    """Bytes in memory. Any number of threads may read a text at once."""

    def __init__(self, name: str, data: Any) -> None:
        self.name = name
        self._data = memoryview(data).cast("B")
        self.expected_size = len(self._data)

    def fill(self, window: memoryview, position: int) -> int:
        """Copy the bytes from `position` on, and count them. Only the text's end gives fewer."""
        piece = self._data[position : position + len(window)]
        window[: len(piece)] = piece
        return len(piece)

    def forget(self, position: int) -> None:
        """Note that the bytes before `position` are no longer needed."""

    def read(self, position: int, size: int) -> bytearray:
        window = bytearray(size)
        return window[: self.fill(memoryview(window), position)]

    def place(self, position: int) -> str:
        starts = range(0, position, BLOCK)
        lines = sum(self.read(start, min(BLOCK, position - start)).count(b"\n") for start in starts)
        return f"line {lines + 1}, byte {position}"


class FileText(Text):
    """A plain file. It is not mapped, since a mapped file that shrinks kills the process."""

    def __init__(self, name: str, descriptor: int) -> None:
        self.name = name
        self._descriptor = descriptor
        self.expected_size = os.fstat(descriptor).st_size

    def fill(self, window: memoryview, position: int) -> int:
        count = 0
        while count < len(window):
            more = os.preadv(self._descriptor, [window[count:]], position + count)
            if not more:
                break
            count += more
        return count


class StreamText(Text):
    """Blocks that come in order and are held only until they are forgotten."""

    def __init__(self, name: str, blocks: Iterator[bytes], expected_size: int) -> None:
        self.name = name
        self.expected_size = expected_size
        self._coming = blocks
        self._held: dict[int, bytes] = {}  # By position.
        self._size = 0
        self._failure: Exception | None = None
        self._lock = threading.Lock()

    def fill(self, window: memoryview, position: int) -> int:
        stop = position + len(window)
        if self._size < stop:
            with self._lock:
                self._fetch(stop)
        for start, block in self._held.copy().items():
            first, last = max(start, position), min(start + len(block), stop)
            if first < last:
                piece = memoryview(block)[first - start : last - start]
                window[first - position : last - position] = piece
        return max(0, min(stop, self._size) - position)

    def _fetch(self, stop: int) -> None:
        try:
            while self._size < stop and not self._failure and (block := next(self._coming, b"")):
                if self._size + len(block) > MOST_STREAM_BYTES:
                    limit = MOST_STREAM_BYTES >> 30
                    raise InputError(f"{self.name}: the text is longer than the limit, {limit} GiB")
                self._held[self._size] = block
                self._size += len(block)
        except Exception as error:  # Kept, so that no other thread takes it for the text's end.
            self._failure = error
        if self._failure:
            raise self._failure
        if self._size > self.expected_size:
            self.expected_size = 2 * self._size

    def forget(self, position: int) -> None:
        for start, block in self._held.copy().items():
            if start + len(block) <= position:
                del self._held[start]

    def place(self, position: int) -> str:
        return f"byte {position}"


def _inflated(name: str, packed: Iterator[bytes]) -> Iterator[bytes]:
    """gzip.GzipFile would do, but its 8 KB steps keep taking the GIL from the parsing threads."""
    member = zlib.decompressobj(wbits=31)
    try:
        for pending in packed:
            while True:
                if member.eof:  # Members may be joined, and padded with zeros.
                    pending = pending.lstrip(b"\0")
                    if not pending:
                        break
                    member = zlib.decompressobj(wbits=31)
                if block := member.decompress(pending, BLOCK):
                    yield block
                pending = member.unused_data if member.eof else member.unconsumed_tail
                if not pending and not block:
                    break
    except zlib.error as error:
        raise InputError(f"{name}: the gzip data is damaged ({error})") from None
    if not member.eof:
        raise InputError(f"{name}: the gzip data stops short; was the file copied in full?")


def _blocks(head: bytes, file: BinaryIO) -> Iterator[bytes]:
    yield head
    yield from iter(lambda: file.read(BLOCK), b"")


def _streamed(name: str, file: BinaryIO, size: int) -> Text:
    head = file.read(2)
    if head == GZIP_SIGNATURE:
        return StreamText(name, _inflated(name, _blocks(head, file)), 5 * size)
    return StreamText(name, _blocks(head, file), size)


def is_text(source: Any) -> bool:
    return isinstance(source, str | os.PathLike | JsonBytes)


@contextmanager
def open_text(source: "str | os.PathLike[Any] | JsonBytes") -> Iterator[Text]:
    if isinstance(source, JsonBytes):
        text = Text(printable(source.name), source.data)
        if text.read(0, 2) == GZIP_SIGNATURE:
            packed = (bytes(text.read(at, BLOCK)) for at in range(0, text.expected_size, BLOCK))
            yield StreamText(text.name, _inflated(text.name, packed), 5 * text.expected_size)
        else:
            yield text
        return
    name = printable(os.fsdecode(source))
    with open(source, "rb") as file:
        status = os.fstat(file.fileno())
        is_regular = stat.S_ISREG(status.st_mode) and hasattr(os, "preadv")
        if is_regular and os.pread(file.fileno(), 2, 0) != GZIP_SIGNATURE:
            yield FileText(name, file.fileno())
        else:
            yield _streamed(name, file, status.st_size)
