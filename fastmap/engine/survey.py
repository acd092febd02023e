"""A shortcut for the usual detections: numeric ids, and a finite box and score in every row.

The stages that place, check and size detections would each read the whole input from memory. Here
one pass does their work, and areas are never stored. Those stages still word every error and note,
so they get the odd rows, or all rows where there is no survey.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastmap import memory
from fastmap.engine.axes import Axis
from fastmap.engine.lanes import Lanes
from fastmap.kernels.survey import survey_rows
from fastmap.rules import Protocol
from fastmap.tables import Array, Records
from fastmap.threads import run_rows


@dataclass(frozen=True, eq=False, repr=False)
class Survey:
    """Columns by input row."""

    boxes: Array
    scores: Array
    images: Array
    categories: Array
    bands: Array
    empty: Array | None  # Only if the protocol drops detections without area.
    odd_rows: Array  # Not a column: the rows with an unlisted id or a negative size.


def survey_boxes(
    detections: Records, axes: tuple[Axis, Axis], lanes: Lanes, protocol: Protocol, threads: int
) -> Survey | None:
    boxes, scores, count = detections.boxes, detections.scores, len(detections)
    ids = detections.image_ids, detections.category_ids
    if protocol.iou_type != "bbox" or boxes is None or scores is None:
        return None
    if detections.areas is not None or not all(map(Axis.is_numeric_with, axes, ids)):
        return None
    images, categories = memory.empty(count, np.int32), memory.empty(count, np.int32)
    bands = memory.empty(count, np.uint8)
    empty = memory.empty(count, bool) if protocol.drop_empty_detections else None
    survey = Survey(boxes, scores, images, categories, bands, empty, np.empty(0))
    codes, tables = (ids[0].codes, ids[1].codes), (axes[0].table, axes[1].table)

    def fill(rows: slice) -> Array | None:
        return survey_rows(*codes, *tables, lanes.area_edges, rows.start, rows.stop, survey)

    pieces = run_rows(fill, count, threads)
    odd = [rows for rows in pieces if rows is not None]
    return replace(survey, odd_rows=np.concatenate(odd)) if len(odd) == len(pieces) else None
