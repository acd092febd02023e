"""What faster_coco_eval reports for `extra_calc` and for crowded poses."""

from typing import Any

import numpy as np

from fastmap.compat.cells import Cells
from fastmap.errors import InputError, shown
from fastmap.figures import CROWD_LEVELS
from fastmap.tables import Array

Pairs = dict[tuple[Any, Any], float]

_MARKS = ("tp", "fp", "fn", "gt_id", "dt_id", "iou")


def matched_pairs(cells: Cells) -> Pairs:
    """The similarity of each detection and object that match at some threshold in some range."""
    hits = cells.hits
    columns = (column.tolist() for column in (hits.detections, hits.objects, hits.similarities))
    return {
        (cells.ids[detection], cells.object_ids[drawn]): similarity
        for detection, drawn, similarity in zip(*columns, strict=True)
    }


def mark_matches(truth: Any, results: Any, pairs: Pairs) -> dict[str, float]:
    """Write the outcomes into the dicts, and return the pairs by their joined ids."""
    if any(object_id not in truth.anns for _, object_id in pairs):
        raise InputError("extra_calc needs an id in each annotation of the ground truth")
    for side in (truth, results):
        for record in side.anns.values():
            for mark in _MARKS:
                record.pop(mark, None)
    for (own_id, object_id), similarity in pairs.items():
        results.anns[own_id].update(tp=True, gt_id=object_id, iou=similarity)
        truth.anns[object_id]["dt_id"] = own_id
    for side, partner, mark in ((results, "gt_id", "fp"), (truth, "dt_id", "fn")):
        for record in side.anns.values():
            if partner not in record:
                record[mark] = True
    return {f"{own_id}_{object_id}": value for (own_id, object_id), value in pairs.items()}


def mean_curve_area(precision: Array, recalls: Any) -> float:
    """Over the classes and ranges with objects, from (recalls, classes, ranges, caps).

    As in faster_coco_eval, the samples of all caps are strung together, and the first are used.
    """
    curves = np.moveaxis(precision, 0, -2)[precision[0, :, :, 0] > -1]
    if not len(curves):
        return 0.0
    envelopes = np.maximum.accumulate(curves.reshape(len(curves), -1)[:, ::-1], axis=1)[:, ::-1]
    return float((envelopes[:, 1 : len(recalls)] * np.diff(recalls)).sum(axis=1).mean())


def crowd_levels(truth: Any) -> dict[str, list[Any]]:
    """The ids of the images at each level of crowding."""
    for id_, image in truth.imgs.items():
        if image.get("crowdIndex") is None:
            raise InputError(f"image {shown(id_)}: crowdIndex is missing; keypoints_crowd needs it")
    return {
        level: [id_ for id_, image in truth.imgs.items() if low <= image["crowdIndex"] < high]
        for level, (low, high) in CROWD_LEVELS.items()
    }
