"""Numbers, flags and names as people and spreadsheets spell them."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from fastmap.errors import InputError, shown
from fastmap.formats.contents import first_row_of, words_of
from fastmap.tables import Array, Ids

Blame = Callable[[int, str], InputError]  # Makes the error for a row and a problem.

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")
_FLAGS = {"": 0, "false": 0, "no": 0, "n": 0, "unspecified": 0, "true": 1, "yes": 1, "y": 1}


def _words(column: Ids) -> list[str]:
    return [word.strip().strip('"') for word in words_of(column)]


def numbers(column: Ids, blame: Blame) -> Array:
    """Each row's word as a number, NaN where it is empty.

    1,234 could be a whole number, so it is read only if other values show the comma to be a decimal
    mark. Where they do, 1.234 is the doubtful one.
    """
    words = _words(column)
    decimal_commas = any("," in word and not _GROUPED.fullmatch(word) for word in words)
    doubtful_mark = "." if decimal_commas else ","
    values = np.empty(len(words))
    for code, word in enumerate(words):
        problem = "is not a number"
        if doubtful_mark in word and _GROUPED.fullmatch(word):
            problem = "may hold a decimal mark or a thousands separator; write plain numbers"
        else:
            with suppress(ValueError):
                values[code] = float(word.replace(",", ".") or "nan")
                continue
        raise blame(first_row_of(column, code), f"{shown(word)} {problem}")
    return values[column.codes]


def flags(column: Ids, blame: Blame) -> Array:
    """Each row's word as a bool. Open Images writes -1 for "unknown", which counts as no."""
    values = np.zeros(len(words_of(column)), bool)
    for code, word in enumerate(_words(column)):
        value = _FLAGS.get(word.lower(), np.nan)
        with suppress(ValueError):
            value = float(word.replace(",", "."))
        if value not in (-1, 0, 1):
            raise blame(first_row_of(column, code), f"{shown(word)} is not 0, 1, true or false")
        values[code] = value == 1
    return values[column.codes]


def number_lists(column: Ids, blame: Blame) -> tuple[Array, Array]:
    """All numbers of words such as "1,2;3,4" or "[1, 2, 3, 4]", and how many each row has."""
    marks = str.maketrans(",;[]()", "      ")
    lists = [word.translate(marks) for word in _words(column)]
    rows = [lists[code].split() for code in column.codes.tolist()]
    counts = np.fromiter(map(len, rows), np.int64, len(rows))
    items = [item for row in rows for item in row]
    try:
        return np.array(items, np.float64), counts
    except ValueError:
        owners = np.repeat(np.arange(len(rows)), counts)
        spelled = Ids(np.arange(len(items)), items)
        return numbers(spelled, lambda item, problem: blame(owners[item], problem)), counts


def class_key(word: str) -> int | str:
    """A class number, which NumPy or a spreadsheet may have written as 3.0, or else the word."""
    with suppress(ValueError):
        number = float(word.replace(",", "."))
        if number.is_integer() and abs(number) < 2**53 and "_" not in word:
            return int(number)
    return word


def tidy(name: str) -> str:
    """One spelling for names that look alike: accents and spaces have several encodings."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def loosely(name: str) -> str:
    """Without letter case too, except for single letters, where A and a are different classes."""
    name = tidy(name)
    return name if len(name) == 1 else name.casefold().replace("_", " ")
