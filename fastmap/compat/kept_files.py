"""JSON files held in memory, so that their dicts can be built whatever becomes of the file."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from fastmap import memory
from fastmap.errors import InputError
from fastmap.formats.sources import BLOCK, FileText, JsonBytes, open_text
from fastmap.kernels.json_records import python_value
from fastmap.threads import even_ranges, run_tasks

_BYTES_PER_TASK = 1 << 22
_PIECE = 1 << 15  # Bytes. The parser reuses so small a tree, and touches no fresh memory for it.
_TOKEN = re.compile(r"[^ \t\r\n]")
_BOUNDARY = re.compile(rb"\}\s*,\s*\{")


def keep_file(path: Any, threads: int) -> JsonBytes:
    """A file's text, inflated if need be."""
    with open_text(path) as text:
        if isinstance(text, FileText):
            kept: Any = memory.empty(text.expected_size, np.uint8)
            pieces = even_ranges(len(kept), _BYTES_PER_TASK)
            sizes = run_tasks(lambda at: text.fill(kept.data[slice(*at)], at[0]), pieces, threads)
            if sum(sizes) != len(kept):
                raise InputError(f"{text.name}: the file shrank while it was being read")
            return JsonBytes(text.name, kept)
        data = bytearray()
        while block := text.read(len(data), BLOCK):
            data += block
            text.forget(len(data))
        return JsonBytes(text.name, data)


def _json_values(file: JsonBytes) -> Iterator[Any]:
    """The one value of a JSON text, or each of JSON Lines."""
    decoder, position = json.JSONDecoder(), 0
    try:
        text = str(file.data, "utf-8-sig")
        while token := _TOKEN.search(text, position):
            value, position = decoder.raw_decode(text, token.start())
            yield value
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file.name}: invalid JSON: {error}") from None


def _list_in_pieces(data: memoryview) -> list[Any]:
    """The parser's own tree is half the size of the dicts, so it gets a piece at a time.

    A piece ends at a guessed boundary between records. It begins at a true one, so it can parse
    only if the guess is right.
    """
    records, start, size = [], 1, _PIECE
    while boundary := _BOUNDARY.search(data, start + size):
        try:
            records += python_value(b"".join((b"[", data[start : boundary.start() + 1], b"]")))
        except ValueError:
            size *= 2
        else:
            start, size = boundary.end() - 1, _PIECE
    records += python_value(b"".join((b"[", data[start:])))
    return records


def parsed(file: JsonBytes) -> Any:
    """What the json module would give. JSON Lines give a list."""
    data = memoryview(file.data)
    with suppress(ValueError):  # NaN, for one, is left to the json module.
        return _list_in_pieces(data) if data[:1] == b"[" else python_value(data)
    values = list(_json_values(file))
    return values[0] if len(values) == 1 else values
