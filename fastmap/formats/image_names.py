"""Finds the images of one input among those of another, by name."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from fastmap.formats.folders import without_image_suffix
from fastmap.tables import Array

UNKNOWN, AMBIGUOUS = -1, -2


def _path(name: str) -> str:
    return without_image_suffix(name).replace("\\", "/").removeprefix("./")


def _stem(name: str) -> str:
    return _path(name).rpartition("/")[2]


def _loose_stem(name: str) -> str:
    """Spreadsheets and Ultralytics drop leading zeros; macOS encodes accents in its own way."""
    stem = unicodedata.normalize("NFC", _stem(name)).casefold()
    digits = stem.removesuffix(".0")
    return digits.lstrip("0") or "0" if digits.isdigit() else stem


_KEYS: list[Callable[[str], str] | None] = [None, _path, _stem, _loose_stem]


def _places(names: Sequence[str], listed: Sequence[str], key: Callable[[str], str] | None) -> Array:
    keys: Iterable[str] = names if key is None else map(key, names)
    listed_keys = listed if key is None else list(map(key, listed))
    places = dict(zip(listed_keys, range(len(listed)), strict=True))
    if len(places) < len(listed):
        places.update((name, AMBIGUOUS) for name, uses in Counter(listed_keys).items() if uses > 1)
    found = np.array([places.get(name, UNKNOWN) for name in keys], np.int64)
    if key in (_stem, _loose_stem):  # a/1.jpg and b/1.jpg are not both 1.jpg.
        rows = np.flatnonzero(found >= 0)
        found[rows[np.bincount(found[rows])[found[rows]] > 1]] = AMBIGUOUS
    return found


def find_images(names: Sequence[str], *listings: Sequence[str] | None) -> Array:
    """Each name's position, UNKNOWN or AMBIGUOUS. The listings name the same images in different
    ways. One listing and one rule serve all names: the strictest of those that find the most."""
    best = np.full(len(names), UNKNOWN)
    for key in _KEYS:
        for listed in filter(None, listings):
            if (best >= 0).all():
                return best
            places = _places(names, listed, key)
            best = max(best, places, key=lambda at: (np.sum(at >= 0), np.sum(at != UNKNOWN)))
    return best
