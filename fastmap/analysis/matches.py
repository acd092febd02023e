"""What became of each detection, object and image, as columns that `pandas.DataFrame` takes."""

from collections.abc import Sequence

import numpy as np

from fastmap.analysis.outcomes import (
    FALSE,
    IGNORED,
    TRUE,
    evaluation_of,
    image_names,
    images_of,
    outcomes,
)
from fastmap.engine.axes import as_ids
from fastmap.evaluation import Evaluation
from fastmap.result import Result
from fastmap.tables import Array, Id, Ids, offsets

_STATUS_NAMES = np.array(["ignored", "FP", "TP"], object)


def _column(values: Sequence[Id]) -> Array:
    column = np.empty(len(values), object)
    column[:] = values
    return column


def _id_column(ids: Ids) -> Array:
    return ids.codes if ids.values is None else _column(ids.values)[ids.codes]


def _images(result: Result, positions: Array) -> dict[str, Array]:
    ids = result.legend.image_ids
    if ids is None:
        return {"image_position": positions.astype(np.int64)}
    return {"image_id": _id_column(ids)[positions]}


def _labels(result: Result, images: Array, categories: Array) -> dict[str, Array]:
    return {
        **_images(result, images),
        "class_id": _id_column(as_ids(result.class_ids, "class ids"))[categories],
        "class": _column(result.class_names)[categories],
    }


def _object_rows(evaluation: Evaluation) -> Array:
    rows, origins = evaluation.table.objects.rows, evaluation.ground_truth.objects.origins
    return (rows if origins is None else origins[rows]).astype(np.int64)


def stated_classes(result: Result) -> Array:
    """Each detection's class position, even where a rule has left it out; -1 if unknown."""
    table, evaluation = result.curves.uncapped, result.evaluation
    if evaluation is None:
        return table.categories
    stated = evaluation.scope.detection_categories.take(table.rows)
    return np.minimum(stated, 0) if result.protocol.class_agnostic else stated


def detection_matches(result: Result, iou_threshold: float | None = None) -> dict[str, Array]:
    """A row for each detection of the evaluated images and classes, in input order.

    `status` is "TP", "FP" or "ignored". `object_row` and `iou` say which object the detection took,
    and are -1 and NaN if it took none. An ignored detection may have taken a crowd. A metric's
    result has neither these columns nor `row`.
    """
    lane = outcomes(result, iou_threshold)
    table, categories = lane.table, stated_classes(result)
    order = np.argsort(table.rows, kind="stable")
    order = order[categories[order] >= 0]
    columns = {
        **_labels(result, images_of(table.starts)[order], categories[order]),
        "score": table.scores[order],
        "status": _STATUS_NAMES[lane.statuses[order]],
    }
    if result.evaluation is None:
        return columns
    object_rows, similarities = np.full(len(table.rows), -1), np.full(len(table.rows), np.nan)
    hits = table.hits.take(np.append(lane.absorbed, lane.hits))
    object_rows[hits.detections] = _object_rows(result.evaluation)[hits.objects]
    similarities[hits.detections] = hits.similarities
    rows = table.rows[order].astype(np.int64)
    return {"row": rows, **columns, "object_row": object_rows[order], "iou": similarities[order]}


def missed_objects(
    result: Result, score_threshold: float | None = None, iou_threshold: float | None = None
) -> dict[str, Array]:
    """A row for each object that no detection reaching the score found, in input order."""
    lane = outcomes(result, iou_threshold)
    objects, rows = lane.table.objects, _object_rows(evaluation_of(result, "missed_objects"))
    order = np.flatnonzero(lane.missed(score_threshold))
    order = order[np.argsort(rows[order], kind="stable")]
    labels = _labels(result, images_of(objects.starts)[order], objects.categories[order])
    return {"object_row": rows[order], **labels}


def image_counts(
    result: Result, score_threshold: float | None = None, iou_threshold: float | None = None
) -> dict[str, Array]:
    """A row for each image, in id order, counting the detections that reach the score."""
    lane = outcomes(result, iou_threshold)
    table = lane.table

    def detections(status: int) -> Array:
        return np.diff(offsets(lane.kept(status, score_threshold))[table.starts])

    objects, found = np.diff(offsets(lane.counted)[table.objects.starts]), detections(TRUE)
    return {
        **_images(result, np.arange(len(objects))),
        "file_name": _column(image_names(result)),
        "objects": objects,
        "tp": found,
        "fp": detections(FALSE),
        "fn": objects - found,
        "ignored": detections(IGNORED),
    }
