"""Evaluates a data set whose images are repeated by weights, in the table that is already ranked.

A resample equals the data set in which each image's copies stand side by side. Several resamples
are traced at once, as further classes, so that Python's share of the work stays small.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fastmap.analysis.outcomes import images_of
from fastmap.curves import Curves
from fastmap.errors import InputError
from fastmap.figures import Figure, headline
from fastmap.grouping import group_rows
from fastmap.kernels.matching import Kind
from fastmap.kernels.repeats import repeat_hits, sum_weights
from fastmap.lanes import pack_lanes
from fastmap.ordering import Ranking, rank_table
from fastmap.result import Result
from fastmap.tables import MOST_RECORDS, Array, offsets

_CELLS_PER_BATCH = 200_000  # Hits, images and per-class values.


@dataclass(frozen=True)
class Plan:
    """Some places of a ranking, renumbered, and some hits among them. Columns are int32.

    A block is a run of places with one class, image and score.
    """

    images: Array  # by place
    starts: Array  # int64 (classes + 1,)
    hit_starts: Array  # int64 (classes + 1,)
    hit_places: Array
    hit_images: Array
    block_starts: Array  # by hit
    block_sizes: Array
    block_hits: Array  # The hits in the block, or 0 where copies may be merged into one hit.

    def repeat(self, weights: Array) -> tuple[Array, ...]:
        most = int(weights.max(initial=0))
        if len(weights) * len(self.images) * most > MOST_RECORDS:  # A loose bound, but a free one.
            places = sum_weights(self.images, self.starts, weights).sum()
            if places > MOST_RECORDS:
                raise InputError(f"a resample has over {MOST_RECORDS:,} detections, the limit")
        in_blocks = self.hit_images[self.block_hits > 0]
        room = len(weights) * len(self.hit_images) + int(weights[:, in_blocks].sum()) + 1
        return repeat_hits(self, weights, room)


class _Blocks:
    """A ranking's images by place, and the block of each detection that has a hit."""

    def __init__(self, ranking: Ranking, may_merge: bool) -> None:
        table, places = ranking.table, ranking.hit_places
        self.ranking, self.images = ranking, images_of(table.starts).take(ranking.order)
        # A detection's hits become one, since each lane is set in one of them at most.
        first_hits = np.flatnonzero(np.diff(places, prepend=-1))
        self.places, self.ranks = places[first_hits], ranking.hit_ranks[first_hits]
        self.true, self.absorbed = (
            np.bitwise_or.reduceat(lanes, first_hits) for lanes in (ranking.true, ranking.absorbed)
        )
        opens = np.ones(len(self.images) + 1, bool)
        alike = np.flatnonzero(self.images[1:] == self.images[:-1])
        earlier, later = (table.scores[ranking.order[alike + step]] for step in (0, 1))
        opens[alike[earlier == later] + 1] = False
        opens[ranking.starts] = True
        edges = np.flatnonzero(opens)
        following = np.searchsorted(edges, self.places, side="right")
        self.starts, self.stops = edges[following - 1], edges[following]
        self.merged = (self.stops - self.starts == 1) & may_merge

    def plan(self, kept_places: Array, hits: Array) -> Plan:
        kept = np.flatnonzero(kept_places)
        before = np.zeros(len(kept_places) + 1, np.int32)
        np.cumsum(kept_places, out=before[1:])
        places, starts = self.places[hits], self.starts[hits]
        block_hits = np.searchsorted(starts, starts, side="right") - np.arange(len(starts))
        return Plan(
            self.images.take(kept),
            before[self.ranking.starts].astype(np.int64),
            np.searchsorted(places, self.ranking.starts).astype(np.int64),
            before[places],
            self.images[places],
            before[starts],
            before[self.stops[hits]] - before[starts],
            np.where(self.merged[hits], 0, block_hits).astype(np.int32),
        )


