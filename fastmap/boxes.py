"""Box formats and pairwise IoU."""

from typing import Any

import numpy as np

from fastmap.arguments import check_output_size, finite_array, flag_array
from fastmap.errors import InputError, check_option
from fastmap.kernels.boxes import iou_matrix
from fastmap.tables import Array
from fastmap.threads import even_ranges, run_tasks, thread_count

BOX_FORMATS = ("xywh", "xyxy", "cxcywh")

_CELLS_PER_TASK = 1 << 19


def to_xywh(boxes: Array, box_format: str) -> Array:
    """(rows, 4) boxes as x, y, width, height, computed in their own float type."""
    check_option("box_format", box_format, BOX_FORMATS)
    if box_format == "xywh":
        return boxes
    converted = np.array(boxes, dtype=boxes.dtype if boxes.dtype.kind == "f" else np.float64)
    with np.errstate(invalid="ignore", over="ignore"):  # Reported later, with the record's place.
        for corner, size in ((0, 2), (1, 3)):
            if box_format == "xyxy":
                converted[:, size] -= converted[:, corner]
            else:
                converted[:, corner] -= converted[:, size] / 2
    return converted


def _box_argument(boxes: Any, name: str, box_format: str) -> Array:
    array = finite_array(boxes, name, 2)
    if array.shape == (0, 0):
        array = array.reshape(0, 4)
    if array.shape[1] != 4:
        raise InputError(f"{name} must have 4 numbers a row, but has shape {array.shape}")
    return to_xywh(array, box_format)


def box_iou(
    a: Any, b: Any, *, box_format: str = "xyxy", crowd: Any = None, threads: int | None = None
) -> Array:
    """The IoU of each box of `a` with each box of `b`, as a float64 (len(a), len(b)) matrix.

    Where `crowd` marks a box of `b`, the intersection is divided by the area of `a`'s box.
    """
    rows, columns = _box_argument(a, "a", box_format), _box_argument(b, "b", box_format)
    crowds = flag_array(crowd, "crowd", len(columns))
    check_output_size(len(rows) * len(columns), "the IoU matrix")
    ious = np.empty((len(rows), len(columns)))

    def fill(span: tuple[int, int]) -> None:
        iou_matrix(rows[slice(*span)], columns, crowds, ious[slice(*span)])

    rows_per_task = max(16, _CELLS_PER_TASK // max(1, len(columns)))
    run_tasks(fill, even_ranges(len(rows), rows_per_task), thread_count(threads))
    return ious
