"""The AP lost to each kind of error: TIDE (Bolya, Foley, Hays and Hoffman, ECCV 2020).

Each kind is put right on its own, and the loss is what AP then gains. So losses do not add up.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from fastmap.analysis.matches import stated_classes
from fastmap.analysis.outcomes import (
    FALSE,
    IGNORED,
    TRUE,
    Outcomes,
    as_bands,
    evaluation_of,
    images_of,
    outcomes,
)
from fastmap.analysis.overlaps import map_overlaps
from fastmap.curves import Curves
from fastmap.engine.averaging import means
from fastmap.engine.lanes import UNCOUNTED, Lanes
from fastmap.engine.match_table import Hits
from fastmap.engine.matching import Pairs
from fastmap.errors import InputError, shown
from fastmap.figures import headline
from fastmap.kernels.blame import Blame, blame_detections
from fastmap.kernels.matching import Kind
from fastmap.result import JSON_VERSION, Result, json_ready
from fastmap.tables import Array
from fastmap.text import Row, format_table
from fastmap.threads import run_tasks

ERROR_KINDS = ("class", "localisation", "both", "duplicate", "background", "missed")
TOTALS = ("false positives", "false negatives")


@dataclass(frozen=True)
class ErrorBreakdown:
    """`lost` and `counts` hold the six kinds, then all false positives and all false negatives."""

    iou_threshold: float
    background_threshold: float
    ap: float  # The mAP at `iou_threshold`.
    lost: dict[str, float]
    counts: dict[str, int]

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON types, with None where a figure is undefined."""
        return json_ready({"version": JSON_VERSION, **asdict(self)})

    def __str__(self) -> str:
        rows: list[Row] = [(kind, lost, self.counts[kind]) for kind, lost in self.lost.items()]
        title = f"AP at {self.iou_threshold:.4g} is {self.ap:.4f}"
        return f"{title}\n\n{format_table([('error', 'AP lost', 'count'), *rows])}"


def _suspects(result: Result, lane: Outcomes) -> tuple[Array, Array]:
    """Flags for the detections that a fix could make true positives, and all detections' classes.

    As in TIDE these include ignored ones, and those of a class that the image is not verified for.
    """
    table, protocol = lane.table, lane.protocol
    if not protocol.verified_only:
        return (lane.statuses != TRUE) & (table.categories >= 0), table.categories
    categories = stated_classes(result)
    capped = (table.categories < 0) & (result.curves.uncapped.categories >= 0)
    capped &= table.bands != UNCOUNTED
    if protocol.max_detections:
        capped |= table.ranks >= min(max(protocol.max_detections), len(capped))
    if (
        protocol.max_per_image is not None
        and np.diff(table.starts).max(initial=0) > protocol.max_per_image
    ):
        places = np.arange(len(capped)) - table.starts[images_of(table.starts)]
        capped |= places >= protocol.max_per_image
    return (lane.statuses != TRUE) & (categories >= 0) & ~capped, categories


def _blame(result: Result, lane: Outcomes, background: float) -> tuple[Array, Array, Array]:
    """Each detection's blame; and the detections that a fix would promote, with their objects."""
    evaluation = evaluation_of(result, "an error breakdown")
    table, missed = lane.table, lane.missed()
    suspects, categories = _suspects(result, lane)
    blames = np.full(len(suspects), Blame.BACKGROUND.value, np.uint8)
    targets = np.full(len(suspects), -1, np.int32)
    needed = float(Lanes(lane.protocol).threshold_edges[0])

    def judge(pairs: Pairs) -> None:
        classes = categories, table.objects.categories
        blame_detections(*pairs, *classes, background, needed, blames, targets)

    map_overlaps(evaluation, lane, suspects, lane.counted, background, judge, result.curves.threads)
    # Of all the errors that aim at a missed object, only the best scored can become its match.
    claimants = np.flatnonzero(np.append(missed, False)[targets])
    claimants = claimants[np.argsort(-table.scores[claimants], kind="stable")]
    objects, firsts = np.unique(targets[claimants], return_index=True)
    return blames, claimants[firsts], objects


