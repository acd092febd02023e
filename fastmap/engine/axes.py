"""Turns image and class ids into positions, in sorted id order."""

from collections.abc import Iterable
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastmap import memory
from fastmap.errors import InputError, shown
from fastmap.kernels.ids import find_ids, hash_ids
from fastmap.tables import Array, Id, Ids
from fastmap.threads import run_rows


def as_id(value: Any, name: str) -> Id:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer()):
        return int(value)  # type: ignore[call-overload]
    raise InputError(f"{name} holds {shown(value)}, but an id is a whole number or a string")


def as_ids(values: Iterable[Any], name: str) -> Ids:
    """A user's list of ids as a column."""
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    ids = [value if type(value) is int else as_id(value, name) for value in values]
    if all(isinstance(value, int) and -(2**63) <= value < 2**63 for value in ids):
        return Ids(np.array(ids, np.int64))
    return Ids(np.arange(len(ids)), ids)


class Axis:
    """The distinct ids of a list, sorted: numbers first, then strings."""

    def __init__(self, listed: Ids) -> None:
        codes = listed.codes
        if listed.values is None and codes.dtype.kind != "f":
            numbers = np.sort(codes).astype(np.int64, copy=False)
            distinct = np.append(True, numbers[1:] != numbers[:-1])[: len(numbers)]
            self.ids = Ids(numbers[distinct])
        else:
            values = sorted(set(listed.tolist()), key=lambda id_: (isinstance(id_, str), id_))
            self.ids = as_ids(values, "the list of ids")

    def __getstate__(self) -> dict[str, Ids]:
        return {"ids": self.ids}  # So that the hash is free to change.

    def __len__(self) -> int:
        return len(self.ids)

    def is_numeric_with(self, ids: Ids) -> bool:
        return ids.values is None and self.ids.values is None

    @cached_property
    def table(self) -> tuple[Array, Array]:
        """What kernels look numbers up in, on an axis of numbers."""
        return self.ids.codes, hash_ids(self.ids.codes)

    def positions(self, ids: Ids, threads: int = 1) -> Array:
        """Each id's position as int32, or -1 where it is not on the axis."""
        if self.is_numeric_with(ids):
            found, table = memory.empty(len(ids), np.int32), self.table
            run_rows(lambda rows: find_ids(ids.codes[rows], *table, found[rows]), len(ids), threads)
            return found
        values, codes = ids.values, ids.codes
        if values is None:
            distinct, codes = np.unique(codes, return_inverse=True)
            values = distinct.tolist()
        position = dict(zip(self.ids.tolist(), range(len(self)), strict=True))
        return np.array([position.get(value, -1) for value in values], np.int32).take(codes)

    def rows(self, listed: Ids) -> Array:
        """For each position, the last row of `listed` with that id, or -1."""
        rows = np.full(len(self) + 1, -1)  # Unlisted ids land in the spare last place.
        rows[self.positions(listed)] = np.arange(len(listed))
        return rows[:-1]
