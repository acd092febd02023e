"""The engine's middle steps on plain arrays: `match` and `average_precision`."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from fastmap.arguments import finite_array, flag_array
from fastmap.curves import Curves
from fastmap.engine.lanes import Lanes, in_lane
from fastmap.engine.match_table import Hits, MatchTable, Objects
from fastmap.engine.matching import Pairs, match_candidates
from fastmap.engine.selection import kinds_and_bands
from fastmap.errors import InputError, check_option, shown
from fastmap.kernels.sorting import descending_order
from fastmap.protocols import TEXTBOOK, VOC07, resolve
from fastmap.rules import Protocol
from fastmap.tables import MOST_RECORDS, Array


@dataclass(frozen=True)
class Matches:
    """By detection, in input order; by [threshold, detection] if several thresholds were given."""

    objects: Array  # The object that each detection took, or -1.
    true_positive: Array
    ignored: Array  # It took a crowd or an ignored object, so it is neither true nor false.


def _one_image(count: int) -> tuple[Array, Array, Array]:
    """The starts, rows and classes of `count` records in one image and class."""
    return (
        np.array([0, count], np.int64),
        np.arange(count, dtype=np.int32),
        np.zeros(count, np.int32),
    )


def match(
    ious: Any,
    scores: Any,
    iou_thresholds: Any = 0.5,
    *,
    crowd: Any = None,
    ignore: Any = None,
    protocol: str | Protocol = "coco",
) -> Matches:
    """Match one image's detections of one class to its objects, greedily by falling score.

    `ious` is any (detections, objects) similarity. `crowd` and `ignore` flag objects. The protocol
    gives the rules on ties, crowds and second choices; its caps and area ranges do not apply.
    """
    rules = resolve(protocol, iou_thresholds=iou_thresholds, area_ranges=TEXTBOOK.area_ranges)
    values, score_values = finite_array(ious, "ious", 2), finite_array(scores, "scores", 1)
    if len(values) != len(score_values):
        raise InputError(f"ious has {len(values)} rows, but there are {len(score_values)} scores")
    object_count, lanes = values.shape[1], Lanes(rules)
    bands = lanes.bands(np.zeros(object_count))
    crowds, ignored = (
        flag_array(crowd, "crowd", object_count),
        flag_array(ignore, "ignore", object_count),
    )
    kinds = kinds_and_bands(bands, crowds, None, ignored, rules)
    order = descending_order(score_values)
    candidates = values >= lanes.floor
    if rules.crowds == "drop":
        candidates &= ~crowds
    places, targets = np.divmod(np.flatnonzero(candidates[order]), max(1, object_count))
    pairs = Pairs(places.astype(np.int32), targets.astype(np.int32), values[order[places], targets])
    objects = Objects(*_one_image(object_count), bands, kinds)
    hits = match_candidates(pairs, score_values[order], objects, lanes, rules)

    shape = (len(rules.iou_thresholds), len(order))
    taken, true_positive = np.full(shape, -1), np.zeros(shape, bool)
    rows, either = order[hits.detections], hits.true | hits.absorbed
    for lane in range(shape[0]):
        won = in_lane(either, lane)
        taken[lane, rows[won]] = hits.objects[won]
        true_positive[lane, rows[in_lane(hits.true, lane)]] = True
    columns = (taken, true_positive, (taken >= 0) & ~true_positive)
    return Matches(*(column if np.ndim(iou_thresholds) else column[0] for column in columns))


@cache
def _interpolations() -> dict[str, Protocol]:
    plain = Protocol("average precision", score_ties="image")
    sampled = plain.replace(interpolation="sampled")
    return {
        "all-point": plain,
        "101-point": sampled,
        "11-point": sampled.replace(recall_thresholds=VOC07.recall_thresholds),
        "none": plain.replace(interpolation="none"),
    }


def average_precision(
    true_positive: Any,
    scores: Any = None,
    object_count: int | None = None,
    *,
    interpolation: str = "all-point",
) -> float:
    """The AP of one class's detections; NaN if there is nothing to find.

    Args:
        true_positive: A flag for each detection.
        scores: Their scores, with ties in input order. By default they are in rank order already.
        object_count: The number of objects, found or not. By default, all were found.
        interpolation: "all-point" (the area under the envelope), "101-point" (COCO), "11-point"
            (VOC 2007) or "none" (the mean precision at the true positives).
    """
    rules = _interpolations()
    check_option("interpolation", interpolation, rules)
    flags = finite_array(true_positive, "true_positive", 1)
    values = np.zeros(len(flags)) if scores is None else finite_array(scores, "scores", 1)
    if len(values) != len(flags):
        raise InputError(f"there are {len(flags)} flags, but {len(values)} scores")
    found = np.flatnonzero(flags).astype(np.int32)
    if (others := found[flags[found] != 1]).size:
        raise InputError(f"true_positive[{others[0]}] is {flags[others[0]]}, not true or false")
    total = len(found) if object_count is None else object_count
    if not (len(found) <= total <= MOST_RECORDS and total == int(total)):
        raise InputError(
            f"object_count is {shown(total)}, but must be a whole number from {len(found)} "
            f"(the true positives) to {MOST_RECORDS:,}"
        )
    if not len(found):
        return 0.0 if total else float("nan")

    ones = np.ones((len(found), 1), np.uint64)
    hits = Hits(found, found, np.ones(len(found)), ones, np.zeros_like(ones))
    bands = np.ones(len(flags), np.uint8)  # The band of every area from 0 up.
    objects = Objects(*_one_image(len(found)), bands[: len(found)], np.zeros(len(found), np.uint8))
    starts, rows, zeros = _one_image(len(flags))
    table = MatchTable(
        1, starts, rows, zeros, np.ascontiguousarray(values), bands, zeros, objects, hits
    )
    curves = Curves(table, rules[interpolation], 1)
    curves.totals[:] = total  # Missed objects need no rows.
    samples = curves.average_precision(0).samples
    assert samples is not None
    return float(samples.mean())
