"""Average precision for classifiers, with scikit-learn's interface and numbers.

Tied scores enter together, and sample weights replace counts.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastmap.arguments import finite_array
from fastmap.curves import envelope
from fastmap.engine.tallies import (
    LEFT_OUT,
    Tally,
    as_array,
    measure_rows,
    precision_sums,
    refuse_first,
    running_counts,
    score_array,
    share,
)
from fastmap.errors import InputError, shown, warn
from fastmap.protocols import COCO, VOC07
from fastmap.tables import Array
from fastmap.threads import thread_count

__all__ = ["PrecisionRecallCurve", "average_precision_score", "precision_recall_curve"]

AVERAGES = ("macro", "weighted", "micro", "samples", None)
RECALL_POINTS = {"11-point": VOC07.recall_thresholds, "101-point": COCO.recall_thresholds}
INTERPOLATIONS = ("none", "all-point", *RECALL_POINTS)


@dataclass(frozen=True)
class PrecisionRecallCurve:
    """One entry for each distinct score, falling. Scores at or above it count as predicted."""

    thresholds: Array
    precision: Array
    recall: Array
    true_positives: Array
    false_positives: Array
    false_negatives: Array


def average_precision_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    pos_label: Any = 1,
    sample_weight: Any = None,
    interpolation: str = "none",
    threads: int | None = None,
) -> float | Array:
    """The average precision of binary, multi-class or multi-label scores.

    `y_true` is (samples,) labels or (samples, classes) indicators. `y_score` is (samples,) for two
    labels, else (samples, classes), with the classes in sorted order. `average=None` returns each
    class's value. A class without positives scores 0, with a warning, and counts in the mean.
    `interpolation` is as for `fastmap.average_precision`: "all-point" is the envelope's area.
    """
    if average not in AVERAGES:
        raise InputError(f"average must be one of {AVERAGES}, not {shown(average)}")
    if interpolation not in INTERPOLATIONS:
        raise InputError(
            f"interpolation must be one of {INTERPOLATIONS}, not {shown(interpolation)}"
        )
    positive, _, scores, weights = _checked(y_true, y_score, pos_label, sample_weight)
    binary, row_weights = scores.ndim == 1, None
    if binary or average == "micro":
        if weights is not None and not binary:
            weights = np.repeat(weights, scores.shape[1])
        positive, scores = positive.reshape(1, -1), scores.reshape(1, -1)
    elif average == "samples":
        row_weights, weights = weights, None
    else:
        positive, scores = positive.T, scores.T

    measure = partial(_areas, interpolation=interpolation)
    values, totals = measure_rows(
        scores, lambda start, stop: positive[start:stop], measure, thread_count(threads), weights
    ).T
    if not totals.all():
        _warn_of_no_positives(totals, binary or average == "micro", average)
    if binary or average == "micro":
        return float(values[0])
    if average is None:
        return values.copy()
    if average == "weighted":
        row_weights = totals
    if row_weights is None:
        return float(values.mean())
    return float(np.average(values, weights=row_weights)) if row_weights.sum() else 0.0


def precision_recall_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = 1,
    sample_weight: Any = None,
    threads: int | None = None,
) -> PrecisionRecallCurve:
    """The curve of one binary problem, with the counts behind each point."""
    positive, given, scores, weights = _checked(y_true, y_score, pos_label, sample_weight)
    if scores.ndim != 1:
        raise InputError(f"a curve is for one class, but y_score has shape {scores.shape}")
    flags = positive.view(np.uint8)
    if weights is not None:  # A sample without weight makes no threshold.
        flags = np.where(weights == 0, np.uint8(LEFT_OUT), flags)
    columns: list[Array] = []

    def counts(tallies: list[Tally]) -> Array:
        # The last step of each band is for what lies below its last score, which is nothing.
        columns.extend(tally.columns[0, :-1] for tally in tallies)
        return running_counts([tally._replace(steps=tally.steps[:, :-1]) for tally in tallies])

    false, true = measure_rows(
        scores[None], lambda *_: flags[None], counts, thread_count(threads), weights, False, True
    )[:, 0]
    if not true[-1]:
        warn("No positive class found in y_true, so recall is 1 at every threshold")
    recall = true / true[-1] if true[-1] else np.ones(len(true))
    thresholds = given.take(np.concatenate(columns))
    return PrecisionRecallCurve(
        thresholds, share(true, true + false), recall, true, false, true[-1] - true
    )


def _areas(tallies: list[Tally], interpolation: str) -> Array:
    """Each row's average precision and its weight of positives."""
    if interpolation == "none":
        area, _, total = precision_sums(tallies).T
        return np.stack([np.maximum(share(area, total), 0.0), total], axis=1)
    false, true = running_counts(tallies)
    best, recall = envelope(share(true, true + false)), share(true, true[:, -1:])
    if points := RECALL_POINTS.get(interpolation):  # Recall then advances a point at a time.
        recall = np.searchsorted(points, recall, "right") / len(points)
    values = (best * np.diff(recall, prepend=0.0)).sum(axis=1)
    return np.stack([values, true[:, -1]], axis=1)


