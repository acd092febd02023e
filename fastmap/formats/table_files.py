"""Reads the wanted columns of a CSV or Parquet file, whatever the header calls them.

pyarrow reads a regular CSV file. One that it refuses goes row by row through the csv module, which
takes decimal commas and stray rows, and knows the line of a fault.
"""

import csv
import gzip
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fastmap.errors import InputError, printable, shown
from fastmap.formats import spelling
from fastmap.formats.contents import distinct, optional_module, words_of
from fastmap.formats.folders import not_utf8
from fastmap.tables import Array, Ids

_MOST_TITLE_LINES = 50


def plain_header(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


class Columns:
    """`aliases` lists each role's headers from best to worst. The header is the first row that
    has every role in `needed`. Roles in `numeric` are numbers and the others are text."""

    def __init__(
        self,
        path: Path,
        aliases: Mapping[str, Sequence[str]],
        needed: Sequence[str],
        numeric: frozenset[str],
    ) -> None:
        self.path, self._aliases, self._needed, self._numeric = path, aliases, needed, numeric
        self._is_parquet = path.suffix.lower() in (".parquet", ".pq")
        self._cells: dict[str, Any] = {}
        self._delimiter, self._header_line = ",", 0
        if self._is_parquet:
            self.header = self._arrow(lambda parquet: parquet.read_schema(path).names)
        else:
            self.header = self._find_header()
        self.positions = self._roles(self.header)
        for role in needed:
            if role not in self.positions:
                raise InputError(
                    f"{printable(str(path))}: the header {shown(self.header)} has no {role} "
                    f"column; name one {' or '.join(aliases[role][:4])}"
                )

    def _roles(self, header: Sequence[str]) -> dict[str, int]:
        plain = list(map(plain_header, header))
        return {
            role: plain.index(found[0])
            for role, names in self._aliases.items()
            if (found := [name for name in names if name in plain])
        }

    def _arrow(self, read: Callable[[Any], Any]) -> Any:
        parquet, arrow = optional_module("pyarrow.parquet"), optional_module("pyarrow")
        try:
            return read(parquet)
        except (arrow.ArrowInvalid, arrow.ArrowNotImplementedError) as error:
            raise InputError(printable(f"{self.path}: {error}")) from None

    def _rows(self, delimiter: str) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with its line."""
        opener: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        with opener(self.path, "rt", encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
            try:
                yield from ((reader.line_num, row) for row in reader if "".join(row).strip())
            except UnicodeDecodeError as error:
                raise not_utf8(self.path, error, reader.line_num + 1) from None
            except (csv.Error, EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise InputError(
                    printable(f"{self.path}, line {reader.line_num}: {error}")
                ) from None

    def _find_header(self) -> list[str]:
        best: tuple[int, int, list[str]] = (-1, -1, [])
        for delimiter in ",;\t| ":
            for line, row in islice(self._rows(delimiter), _MOST_TITLE_LINES):
                roles = self._roles(row)
                if all(role in roles for role in self._needed):
                    self._delimiter, self._header_line = delimiter, line
                    return row
                best = max(best, (len(roles), len(row), row), key=lambda found: found[:2])
        return best[2]

    def load(self, roles: Sequence[str], threads: int) -> None:
        plain = list(map(plain_header, self.header))
        for role in roles:
            if plain.count(plain[self.positions[role]]) > 1:
                raise InputError(
                    printable(f"{self.path}: two columns are called {self.title(role)}")
                )
        arrow = optional_module("pyarrow")
        if self._is_parquet:
            self._arrow(lambda parquet: self._load_parquet(parquet, roles, threads))
            return
        try:
            self._load_regular(roles, threads)
        except (arrow.ArrowInvalid, OSError):  # Damaged gzip data is an OSError there.
            self._load_row_by_row(roles)

    def _load_parquet(self, parquet: Any, roles: Sequence[str], threads: int) -> None:
        with parquet.ParquetFile(self.path) as file:
            table = file.read(list(map(self.title, roles)), use_threads=threads > 1)
        spelled: dict[str, Ids] = {}
        for role in roles:
            column = table[self.title(role)]
            if "list<" in str(column.type):
                self._cells[role] = column.combine_chunks()
            elif role in self._numeric and "string" not in str(column.type):
                self._cells[role] = _floats(column.cast("float64"))
            else:
                (spelled if role in self._numeric else self._cells)[role] = _words(column)
        self._spell_numbers(spelled)

    def _load_regular(self, roles: Sequence[str], threads: int) -> None:
        arrow, reader = optional_module("pyarrow"), optional_module("pyarrow.csv")
        text = arrow.dictionary(arrow.int32(), arrow.string())
        types = {role: arrow.float64() if role in self._numeric else text for role in roles}
        names = {self.positions[role]: role for role in roles}
        table = reader.read_csv(
            self.path,
            reader.ReadOptions(
                use_threads=threads > 1,
                block_size=1 << 19,
                skip_rows=self._header_line,
                column_names=[names.get(place, str(place)) for place in range(len(self.header))],
            ),
            reader.ParseOptions(delimiter=self._delimiter),
            reader.ConvertOptions(column_types=types, include_columns=roles, null_values=[""]),
        )
        for role in roles:
            self._cells[role] = (_floats if role in self._numeric else _words)(table[role])
        texts = [words_of(self._cells[role]) for role in roles if role not in self._numeric]
        if "" in texts[0] or any('\0"' in "\0".join(["", *words]) for words in texts):
            self._load_row_by_row(roles)  # Rows of bare separators, or spaces before quotes.

    def _data_rows(self) -> Iterator[tuple[int, list[str]]]:
        for line, row in self._rows(self._delimiter):
            if line > self._header_line and row != self.header:
                yield line, row

    def _load_row_by_row(self, roles: Sequence[str]) -> None:
        rows, width = [], len(self.header)
        last_used = max(self.positions[role] for role in roles)
        for line, row in self._data_rows():
            if len(row) <= last_used or "".join(row[width:]).strip():
                raise InputError(
                    f"{printable(str(self.path))}, line {line}: {shown(row)} has {len(row)} "
                    f"fields, but the header has {width}"
                )
            rows.append(row)
        spelled: dict[str, Ids] = {}
        for role in roles:
            place = self.positions[role]
            words = distinct(np.arange(len(rows)), [row[place].strip() for row in rows])
            (spelled if role in self._numeric else self._cells)[role] = words
        self._spell_numbers(spelled)

    def _spell_numbers(self, spelled: Mapping[str, Ids]) -> None:
        """All columns go together, since one may show what the commas of another mean."""
        if not spelled:
            return
        roles, codes, words = list(spelled), [], list[str]()
        for column in spelled.values():
            codes.append(column.codes + len(words))
            words += words_of(column)

        def blame(item: int, problem: str) -> InputError:
            column, row = divmod(item, len(codes[0]))
            return self.blame(roles[column])(row, problem)

        numbers = spelling.numbers(Ids(np.concatenate(codes), words), blame)
        self._cells.update(zip(roles, numbers.reshape(len(roles), -1), strict=True))

    def title(self, role: str) -> str:
        return self.header[self.positions[role]]

    def place(self, row: int) -> str:
        if self._is_parquet:
            return f"row {row + 1}"
        return f"line {next(islice(self._data_rows(), int(row), None), (row, []))[0]}"

    def blame(self, role: str) -> spelling.Blame:
        return lambda row, problem: InputError(
            printable(f"{self.path}, {self.place(row)}: {self.title(role)} {problem}")
        )

    def refuse(self, role: str, bad: Array, problem: str = "is missing") -> None:
        if bad.any():
            raise self.blame(role)(int(bad.argmax()), problem)

    def __getitem__(self, role: str) -> Any:
        """Floats with NaN where a cell is empty, or Ids with "" there."""
        return self._cells[role]

    def lists(self, role: str) -> tuple[Array, Array]:
        """All numbers of a column of lists, and how many each row has."""
        cells = self._cells[role]
        if isinstance(cells, Ids):
            return spelling.number_lists(cells, self.blame(role))
        counts = np.nan_to_num(_floats(cells.value_lengths().cast("float64")))
        return self._arrow(lambda _: _floats(cells.flatten().cast("float64"))), counts


def _values(column: Any, dtype: Any, null: Any) -> Array:
    """Straight from Arrow's buffers, because `to_numpy` imports pandas."""
    parts = [np.empty(0, dtype)]
    for chunk in filter(len, getattr(column, "chunks", [column])):
        validity, data = chunk.buffers()
        span = slice(chunk.offset, chunk.offset + len(chunk))
        values = np.frombuffer(data, dtype, span.stop)[span]
        if chunk.null_count:
            valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[span]
            values = np.where(valid, values, null)
        parts.append(values)
    return np.concatenate(parts)


def _floats(column: Any) -> Array:
    return _values(column, np.float64, np.nan)


def _words(column: Any) -> Ids:
    if not hasattr(column.type, "index_type"):
        column = column.dictionary_encode()
    column = column.unify_dictionaries().combine_chunks()
    words = ["" if value is None else str(value).strip() for value in column.dictionary.to_pylist()]
    index_type = np.dtype(str(column.type.index_type))
    return distinct(_values(column.indices, index_type, np.int64(len(words))), [*words, ""])
