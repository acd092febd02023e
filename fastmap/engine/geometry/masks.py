"""Masks as the engine sees them: a box and an area for each record, and IoUs for chosen pairs.

Masks stay in the form in which they were given. A string is read once to check and measure it, and
a polygon is not drawn at all, until a pair that could match needs its runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmap.errors import InputError
from fastmap.kernels.mask_columns import MaskColumns, pair_ious
from fastmap.kernels.mask_dense import compress
from fastmap.tables import Array, Masks, Records, offsets
from fastmap.threads import even_ranges, run_tasks

ROWS_PER_TASK = 4096


@dataclass(frozen=True, eq=False, repr=False)
class MaskShapes:
    """Checked masks. Made by `measure`."""

    records: Records
    masks: Masks
    image_sizes: Array
    columns: MaskColumns

    def __getstate__(self) -> dict[str, Any]:
        """A kernel's object does not pickle, so its measurements stand in for it."""
        return {**vars(self), "columns": self.columns.extents}

    def __setstate__(self, state: dict[str, Any]) -> None:
        columns = MaskColumns(state["masks"], state["image_sizes"], state["records"].error)
        columns.extents[:] = state["columns"]
        vars(self).update(state, columns=columns)

    @property
    def boxes(self) -> Array:
        """float64 (rows, 4) as x, y, width, height. Each box holds all of its mask."""
        return self.columns.extents[:, :4]

    @property
    def areas(self) -> Array:
        """float64 pixel counts; NaN for polygons that were not drawn."""
        return self.columns.extents[:, 4]

    def exact_areas(self, rows: Array, threads: int = 1) -> Array:
        """The areas of the rows that an index array or a bool array picks."""
        chosen = MaskColumns(self.masks.take(rows), self.image_sizes[rows], self.records.error)
        _measure_rows(chosen, threads, exact=True)
        return chosen.extents[:, 4]


def measure(records: Records, image_sizes: Array, threads: int, *, exact: bool) -> MaskShapes:
    """Check every record's mask, given its image's (height, width), which is NaN if unknown.

    Unless `exact`, polygons get a box that may be loose and no area.
    """
    masks = records.masks or _masks_without_content(len(records))
    columns = MaskColumns(masks, image_sizes, records.error)
    _measure_rows(columns, threads, exact=exact)
    return MaskShapes(records, masks, image_sizes, columns)


def _measure_rows(columns: MaskColumns, threads: int, *, exact: bool) -> None:
    tasks = even_ranges(len(columns.extents), ROWS_PER_TASK)
    run_tasks(lambda task: columns.measure(*task, exact), tasks, threads, "Checking masks")


def mask_ious(
    detections: MaskShapes,
    objects: MaskShapes,
    detection_rows: Array,
    object_rows: Array,
    crowd: Array,
    floor: float,
) -> Array:
    """The IoU of each listed pair. One below `floor` may be given as 0.

    Each mask is read at most once, provided that a detection's pairs stand together.
    """
    for shapes, rows in (detections, detection_rows), (objects, object_rows):
        if len(rows) != len(crowd):
            raise ValueError("each pair needs a detection, an object and a crowd flag")
        if len(rows) and not 0 <= rows.min() <= rows.max() < len(shapes.records):
            raise IndexError("a pair names a row that has no mask")
    _, slots, uses = np.unique(object_rows, return_inverse=True, return_counts=True)
    return pair_ious(
        detections.columns,
        objects.columns,
        np.ascontiguousarray(detection_rows, np.int32),
        np.ascontiguousarray(object_rows, np.int32),
        slots,
        uses,
        np.ascontiguousarray(crowd, bool).view(np.uint8),
        floor,
    )


def masks_from_dense(stack: Array, threads: int | None = 1) -> Masks:
    """Compress a (masks, height, width) array in any memory order; bytes are not copied."""
    if stack.ndim != 3:
        raise InputError(f"masks must have the shape (masks, height, width), not {stack.shape}")
    count, height, width = stack.shape
    texts = compress(stack, threads)
    starts = offsets(np.fromiter(map(len, texts), np.int64, count))
    masks = _masks_without_content(count, np.frombuffer(b"".join(texts), np.uint8))
    masks.kinds[:] = Masks.TEXT
    masks.sizes[:] = height, width
    masks.spans[:, 0], masks.spans[:, 1] = starts[:-1], starts[1:]
    return masks


def concatenate_masks(tables: Sequence[Masks]) -> Masks:
    """The rows of all the tables, in order, in buffers of their own."""
    tables = [_masks_without_content(0), *tables]

    def joined(column: str) -> Array:
        return np.concatenate([getattr(table, column) for table in tables])

    def shifts(buffer: str, pointers: str) -> Array:
        """For each row of the joined `pointers`, where its table's `buffer` now starts."""
        starts = offsets(np.array([len(getattr(table, buffer)) for table in tables]))
        return np.repeat(starts[:-1], [len(getattr(table, pointers)) for table in tables])

    kinds, spans, parts = joined("kinds"), joined("spans"), joined("parts")
    for kind, buffer in (Masks.POLYGONS, "parts"), (Masks.RUNS, "numbers"), (Masks.TEXT, "text"):
        spans += (shifts(buffer, "spans") * (kinds == kind))[:, None]
    parts += shifts("numbers", "parts")[:, None]
    return Masks(kinds, joined("sizes"), spans, parts, joined("numbers"), joined("text"))


def _masks_without_content(count: int, text: Array | None = None) -> Masks:
    sizes, spans = np.zeros((count, 2), np.int64), np.zeros((count, 2), np.int64)
    return Masks(
        np.full(count, Masks.NONE, np.uint8),
        sizes,
        spans,
        np.zeros((0, 2), np.int64),
        np.zeros(0),
        np.zeros(0, np.uint8) if text is None else text,
    )
