"""Reads many files into tables of cells, on all threads. See kernels/sheets.pyx for the cells."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmap.errors import InputError, printable, shown
from fastmap.formats import spelling
from fastmap.formats.contents import distinct, words_of
from fastmap.kernels.sheets import Batch
from fastmap.tables import Array, Ids, offsets
from fastmap.threads import even_ranges, run_tasks

_FILES_PER_TASK = 256

Place = Callable[[int], str]  # Names a row's file and line.


@dataclass(frozen=True)
class Rows:
    """Each element at a path adds a row to a table. The fields are paths from that element,
    parted by spaces, with @ before an attribute and "." for the element itself."""

    table: str
    words: str = ""
    numbers: str = ""


class Layout:
    """The tables and the tree of steps that a kernel needs to read the given paths."""

    def __init__(self, paths: Mapping[str, Rows]) -> None:
        self.columns: dict[str, dict[str, int]] = {rows.table: {} for rows in paths.values()}
        self.parents = [-1] * len(self.columns)
        self._steps: list[dict[str, Any]] = []
        self._step_numbers: dict[str, int] = {}
        self._step("")
        tables = list(self.columns)
        for path, rows in paths.items():
            table, columns = tables.index(rows.table), self.columns[rows.table]
            above = [other for other in paths if path.startswith(f"{other}/")]
            if above:
                self.parents[table] = tables.index(paths[max(above, key=len)].table)
            self._step(path)["starts"] = table
            for name in f"{rows.words} {rows.numbers}".split():
                self._step(path if name == "." else f"{path}/{name}").update(
                    table=table,
                    column=columns.setdefault(name, len(columns) + 1),
                    is_word=name in rows.words.split(),
                )

    def _step(self, path: str) -> dict[str, Any]:
        if path not in self._step_numbers:
            above, _, name = path.rpartition("/")
            parent = self._step(above) if path else {}
            first = "first_attribute" if name.startswith("@") else "first_child"
            step: dict[str, Any] = dict.fromkeys(
                ["first_child", "first_attribute", "table", "column", "is_word"], 0
            )
            step.update(name=name.lstrip("@"), starts=-1, sibling=parent.get(first, 0))
            step["parent"] = self._step_numbers.get(above, 0)
            parent[first] = self._step_numbers[path] = len(self._steps)
            self._steps.append(step)
        return self._steps[self._step_numbers[path]]

    def batch(self) -> Batch:
        widths = [len(columns) + 1 for columns in self.columns.values()]
        return Batch(list(zip(widths, self.parents, strict=True)), self._steps)

    def sheets(self, batches: Sequence[Batch], threads: int) -> list["Sheet"]:
        """Join the batches' tables."""
        words, first_words = [""], []
        for batch in batches:
            first_words.append(len(words) - 1)
            words += batch.words()
        tables = range(len(self.columns))
        starts = [offsets(np.array([batch.rows(table) for batch in batches])) for table in tables]
        cells = [
            np.empty((len(columns) + 1, rows[-1]))
            for columns, rows in zip(self.columns.values(), starts, strict=True)
        ]

        def copy(span: tuple[int, int]) -> None:
            for part in range(*span):
                for table, parent in enumerate(self.parents):
                    first_owner = starts[parent][part] if parent >= 0 else 0
                    batches[part].copy_columns(
                        table, first_owner, first_words[part], starts[table][part], cells[table]
                    )

        run_tasks(copy, even_ranges(len(batches), 24), threads)
        return [Sheet(*table, words) for table in zip(cells, self.columns.values(), strict=True)]


class Sheet:
    """One table. The reader sets `place`, for messages."""

    def __init__(self, cells: Array, columns: Mapping[str, int], words: list[str]) -> None:
        self._cells, self._columns, self._words = cells, columns, words
        self.owners = cells[0].astype(np.int64)
        self.place: Place = lambda row: f"row {row + 1}"

    def __len__(self) -> int:
        return len(self.owners)

    def error(self, row: Any, problem: str) -> InputError:
        return InputError(f"{self.place(int(row))}: {problem}")

    def refuse(self, bad: Any, problem: str) -> None:
        if bad.any():
            raise self.error(bad.argmax(), problem)

    def raw_words(self, name: str) -> Ids:
        """As `words`, with lone surrogates for bytes that are not UTF-8."""
        cells = self._cells[self._columns[name]]
        codes, words = cells.view(np.int64) & 0xFFFFFFFF, self._words
        if (are_numbers := ~np.isnan(cells)).any():
            values, places = np.unique(cells[are_numbers], return_inverse=True)
            codes[are_numbers] = len(words) + places
            words = words + [f"{value:.17g}" for value in values]
        return distinct(codes, words)

    def words(self, name: str) -> Ids:
        """A column as text, "" where it is empty."""
        column = self.raw_words(name)
        try:
            "".join(words_of(column)).encode()
        except UnicodeEncodeError as error:
            letter = error.object[error.start]
            code = [letter in word for word in words_of(column)].index(True)
            raise self.error(
                np.argmax(column.codes == code), "the text is not UTF-8; save the file as UTF-8"
            ) from None
        return column

    def numbers(self, *names: str) -> Array:
        """Columns as a (columns, rows) array, NaN where they are empty."""
        cells = self._cells[[self._columns[name] for name in names]]
        flat = cells.reshape(-1)
        if (gaps := np.isnan(flat)).any():
            codes = flat.view(np.int64) & 0xFFFFFFFF
            odd = np.flatnonzero(gaps & (codes != 0))

            def blame(item: int, problem: str) -> InputError:
                column, row = divmod(odd[item], len(self))
                return self.error(row, f"{_label(names[column])} {problem}".lstrip())

            flat[odd] = spelling.numbers(distinct(codes[odd], self._words), blame)
        return cells

    def required(self, *names: str, rows: Any = True) -> Array:
        """As `numbers`, where `rows` must have them."""
        cells = self.numbers(*names)
        for name, column in zip(names, cells, strict=True):
            self.refuse(np.isnan(column) & rows, f"{_label(name) or 'a number'} is missing")
        return cells

    def flags(self, name: str) -> Array:
        return spelling.flags(
            self.words(name), lambda row, problem: self.error(row, f"{_label(name)} {problem}")
        )

    def names(self, name: str) -> Ids:
        """As `words`, where every row must have one."""
        column = self.words(name)
        if "" in (values := words_of(column)):
            self.refuse(column.codes == values.index(""), f"{shown(_label(name))} is missing")
        return column


def _label(path: str) -> str:
    return path.rpartition("/")[2].strip("@.")


def read_files(
    kernel: Callable[[Batch, bytes], tuple[str, int, str] | None],
    layout: Layout,
    paths: Sequence[str],
    threads: int,
) -> list[Sheet]:
    def read(span: tuple[int, int]) -> Batch:
        batch = layout.batch()
        joined = os.fsencode("\0".join([*paths[slice(*span)], ""]))
        if failure := kernel(batch, joined):
            path, line, problem = failure
            raise InputError(f"{printable(path)}{f', line {line}' if line else ''}: {problem}")
        return batch

    # A few files may be large ones, such as one for each class.
    size = min(_FILES_PER_TASK, len(paths) // 16 + 4)
    return layout.sheets(
        run_tasks(read, even_ranges(len(paths), size), threads, "reading"), threads
    )


def rank_in_owner(owners: Array, row: int) -> int:
    """How many earlier rows have the same owner."""
    return row - int(np.searchsorted(owners, owners[row]))
