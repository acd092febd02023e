"""A shortcut for the usual detections: numeric ids, and a sound box and score in every row.

The stages that place, check and size detections would each read the whole input from memory. Here
their kernels take turns on one tile while it is in the cache, and areas are never stored. Anything
unusual gives no survey, and is left to those stages, which also word the errors.
"""

from dataclasses import dataclass

import numpy as np

from fastmap import memory
from fastmap.engine.axes import Axis
from fastmap.engine.lanes import Lanes
from fastmap.kernels.boxes import measure_boxes
from fastmap.kernels.columns import all_finite
from fastmap.rules import Protocol
from fastmap.tables import Array, Records
from fastmap.threads import run_rows

_TILE = 32_768


@dataclass(frozen=True, eq=False, repr=False)
class Survey:
    """Columns by input row."""

    images: Array
    categories: Array
    bands: Array
    empty: Array | None  # Only if the protocol drops detections without area.


def survey_boxes(
    detections: Records, axes: tuple[Axis, Axis], lanes: Lanes, protocol: Protocol, threads: int
) -> Survey | None:
    boxes, scores, count = detections.boxes, detections.scores, len(detections)
    ids = detections.image_ids, detections.category_ids
    if protocol.iou_type != "bbox" or boxes is None or scores is None:
        return None
    if detections.areas is not None or not all(map(Axis.is_numeric_with, axes, ids)):
        return None
    positions, bands = memory.empty((2, count), np.int32), memory.empty(count, np.uint8)
    empty = memory.empty(count, bool) if protocol.drop_empty_detections else None

    def survey(rows: slice) -> bool:
        scratch = np.empty(min(_TILE, count))
        for start in range(rows.start, rows.stop, _TILE):
            tile = slice(start, min(start + _TILE, rows.stop))
            areas = scratch[: tile.stop - start]
            if not (measure_boxes(boxes[tile], areas) and all_finite(scores[tile])):
                return False
            lanes.bands(areas, bands[tile])
            if empty is not None:
                empty[tile] = areas <= 0
            for axis, column, found in zip(axes, ids, positions, strict=True):
                axis.find(column.codes[tile], found[tile])
        return True

    is_usual = all(run_rows(survey, count, threads))
    return Survey(positions[0], positions[1], bands, empty) if is_usual else None
