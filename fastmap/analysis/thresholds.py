"""Precision, recall and F1 when only detections that reach a score are kept.

They come from raw counts, not from the envelope. A threshold keeps all of a tied score or none.
"""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastmap.analysis.outcomes import FALSE, TRUE, Outcomes, checked_score, class_position, outcomes
from fastmap.engine.ordering import rank_detections
from fastmap.result import JSON_VERSION, Result, json_ready
from fastmap.tables import Array
from fastmap.text import Row, format_table


def _ratio(part: Any, whole: Any) -> Any:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.divide(part, whole)


@dataclass(frozen=True)
class OperatingPoint:
    """A ratio is NaN where its divisor is 0."""

    score_threshold: float
    precision: float
    recall: float
    f1: float
    tp: int
    fp: int
    fn: int

    @staticmethod
    def of(score_threshold: float, tp: int, fp: int, objects: int) -> "OperatingPoint":
        fractions = (tp, tp + fp), (tp, objects), (2 * tp, tp + fp + objects)
        precision, recall, f1 = (part / whole if whole else math.nan for part, whole in fractions)
        return OperatingPoint(score_threshold, precision, recall, f1, tp, fp, objects - tp)


@dataclass(frozen=True)
class OperatingPoints:
    iou_threshold: float
    overall: OperatingPoint  # One threshold for all classes, with their counts added up.
    per_class: dict[str, OperatingPoint] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON types, with None where a figure is undefined."""
        return json_ready({"version": JSON_VERSION, **asdict(self)})

    def __str__(self) -> str:
        points = [("overall", self.overall), *self.per_class.items()]
        rows: list[Row] = [(name, *vars(point).values()) for name, point in points]
        header = ("class", "score", "precision", "recall", "F1", "TP", "FP", "FN")
        return format_table([header, *rows])


@dataclass(frozen=True)
class ScoreCurve:
    """The counts at each distinct score, from the highest down."""

    scores: Array
    tp: Array
    fp: Array
    objects: int

    @cached_property
    def precision(self) -> Array:
        return _ratio(self.tp, self.tp + self.fp)

    @cached_property
    def recall(self) -> Array:
        return _ratio(self.tp, self.objects)

    @cached_property
    def f1(self) -> Array:
        return _ratio(2 * self.tp, self.tp + self.fp + self.objects)


class _Scores(NamedTuple):
    """The scores of the true and of the false positives, rising."""

    true: Array
    false: Array
    objects: int

    def curve(self, thresholds: Array) -> ScoreCurve:
        tp, fp = (len(own) - np.searchsorted(own, thresholds) for own in (self.true, self.false))
        return ScoreCurve(thresholds, tp, fp, self.objects)

    def best(self) -> OperatingPoint:
        """F1 can only peak at the score of a true positive. Of equal peaks, the highest wins."""
        if not len(self.true):
            return OperatingPoint.of(math.nan, 0, 0, self.objects)
        curve = self.curve(self.true[::-1])
        best = curve.f1.argmax()
        score, tp, fp = (column[best].item() for column in (curve.scores, curve.tp, curve.fp))
        return OperatingPoint.of(score, tp, fp, self.objects)


def _pooled(lane: Outcomes, chosen: Any = True, objects: Any = True) -> _Scores:
    true, false = (np.sort(lane.table.scores[lane.kept(s) & chosen]) for s in (TRUE, FALSE))
    return _Scores(true, false, int(np.count_nonzero(lane.counted & objects)))


def _by_class(result: Result, lane: Outcomes) -> Iterator[_Scores]:
    table = lane.table
    # A threshold keeps equal scores together, so the cheaper order of ties will do.
    ranked = rank_detections(table, "image", result.curves.threads)
    scores, statuses = table.scores.take(ranked.rows), lane.statuses.take(ranked.rows)
    counts = np.bincount(table.objects.categories[lane.counted], minlength=table.category_count)
    for (start, stop), count in zip(pairwise(ranked.starts), counts.tolist(), strict=True):
        own, own_statuses = scores[start:stop][::-1], statuses[start:stop][::-1]
        yield _Scores(own[own_statuses == TRUE], own[own_statuses == FALSE], count)


def at_threshold(
    result: Result, score_threshold: float, iou_threshold: float | None = None
) -> OperatingPoints:
    """The counts and ratios of the detections with at least this score, overall and by class."""
    lane, threshold = outcomes(result, iou_threshold), checked_score(score_threshold)
    table = lane.table
    true, false = (table.categories[lane.kept(status, threshold)] for status in (TRUE, FALSE))
    counts = [
        np.bincount(categories, minlength=table.category_count).tolist()
        for categories in (true, false, table.objects.categories[lane.counted])
    ]
    points = (OperatingPoint.of(threshold, *own) for own in zip(*counts, strict=True))
    return OperatingPoints(
        lane.iou_threshold,
        OperatingPoint.of(threshold, *map(sum, counts)),
        dict(zip(result.class_names, points, strict=True)),
    )


def best_f1(result: Result, iou_threshold: float | None = None) -> OperatingPoints:
    """The best single threshold, and each class's own. It is NaN where nothing is ever found."""
    lane = outcomes(result, iou_threshold)
    points = (scores.best() for scores in _by_class(result, lane))
    per_class = dict(zip(result.class_names, points, strict=True))
    return OperatingPoints(lane.iou_threshold, _pooled(lane).best(), per_class)


def score_curve(
    result: Result, category: str | int | None = None, iou_threshold: float | None = None
) -> ScoreCurve:
    """The raw curve of one class, by name or id, or of all classes with their counts added up."""
    lane = outcomes(result, iou_threshold)
    if category is None:
        scores = _pooled(lane)
    else:
        position, table = class_position(result, category), lane.table
        scores = _pooled(lane, table.categories == position, table.objects.categories == position)
    rising = np.sort(np.append(scores.true, scores.false), kind="stable")
    return scores.curve(rising[rising > np.append(-np.inf, rising[:-1])][::-1])
