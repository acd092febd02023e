"""Text files whose lines are a name and some numbers: plain text, YOLO and the VOC devkit."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fastmap.errors import printable, shown
from fastmap.formats.contents import distinct, words_of
from fastmap.formats.sheets import Layout, Rows, read_files
from fastmap.kernels.text_lines import read_lines
from fastmap.tables import Array, Ids, Records

# The kernel fills these tables by their positions.
_LAYOUT = Layout(
    {
        "file": Rows("files"),
        "file/line": Rows("lines", numbers="line name count word"),
        "file/line/number": Rows("numbers", numbers="."),
    }
)


class Lines:
    def __init__(self, paths: Sequence[str], threads: int, may_be_missing: bool = False) -> None:
        kernel = partial(read_lines, may_be_missing=may_be_missing)
        _, self.sheet, numbers = read_files(kernel, _LAYOUT, paths, threads)
        self.files = files = self.sheet.owners
        line_numbers, counts = self.sheet.numbers("line", "count")
        self.place = lambda row: f"{printable(paths[files[row]])}, line {line_numbers[row]:.0f}"
        self.sheet.place = self.place
        numbers.place = lambda item: self.place(numbers.owners[item])
        names = self.sheet.words("name")
        self.names = _unquoted(names)
        self.last_words = self.sheet.words("word")
        self.numbers = numbers.numbers(".")[0]
        self.counts = counts.astype(np.int64)
        self.starts = np.cumsum(self.counts) - self.counts

    def expect(self, fits: Array, form: str, last_word: str = "") -> None:
        """Refuse the first line that does not fit, or that ends in a word but `last_word`."""
        words = words_of(self.last_words)
        allowed = np.array([word.lower() in ("", last_word) for word in words], bool)
        bad = ~(fits & allowed[self.last_words.codes])
        if bad.any():
            row = int(bad.argmax())
            found = f"{shown(self.names.at(row))} and {self.counts[row]} numbers"
            if word := self.last_words.at(row):
                found += f", then {shown(word)}"
            raise self.sheet.error(row, f"expected {form}, parted by spaces, but found {found}")

    def columns(self, first: int, count: int, rows: Any = slice(None)) -> Array:
        """`count` numbers of each line, from its number `first` on. The lines must have them."""
        if len(self.counts) and self.counts.min() * len(self.counts) == len(self.numbers):
            return self.numbers.reshape(len(self.counts), -1)[rows, first : first + count]
        return self.numbers[self.starts[rows, None] + np.arange(first, first + count)]

    def records(self, source: str, images: Ids, classes: Ids, boxes: Array, **more: Any) -> Records:
        return Records(source, images, classes, boxes, locate=self.place, **more)


def _unquoted(names: Ids) -> Ids:
    words = words_of(names)
    if not any(word.startswith('"') for word in words):
        return names
    return distinct(names.codes, [word.strip('"') for word in words])
