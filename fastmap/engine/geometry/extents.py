"""The boxes and areas that records state, checked, and completed from other shapes."""

from typing import Any

import numpy as np

from fastmap import memory
from fastmap.errors import shown
from fastmap.kernels.boxes import measure_boxes
from fastmap.tables import Array, Records
from fastmap.threads import run_rows


def first_row(flags: Any) -> int | None:
    return int(flags.argmax()) if flags.any() else None


def stated_boxes(
    records: Records,
    threads: int,
    notes: list[str] | None,
    optional: Array | bool = False,
    scored: bool = True,
) -> tuple[Array, Array]:
    """Boxes and their areas, NaN for the records without a box that `optional` excuses.

    A negative size is an error, unless `notes` is there to take a warning about it. Boxes that
    are not `scored` only give a size class to a mask or a pose.
    """
    boxes = records.boxes
    if boxes is None:
        if (row := first_row(~np.broadcast_to(optional, len(records)))) is not None:
            raise records.error(row, "bbox is missing")
        return np.broadcast_to(np.nan, (len(records), 4)), np.full(len(records), np.nan)
    areas = memory.empty(len(boxes))
    if all(run_rows(lambda rows: measure_boxes(boxes[rows], areas[rows]), len(boxes), threads)):
        return boxes, areas
    absent = np.isnan(boxes).all(axis=1) & optional
    if (row := first_row(~np.isfinite(boxes).all(axis=1) & ~absent)) is not None:
        raise records.error(row, f"bbox is {shown(boxes[row])}, but its numbers must be finite")
    areas[absent] = np.nan
    negative = (boxes[:, 2] < 0) | (boxes[:, 3] < 0)
    if (row := first_row(negative)) is not None:
        problem = f"bbox {shown(boxes[row])} has a negative width or height"
        if notes is None:
            raise records.error(row, f"{problem}; boxes are x, y, width, height")
        effect = "they count as false positives" if scored else "their results have an area of 0"
        notes.append(
            f"{records.place(row)}: {problem}. Such boxes ({negative.sum():,} in all) are empty, "
            f"so {effect}."
        )
    return boxes, areas


def stated_areas(records: Records) -> Array:
    """The `area` fields, NaN where there is none."""
    areas = records.areas
    if areas is None:
        return np.full(len(records), np.nan)
    if (row := first_row((areas < 0) | (areas == np.inf))) is not None:
        raise records.error(row, f"area is {areas[row]}, but must be finite and not negative")
    return areas


def filled(values: Array, fallback: Array) -> Array:
    """`values`, with the fallback's where they are NaN."""
    absent = np.isnan(values)
    return np.where(absent, fallback, values) if absent.any() else values


def detection_areas(detections: Records, box_areas: Array, shape_areas: Array | None) -> Array:
    """As in pycocotools, the first result decides whether boxes or shapes give the areas."""
    areas = box_areas
    if shape_areas is not None and len(areas):
        areas = shape_areas if np.isnan(areas[0]) else filled(areas, shape_areas)
    return areas if detections.areas is None else filled(stated_areas(detections), areas)
