"""What a reader of any format but COCO is asked, and what it returns."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from types import ModuleType
from typing import Literal, cast

import numpy as np

from fastmap.boxes import BOX_FORMATS, to_xywh
from fastmap.errors import InputError
from fastmap.tables import Array, Id, Ids, Records


@dataclass(frozen=True)
class ClassNames:
    names: dict[Id, str]  # By the number or code that stands for the class in a file.
    source: str
    by_position: bool  # The keys count a list's places, and a file might count them from 1.
    has_keypoints: bool = False  # A YOLO pose set, whose rows go on behind the box.


@dataclass(frozen=True)
class Request:
    scored: bool  # Detections, as against ground truth.
    box_format: str | None
    threads: int
    known_classes: Sequence[str] = ()  # Names that options or the ground truth have given.
    has_keypoints: bool = False
    names_given: bool = False  # With these two, a reader does not look around for its own.
    images_given: bool = False
    format_given: bool = False  # By an option, and not told from the path.

    def xywh(self, boxes: Array, source: str) -> Array:
        """Convert boxes from a file that does not say what its four numbers are."""
        if self.box_format is None and len(boxes):
            option = "box_format" if self.scored else "ground_truth_box_format"
            raise InputError(
                f"{source} does not say what its four box numbers are; set {option} to one of "
                + ", ".join(BOX_FORMATS)
                + ("" if self.scored else ". Beside a COCO results file, box_format is that file's")
            )
        return to_xywh(boxes, self.box_format or "xywh")


@dataclass(frozen=True)
class Contents:
    """One input. Both id columns have `values`: each image and class as the input spells it."""

    records: Records
    file_names: Sequence[str] | None = None  # By image, where the input states them.
    sizes: Array | None = None  # By image: height and width, NaN where unknown.
    normalised: bool | None = False  # Fractions of the image. None if the boxes do not tell.
    # What a class that is a whole number means: a name like any other, a place in a list of names
    # counted from 0, or an id.
    numbers: Literal["names", "places", "ids"] = "names"
    images_are_ids: bool = False  # Numbered images are COCO ids sooner than file names.
    class_names: ClassNames | None = None  # Found with the input.
    image_files: dict[str, str] = field(default_factory=dict)  # Found with it: name to path.

    @property
    def images(self) -> list[str]:
        return words_of(self.records.image_ids)

    @property
    def classes(self) -> list[str]:
        return words_of(self.records.category_ids)


def distinct(codes: Array, words: Sequence[str]) -> Ids:
    """A column of positions in `words`, with each word that it uses kept once."""
    used = np.flatnonzero(np.bincount(codes, minlength=len(words)))
    spelled = list(map(words.__getitem__, used.tolist()))
    kept: list[Id] = list(dict.fromkeys(spelled))
    renumbered = np.zeros(len(words), np.int64)
    if len(kept) == len(spelled):
        renumbered[used] = np.arange(len(kept))
    else:
        renumbered[used] = list(map(dict(zip(kept, count())).__getitem__, spelled))
    return Ids(renumbered[codes], kept)


def taken(column: Ids, rows: Array) -> Ids:
    """Some rows of a column, without the words that they do not use."""
    return distinct(column.codes[rows], words_of(column))


def words_of(column: Ids) -> list[str]:
    return cast(list[str], column.values)


def first_row_of(column: Ids, code: int) -> int:
    return int(np.argmax(column.codes == code))


def rows_with(column: Ids, value: Id) -> Array:
    if column.values is None or value not in column.values:
        return np.zeros(len(column), bool)
    return column.codes == column.values.index(value)


def are_fractions(numbers: Array) -> bool | None:
    """None if whole numbers leave it open. No real pixel boxes all lie within 2 of the corner."""
    if numbers.size and np.fmax.reduce(numbers, axis=None) > 2:
        return False
    return True if np.any(numbers != np.rint(numbers)) else None


def envelopes(points: Array, counts: Array) -> Array:
    """The corners of the box around each run of (x, y) rows. No run may be empty."""
    if not len(counts):
        return np.empty((0, 4))
    starts = np.cumsum(counts) - counts
    return np.hstack([np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)])


def optional_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"this input needs the module {name.partition('.')[0]}, which comes with the extra "
            "'formats': in fastmap's folder, run pip install '.[formats]'"
        ) from error