class _Curve:
    """One area range under one cap, cut down to the places and hits that can change it."""

    def __init__(
        self, curves: Curves, blocks: _Blocks, area: int, cap: int | None, with_precision: bool
    ) -> None:
        self.curves, self.area, self.cap, self.with_precision = curves, area, cap, with_precision
        protocol, ranking, counted = curves.protocol, blocks.ranking, curves.lanes.counted[area]
        flags = np.zeros((1, len(protocol.area_ranges), len(protocol.iou_thresholds)), bool)
        flags[0, area] = True
        own_lanes = pack_lanes(flags)
        # A detection outside the range is ignored in every lane where it is no true positive.
        true, outside = blocks.true & own_lanes, ~counted[ranking.bands[blocks.places]]
        absorbed = blocks.absorbed & own_lanes | (own_lanes & ~true) * outside[:, None]
        within_cap = blocks.ranks < (MOST_RECORDS if cap is None else min(cap, MOST_RECORDS))
        hits = true.any(axis=1) & within_cap
        if (
            with_precision
        ):  # Figures take precision only at the largest cap, which matching applied.
            kept = counted.take(ranking.bands)
            never_wrong = (absorbed == own_lanes).all(axis=1)
            kept[blocks.places] = hits | ~never_wrong
            hits |= absorbed.any(axis=1) & ~never_wrong
        else:
            kept = np.zeros(len(ranking.order), bool)
            kept[blocks.places] = hits
        self.true, self.absorbed = true[hits], absorbed[hits]
        self.plan = blocks.plan(kept, hits)
        # The cap for each class counts ignored detections too.
        self.whole_plan = None
        if protocol.max_per_class is not None:
            self.whole_plan = blocks.plan(np.ones_like(kept), hits)

        objects = curves.table.objects
        self.objects = self._by_class(counted[objects.bands])
        self.groups = None
        if protocol.group_weight != 1:
            self.groups = self._by_class(counted[objects.bands] & (objects.kinds == Kind.GROUP))

    def _by_class(self, chosen: Array) -> tuple[Array, Array]:
        """The images of the chosen objects, and where each class starts among them."""
        table = self.curves.table
        categories = np.where(chosen, table.objects.categories, np.int32(-1))
        groups = group_rows(categories, table.category_count)
        return images_of(table.objects.starts)[groups.rows], groups.starts

    def _ranking(self, weights: Array) -> Ranking:
        starts, hit_starts, sources, places, copies = self.plan.repeat(weights)
        if self.whole_plan is not None:
            whole_starts, _, _, whole_places, _ = self.whole_plan.repeat(weights)
            cap = min(self.curves.protocol.max_per_class or 0, MOST_RECORDS)
            room = np.repeat(whole_starts[:-1] + cap, np.diff(hit_starts)) - whole_places
            kept = room > 0
            hit_starts, copies = offsets(kept)[hit_starts], np.minimum(copies, room)[kept]
            sources, places, copies = sources[kept], places[kept], copies.astype(np.int32)
        return replace(
            self.curves.ranking,
            starts=starts,
            hit_starts=hit_starts,
            hit_places=places,
            hit_ranks=np.zeros_like(places),
            hit_copies=copies,
            true=self.true.take(sources, 0),
            absorbed=self.absorbed.take(sources, 0),
        )

    def trace(self, weights: Array) -> dict[str, Array]:
        """AP and AR by [threshold, resample, class]; NaN for a class without objects."""
        protocol = self.curves.protocol
        totals = counts = sum_weights(*self.objects, weights).ravel()
        if self.groups is not None:
            groups = sum_weights(*self.groups, weights).ravel()
            totals = counts - groups + groups * protocol.group_weight
        shape = len(protocol.area_ranges), len(counts)
        curves = self.curves.reranked(
            self._ranking(weights),
            np.broadcast_to(counts, shape),
            np.broadcast_to(totals.astype(np.float64), shape),
        )
        measure = curves.average_precision if self.with_precision else curves.recall
        curve = measure(self.area, self.cap)
        thresholds = len(protocol.iou_thresholds)
        values = np.full((2, thresholds, len(counts)), np.nan)
        values[0][:, curve.categories] = curve.recall
        if curve.samples is not None:
            values[1][:, curve.categories] = curve.samples[:, 0]
        recall, precision = values.reshape(2, thresholds, len(weights), -1)
        return {"AR": recall, "AP": precision}


def _mean_of_defined(values: Array) -> Array:
    defined = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.where(defined, values, 0).sum(axis=1) / defined.sum(axis=1)


class Resampler:
    """Gives some of a result's figures under any weights for its images."""

    def __init__(self, result: Result, figures: Mapping[str, Figure]) -> None:
        curves, protocol = result.curves, result.protocol
        self.figures, self.legend, self.protocol = figures, result.legend, protocol
        ranking = curves.ranking
        if protocol.max_per_class is not None:
            if protocol.interpolation == "trapezoid-sloped":
                raise InputError("max_per_class with the sloped trapezoid cannot be resampled")
            ranking = rank_table(curves.uncapped, protocol.score_ties, curves.threads)
        # Of true positives in a row the last has the best precision, which is all an envelope sees.
        blocks = _Blocks(ranking, may_merge=protocol.interpolation != "none")
        self.headline = headline(protocol)
        measures = defaultdict(set)
        for figure in (self.headline, *figures.values()):
            measures[figure.area, figure.cap].add(figure.measure)
        self._curves = {
            place: _Curve(curves, blocks, *place, "AP" in wanted)
            for place, wanted in measures.items()
        }
        table = curves.table
        cells = len(blocks.places) + len(table.starts) + len(ranking.order) // 64
        cells += table.category_count * len(protocol.iou_thresholds) * 2
        if "trapezoid" in protocol.interpolation:
            cells += table.category_count * len(protocol.iou_thresholds) * 32
        self.batch = max(1, _CELLS_PER_BATCH // cells)

    def _by_class(self, figure: Figure, traced: Mapping[str, Array]) -> Array:
        values = traced[figure.measure][figure.threshold_rows(self.protocol)]
        return values.mean(axis=0) if len(values) else np.full(values.shape[1:], np.nan)

    def _mean(self, figure: Figure, traced: Mapping[str, Array], weights: Array) -> Array:
        if figure.crowd_index is not None:
            index, (low, high) = self.legend.crowd_index, figure.crowd_index
            level = False if index is None else (low <= index) & (index < high)
            traced = self._curves[figure.area, figure.cap].trace(weights * level)
            return _mean_of_defined(self._by_class(figure, traced)).round(4)
        values = self._by_class(figure, traced)
        if figure.frequency is not None:
            groups = np.array(self.legend.frequencies or [""] * values.shape[1], dtype=str)
            values = values[:, groups == figure.frequency]
        return _mean_of_defined(values)

    def evaluate(self, weights: Array) -> tuple[Array, Array]:
        """For int32 weights by [resample, image]: each resample's figures, and its classes' AP."""
        traced = {place: curve.trace(weights) for place, curve in self._curves.items()}
        means = [self._mean(f, traced[f.area, f.cap], weights) for f in self.figures.values()]
        whole = self.headline
        return np.transpose(means), self._by_class(whole, traced[whole.area, whole.cap])
