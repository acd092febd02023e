"""Finds the lists in COCO JSON text, and reads each into columns."""

import codecs
import json
from functools import partial
from typing import Any

from fastmap.errors import InputError, shown
from fastmap.formats import coco_tables
from fastmap.formats.coco_fields import Schema, record_error
from fastmap.formats.json_lists import ListReader, Scanner, broken
from fastmap.formats.sources import Text
from fastmap.kernels.chunks import Table

MOST_TOP_LEVEL_KEYS = 10_000
SKIPPED = Schema("", ())

Lists = dict[str, dict[str, Any]]  # Columns, by the key of their list and then by their own.


class Document:
    def __init__(self, text: Text, threads: int) -> None:
        self._text, self._threads = text, threads
        self._scanner = Scanner(text)
        head = text.read(0, 4)
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in head[:2]:
            raise InputError(f"{text.name}: JSON must be saved as UTF-8, not UTF-16 or UTF-32")
        self._opening, self._start = self._scanner.token(3 * head.startswith(codecs.BOM_UTF8))
        self.keys: list[str] = []  # Of the top-level object, as far as it has been read.
        self.spans: dict[str, slice] = {}  # The bytes of each of its lists.
        self.nodes = 0  # The keys and values in what `records` has read.

    def lists(self, schemas: dict[str, Schema]) -> Lists | None:
        """The named lists of a top-level object, or None if the text is just records."""
        if self._opening == b"[":
            return None
        if not self._opening:
            if self._text.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson")):
                return None
            raise InputError(f"{self._text.name}: the file is empty; an empty list is written []")
        if self._opening != b"{":
            raise broken(
                self._text, self._start, "expected a list or an object, with nothing before it"
            )
        lists: Lists = {}
        token, position = self._scanner.token(self._start + 1)
        while token != b"}":
            if self.keys:
                position = self._after(b",", position, "a comma or a closing brace")
            key, position = self._key(position)
            if key == "image_id" and not lists:
                return None  # This object is the first of some JSON Lines.
            token, position = self._scanner.token(position)
            if token == b"[":
                start = position
                table, position = self._list(start, schemas.get(key, SKIPPED))
                self.spans[key] = slice(start, position)
                if key in schemas:
                    lists[key] = coco_tables.columns(table, schemas[key])
            else:
                start, position = position, self._scanner.skip_value(position)
                if key in schemas:
                    value = self._text.read(start, min(position - start, 40))
                    said = shown(value.decode(errors="replace").strip())
                    if (key, value.strip()) != ("categories", b"null"):
                        raise InputError(f"{self._text.name}: {key} must be a list, not {said}")
            token, position = self._scanner.token(position)
        self._expect_end(position + 1)
        return lists

    def records(self, schema: Schema) -> dict[str, Any]:
        """The columns of a top-level list, or of JSON Lines."""
        if self._opening == b"[":
            table, end = self._list(self._start, schema)
            self._expect_end(end)
        elif self._opening:
            table, _ = self._rows(self._start, schema, is_list=False)
        else:
            table = Table(schema.fields)
        self.nodes = table.nodes
        return coco_tables.columns(table, schema)

    def _key(self, position: int) -> tuple[str, int]:
        """The key from `position` on, and the position after its colon."""
        start = (
            self._after(b'"', position, "a key in double quotes, and no comma after the last") - 1
        )
        end = self._scanner.skip_value(start)
        self.keys.append(json.loads(self._text.read(start, end - start).decode()))
        if len(self.keys) > MOST_TOP_LEVEL_KEYS:
            raise InputError(
                f"{self._text.name}: the top-level object has more keys than the limit, "
                f"{MOST_TOP_LEVEL_KEYS}; records belong in a list"
            )
        return self.keys[-1], self._after(b":", end, "a colon")

    def _after(self, expected: bytes, position: int, name: str) -> int:
        token, position = self._scanner.token(position)
        if token != expected:
            raise broken(self._text, position, f"expected {name}")
        return position + 1

    def _expect_end(self, position: int) -> None:
        self._after(b"", position, "nothing more")

    def _list(self, bracket: int, schema: Schema) -> tuple[Table, int]:
        token, position = self._scanner.token(bracket + 1)
        if token == b"]":
            return Table(schema.fields), position + 1
        return self._rows(position, schema, is_list=True)

    def _rows(self, start: int, schema: Schema, is_list: bool) -> tuple[Table, int]:
        fault = partial(record_error, self._text.name, schema)
        is_bulk = schema.noun in ("annotation", "result")
        reader = ListReader(self._scanner, schema.fields, fault, is_list, is_bulk)
        return reader.table, reader.read(start, self._threads)
