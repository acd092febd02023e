"""The columns that every reader produces and the engine consumes.

Readers check form (keys, types, counts of numbers). Values (NaN, sizes, unknown images) are
checked once for all readers, by the engine. Columns may be views of the caller's arrays, so
nothing writes to them.

Classes of arrays skip the generated `==` and `repr`, which mean nothing and slow every start-up.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmap.errors import InputError, shown

Array = NDArray[Any]
Id = int | str

MOST_RECORDS = 2**31 - 1  # Row numbers are int32.


@dataclass(frozen=True, eq=False, repr=False)
class Ids:
    """A column of image, class or annotation ids.

    Without `values`, the codes are the ids: int64, int32, or float64 still to be proved whole,
    with any stride. Strings and integers beyond int64 are kept once in `values`, and each code is
    then a position in it.
    """

    codes: Array
    values: Sequence[Id] | None = None

    def __len__(self) -> int:
        return len(self.codes)

    def at(self, row: int) -> Any:
        code = self.codes[row].item()
        if self.values is not None:
            return self.values[code]
        return int(code) if float(code).is_integer() else code

    def tolist(self) -> list[Any]:
        codes = self.codes.tolist()
        return codes if self.values is None else list(map(self.values.__getitem__, codes))

    def take(self, rows: Array) -> "Ids":
        return Ids(self.codes[rows], self.values)


@dataclass(frozen=True, eq=False, repr=False)
class Masks:
    """Each record's segmentation, as it was given. Spans are int64 (start, stop) rows.

    Spans may leave gaps, so that threads can fill one buffer and `take` copies no pixels.
    """

    NONE = 0  # No segmentation, null or an empty list.
    POLYGONS = 1  # `spans` points into `parts`, each part being x, y, x, y, ...
    RUNS = 2  # `spans` points into `numbers`, at run lengths.
    TEXT = 3  # `spans` points into `text`, at a compressed string with JSON's escapes undone.

    kinds: Array  # uint8 (records,)
    sizes: Array  # int64 (records, 2): the stated height and width; 0 for polygons.
    spans: Array  # (records, 2)
    parts: Array  # (parts, 2), pointing into `numbers`.
    numbers: Array  # float64
    text: Array  # uint8

    def take(self, rows: Array) -> "Masks":
        kinds, sizes, spans = self.kinds[rows], self.sizes[rows], self.spans[rows]
        return Masks(kinds, sizes, spans, self.parts, self.numbers, self.text)


@dataclass(frozen=True, eq=False, repr=False)
class Records:
    """Objects or detections, a row each, in input order. A column that no record has is None."""

    source: str  # The file's path, or the argument's name, for messages.
    image_ids: Ids
    category_ids: Ids
    # float64 (rows, 4) as x, y, width, height, with any stride. A record may go without a box
    # only where masks or keypoints are scored, and its row is then NaN.
    boxes: Array | None = None
    scores: Array | None = None  # float64, with any stride.
    areas: Array | None = None  # float64; NaN where a record states none.
    crowd: Array | None = None  # bool: COCO's iscrowd, Open Images' group-of.
    difficult: Array | None = None  # bool: Pascal VOC's flag.
    ignore: Array | None = None  # bool: an `ignore` field.
    masks: Masks | None = None
    keypoints: Array | None = None  # float64 (rows, keypoints, 3), contiguous.
    keypoint_counts: Array | None = None  # float64 `num_keypoints`; NaN where a record has none.
    origins: Array | None = None  # Each row's place in the input, where rows have been copied.
    # Names a row in messages, such as "annotation 4 (id 7005)" or "dog.txt, line 3".
    locate: Callable[[int], str] | None = field(default=None, compare=False)

    def __len__(self) -> int:
        return len(self.image_ids)

    def take(self, rows: Array) -> "Records":
        """Some rows, which messages still name by their place in the input."""
        taken: dict[str, Any] = {"locate": partial(_locate_taken, self.locate, rows)}
        for name, column in vars(self).items():
            if isinstance(column, np.ndarray):
                taken[name] = column[rows]
            elif isinstance(column, (Ids, Masks)):
                taken[name] = column.take(rows)
        return replace(self, **taken)

    def place(self, row: int) -> str:
        record = self.locate(row) if self.locate else f"record {row}"
        start = (
            "" if record.startswith((f"{self.source}/", f"{self.source},")) else self.source + ": "
        )
        return f"{start}{record}, image {shown(self.image_ids.at(row))}"

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.place(int(row))}: {problem}")


def _locate_taken(locate: Callable[[int], str] | None, rows: Array, row: int) -> str:
    return locate(int(rows[row])) if locate else f"record {rows[row]}"


@dataclass(frozen=True, eq=False, repr=False)
class Labels:
    """(image, class) pairs that say something about a whole image."""

    image_ids: Ids
    category_ids: Ids


@dataclass(frozen=True, eq=False, repr=False)
class Images:
    """The listed images, in input order."""

    ids: Ids
    names: Sequence[str] | None = None  # File names, "" where there is none. May be lazy.
    sizes: Array | None = None  # float64 (images, 2): height and width; NaN where unknown.
    crowd_index: Array | None = None  # float64: CrowdPose's `crowdIndex`; NaN where unknown.


@dataclass(frozen=True, eq=False, repr=False)
class Categories:
    """The listed classes, in input order."""

    ids: Ids
    names: Sequence[str]  # The id as text, where a class has no name.
    frequencies: Sequence[str] | None = None  # LVIS's "r", "c" or "f".
    parents: Sequence[tuple[Id, Id]] | None = None  # A hierarchy's (child id, parent id) edges.


@dataclass(frozen=True, eq=False, repr=False)
class GroundTruth:
    images: Images
    categories: Categories
    objects: Records
    present: Labels | None = None  # Verified as present: Open Images' positive labels.
    absent: Labels | None = None  # Verified as absent: LVIS's `neg_category_ids`.
    not_exhaustive: Labels | None = None  # LVIS's `not_exhaustive_category_ids`.
    in_fractions: bool = False  # All boxes are fractions of images whose sizes are unknown.


def offsets(counts: Array) -> Array:
    """Where each group starts, and the last one stops, given the groups' lengths."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts
