"""JSON files held in memory, so that their dicts can be built whatever becomes of the file."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastmap.errors import InputError
from fastmap.formats.sources import BLOCK, FileText, JsonBytes, open_text
from fastmap.threads import even_ranges, run_tasks

_BYTES_PER_TASK = 1 << 23
_SPACE = re.compile(r"[ \t\r\n]*")


def keep_file(path: Any, threads: int) -> JsonBytes:
    """A file's text, inflated if need be."""
    with open_text(path) as text:
        if isinstance(text, FileText):
            # NumPy asks for huge pages, which are several times quicker to fill.
            kept = np.empty(text.expected_size, np.uint8).data
            pieces = even_ranges(len(kept), _BYTES_PER_TASK)
            sizes = run_tasks(lambda at: text.fill(kept[slice(*at)], at[0]), pieces, threads)
            if sum(sizes) != len(kept):
                raise InputError(f"{text.name}: the file shrank while it was being read")
            return JsonBytes(text.name, kept.obj)  # type: ignore[arg-type]
        data = bytearray()
        while block := text.read(len(data), BLOCK):
            data += block
            text.forget(len(data))
        return JsonBytes(text.name, data)


def decoded(name: str, data: Any) -> str:
    try:
        return str(data, "utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: JSON must be saved as UTF-8: {error}") from None


def json_values(name: str, text: str) -> Iterator[Any]:
    """The one value of a JSON text, or each of JSON Lines."""
    decoder, position = json.JSONDecoder(), 0
    try:
        while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
            value, position = decoder.raw_decode(text, position)
            yield value
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: invalid JSON: {error}") from None


def parsed(file: JsonBytes) -> Any:
    values = list(json_values(file.name, decoded(file.name, file.data)))
    return values[0] if len(values) == 1 else values