def _warn_of_no_positives(totals: Array, single: bool, average: str | None) -> None:
    empty = np.flatnonzero(totals == 0)
    where = "" if single else f" for {'rows' if average == 'samples' else 'columns'} {shown(empty)}"
    warn(f"No positive class found in y_true{where}, which scores 0")


def _checked(
    y_true: Any, y_score: Any, pos_label: Any, sample_weight: Any
) -> tuple[Array, Array, Array, Array | None]:
    """Which samples are positive, the scores as given and as floats, and the weights."""
    labels, given = _flattened(y_true, "y_true"), _flattened(y_score, "y_score")
    if len(labels) != len(given):
        raise InputError(f"y_true has {len(labels)} samples, but y_score has {len(given)}")
    positive = _positives(labels, pos_label, given.shape)
    scores = score_array(given, "y_score")
    if sample_weight is None:
        return positive, given, scores, None
    weights = finite_array(_flattened(sample_weight, "sample_weight"), "sample_weight", 1)
    if len(weights) != len(labels):
        raise InputError(f"y_true has {len(labels)} samples, but sample_weight has {len(weights)}")
    if not weights.any():
        raise InputError("every sample_weight is zero")
    return positive, given, scores, np.ascontiguousarray(weights)


def _flattened(values: Any, name: str) -> Array:
    array = as_array(values, name)
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(
            f"{name} must be (samples,) or (samples, classes), but has shape {array.shape}"
        )
    return array[:, 0] if array.shape[1:] == (1,) else array


def _positives(labels: Array, pos_label: Any, shape: tuple[int, ...]) -> Array:
    """Which scores belong to positives, as bools of the scores' `shape`."""
    if np.ndim(pos_label) or pos_label is None:
        raise InputError(f"pos_label must be a number or a string, not {shown(pos_label)}")
    try:
        present = _present_labels(labels)
    except TypeError as error:
        raise InputError(f"y_true has missing labels, or mixes their types: {error}") from None
    if any(isinstance(label, float) and not label.is_integer() for label in present):
        numbers = labels.astype(np.float64)
        refuse_first(labels, ~np.isfinite(numbers), "y_true", ", which is no label")
        swapped = ", which is no label. Are y_true and y_score swapped?"
        refuse_first(labels, numbers != np.floor(numbers), "y_true", swapped)
    mismatch = f"y_score has shape {shape}, but y_true has"
    if labels.ndim == 1 and len(present) <= 2:
        if len(present) == 2 and pos_label not in present:
            raise InputError(f"pos_label={shown(pos_label)} is not one of {shown(present)}")
        if shape != labels.shape:
            raise InputError(f"{mismatch} two labels at most: pass one column, as y_score[:, 1]")
    elif pos_label != 1:
        raise InputError("pos_label is fixed to 1 for multi-class and multi-label y_true")
    elif labels.ndim == 1:
        if shape[1:] != (len(present),):
            raise InputError(f"{mismatch} {len(present)} labels, and each needs a column")
        return labels[:, None] == np.array(present, labels.dtype)
    elif len(present) > 2 or isinstance(present[0], str | bytes):
        raise InputError(f"a two-dimensional y_true must hold 0 and 1, but has {shown(present)}")
    elif shape != labels.shape:
        raise InputError(f"{mismatch} shape {labels.shape}")
    if pos_label not in present:
        return np.zeros(labels.shape, bool)
    return labels == present[present.index(pos_label)]


def _present_labels(labels: Array) -> list[Any]:
    """The distinct labels in order. Two numbers, the usual case, are found without a sort."""
    if labels.dtype.kind in "biuf":
        low, high = labels.min(), labels.max()
        if low == high:
            return [low.item()]
        if (labels.dtype.kind != "f" and int(high) - int(low) == 1) or (
            np.count_nonzero(labels == low) + np.count_nonzero(labels == high) == labels.size
        ):
            return [low.item(), high.item()]
    elif labels.dtype.kind == "O":
        return sorted(set(labels.ravel().tolist()))
    return np.unique(labels).tolist()
