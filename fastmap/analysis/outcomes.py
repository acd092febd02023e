"""One lane of the match table, over all sizes: what became of each detection and each object."""

import math
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from fastmap.engine.lanes import in_lane
from fastmap.engine.match_table import MatchTable
from fastmap.errors import InputError, shown
from fastmap.evaluation import Evaluation
from fastmap.figures import headline
from fastmap.result import Result
from fastmap.rules import Protocol
from fastmap.tables import Array

IGNORED, FALSE, TRUE = 0, 1, 2


@dataclass(frozen=True)
class Outcomes:
    """Columns by position in the table."""

    table: MatchTable
    protocol: Protocol  # With only this threshold and one area range, for bands from `as_bands`.
    statuses: Array  # uint8 by detection: IGNORED, FALSE or TRUE.
    hits: Array  # The indexes into table.hits of this lane's true positives.
    absorbed: Array  # The same for its ignored hits, and its true positives on groups.
    counted: Array  # bool by object

    @property
    def iou_threshold(self) -> float:
        return self.protocol.iou_thresholds[0]

    def kept(self, status: int, score_threshold: float | None = None) -> Array:
        """Flags for the detections of a status that reach a score."""
        flags = self.statuses == status
        if score_threshold is not None:
            flags &= self.table.scores >= checked_score(score_threshold)
        return flags

    def missed(self, score_threshold: float | None = None) -> Array:
        """Flags for the objects left unfound. Dropping low scores undoes no better one's match."""
        hits, missed = self.table.hits, self.counted.copy()
        objects = hits.objects[self.hits]
        if score_threshold is not None:
            scores = self.table.scores[hits.detections[self.hits]]
            objects = objects[scores >= checked_score(score_threshold)]
        missed[objects] = False
        return missed


def as_bands(counted: Array) -> Array:
    """Flags as bands under the protocol of `Outcomes`, which counts band 1."""
    return (counted.view(np.uint8) - np.uint8(1)) | np.uint8(1)  # 0 wraps round to UNCOUNTED.


def checked_score(score_threshold: float) -> float:
    if not isinstance(score_threshold, Real) or math.isnan(score_threshold):
        raise InputError(f"score_threshold must be a number, not {shown(score_threshold)}")
    return float(score_threshold)


def check_result(result: Result, name: str = "result") -> None:
    if not isinstance(result, Result):
        raise InputError(
            f"{name} must be what fastmap.evaluate or a metric's compute returns, "
            f"not {type(result).__name__}"
        )


def threshold_row(result: Result, iou_threshold: float | None) -> int:
    """The place of a threshold among the protocol's. The default is 0.5, or else the lowest."""
    check_result(result)
    protocol, listed = result.protocol, result.protocol.iou_thresholds
    wanted = 0.5 if iou_threshold is None else iou_threshold
    if isinstance(wanted, Real):
        for row in np.arange(len(listed))[headline(protocol, wanted).threshold_rows(protocol)]:
            return int(row)
    if iou_threshold is None:
        return listed.index(min(listed))
    raise InputError(
        f"iou_threshold is {shown(iou_threshold)}, but the result was matched at "
        f"{shown([round(value, 6) for value in listed])}; evaluate with it in iou_thresholds"
    )


def outcomes(result: Result, iou_threshold: float | None) -> Outcomes:
    row = threshold_row(result, iou_threshold)
    protocol, table, area = result.protocol, result.curves.table, headline(result.protocol).area
    lane, counted = area * len(protocol.iou_thresholds) + row, result.curves.lanes.counted[area]
    true, absorbed = (
        np.flatnonzero(in_lane(words, lane)) for words in (table.hits.true, table.hits.absorbed)
    )
    # The counted bands are one stretch, and comparing bytes is quicker than looking them up.
    bands = np.flatnonzero(counted).astype(np.uint8)
    is_counted = (table.bands >= bands[0]) & (table.bands <= bands[-1]) & (table.categories >= 0)
    statuses = is_counted.view(np.uint8)
    statuses[table.hits.detections[absorbed]] = IGNORED
    statuses[table.hits.detections[true]] = TRUE
    one_lane = replace(
        protocol,
        iou_thresholds=protocol.iou_thresholds[row : row + 1],
        area_ranges=(("all", 0.0, math.inf),),
    )
    return Outcomes(table, one_lane, statuses, true, absorbed, counted[table.objects.bands])


def images_of(starts: Array) -> Array:
    """The image position of each record that is grouped by image."""
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))


def image_count(result: Result) -> int:
    return len(result.curves.table.starts) - 1


def evaluation_of(result: Result, purpose: str) -> Evaluation:
    if result.evaluation is None:
        raise InputError(
            f"{purpose} needs the objects and their shapes, which a metric discards once it has "
            "matched them; use fastmap.evaluate on the same data"
        )
    return result.evaluation


def image_names(result: Result) -> list[str]:
    """The file name of each image position, or "" where there is none."""
    evaluation = result.evaluation
    if evaluation is None or not (images := evaluation.ground_truth.images).names:
        return [""] * image_count(result)
    names = [*images.names, ""]
    return [names[row] for row in evaluation.scope.images.rows(images.ids).tolist()]


def class_position(result: Result, name_or_id: str | int) -> int:
    for known in (result.class_names, result.class_ids):
        if name_or_id in known:
            return list(known).index(name_or_id)
    raise InputError(f"the result has no class with the name or id {shown(name_or_id)}")