class _Fixer:
    """Gives the mAP of the lane with some detections or objects removed, or some promoted."""

    def __init__(self, result: Result, lane: Outcomes) -> None:
        # The caps have been applied, and stay as they were.
        self.lane, self.protocol = lane, replace(lane.protocol, max_per_class=None)
        objects, hits = lane.table.objects, lane.table.hits
        self.objects = replace(objects, bands=as_bands(lane.counted))
        self.true_positives = hits.detections[lane.hits], hits.objects[lane.hits]
        nothing = np.empty(0, np.int32)
        self.curves = self._curves(
            lane.statuses != IGNORED, nothing, nothing, result.curves.threads
        )

    def _curves(self, kept: Array, promoted: Array, targets: Array, threads: int = 1) -> Curves:
        table = self.lane.table
        categories = table.categories | np.subtract(kept, 1, dtype=np.int32)
        categories[promoted] = self.objects.categories[targets]
        detections, objects = map(np.append, self.true_positives, (promoted, targets))
        order = np.argsort(detections)
        detections, objects = detections[order].astype(np.int32), objects[order]
        is_group = (self.objects.kinds[objects] == Kind.GROUP.value).astype(np.uint64)[:, None]
        hits = Hits(detections, objects, np.ones(len(objects)), np.ones_like(is_group), is_group)
        bands = as_bands(np.ones_like(kept))
        fixed = replace(table, categories=categories, bands=bands, objects=self.objects, hits=hits)
        return Curves(fixed, self.protocol, threads)

    def _ap(self, curves: Curves) -> float:
        figure = headline(self.protocol)
        return means(curves, [figure])[figure]

    def promoting(self, removed: Array, promoted: Array, targets: Array) -> float:
        return self._ap(self._curves((self.lane.statuses != IGNORED) & ~removed, promoted, targets))

    def without_detections(self, removed: Array) -> float:
        curves = self.curves
        table = replace(curves.table, bands=as_bands(~removed))
        ranking = replace(curves.ranking, table=table, bands=table.bands[curves.ranking.positions])
        return self._ap(curves.reranked(ranking, curves.object_counts, curves.totals))

    def without_objects(self, removed: Array) -> float:
        curves, objects = self.curves, self.objects
        weights = np.where(objects.kinds == Kind.GROUP.value, self.protocol.group_weight, 1)
        kept, classes = self.lane.counted & ~removed, curves.table.category_count
        totals = np.bincount(objects.categories[kept], weights[kept], classes).astype(np.float64)
        return self._ap(curves.reranked(curves.ranking, curves.object_counts, totals[None]))


def error_breakdown(
    result: Result, iou_threshold: float | None = None, background_threshold: float = 0.1
) -> ErrorBreakdown:
    """What each kind of error costs in mAP at one IoU threshold.

    Args:
        background_threshold: A detection that overlaps no object by more lies on the background.
    """
    lane = outcomes(result, iou_threshold)
    if not isinstance(background_threshold, Real) or not (
        0 <= float(background_threshold) <= lane.iou_threshold
    ):
        raise InputError(
            f"background_threshold must lie between 0 and the IoU threshold, "
            f"{lane.iou_threshold:g}, but is {shown(background_threshold)}"
        )
    blames, promoted, targets = _blame(result, lane, float(background_threshold))
    fixer, false, unfound = _Fixer(result, lane), lane.kept(FALSE), lane.missed()
    overlooked = unfound.copy()
    overlooked[targets] = False

    flags = {ERROR_KINDS[blame]: false & (blames == blame.value) for blame in Blame}
    flags |= {"missed": overlooked, TOTALS[0]: false, TOTALS[1]: unfound}
    fixes: dict[str, Callable[[], float]] = {
        kind: partial(fixer.without_detections, removed) for kind, removed in flags.items()
    }
    for blame in (Blame.CLASS, Blame.LOCALISATION):
        kind, own = ERROR_KINDS[blame], blames[promoted] == blame.value
        fixes[kind] = partial(fixer.promoting, flags[kind], promoted[own], targets[own])
    for kind in ("missed", TOTALS[1]):
        fixes[kind] = partial(fixer.without_objects, flags[kind])
    unfixed = partial(fixer.without_objects, np.zeros_like(unfound))
    threads = result.curves.curve_threads
    *fixed, ap = run_tasks(lambda fix: fix(), [*fixes.values(), unfixed], threads)
    return ErrorBreakdown(
        lane.iou_threshold,
        float(background_threshold),
        ap,
        {kind: value - ap for kind, value in zip(fixes, fixed, strict=True)},
        {kind: int(np.count_nonzero(own)) for kind, own in flags.items()},
    )
