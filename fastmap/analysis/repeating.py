"""Rankings of a data set whose images are repeated by weights, from the ranking already made.

Weights are int32 by [resample, image]. Each resample's classes follow those of the one before, so
that one call of a kernel serves several, and Python's share of the work stays small.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastmap.analysis.outcomes import images_of
from fastmap.curves import Curves
from fastmap.engine.lanes import pack_lanes
from fastmap.engine.ordering import Ranking, rank_detections, rank_hits
from fastmap.engine.standings import Gaps, Standings
from fastmap.errors import InputError
from fastmap.kernels.repeats import repeat_hits, sum_weights
from fastmap.rules import Protocol
from fastmap.tables import MOST_RECORDS, Array, offsets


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


class Blocks:
    """A ranking's images by place, and the block of each detection that has a hit."""

    def __init__(self, curves: Curves) -> None:
        protocol, ranking, gaps = curves.protocol, curves.ranking, curves.gaps()
        if protocol.max_per_class is not None:
            ranking = rank_hits(curves.uncapped, protocol.score_ties, curves.threads)
            gaps = Gaps(ranking, curves.lanes, None, curves.threads)
        table, standings = ranking.table, gaps.standings(np.ones_like(curves.lanes.counted[0]))
        order = rank_detections(table, protocol.score_ties, curves.threads).rows
        self.ranking, self.class_starts, places = ranking, standings.starts, standings.places
        self.images, self.bands = images_of(table.starts).take(order), table.bands.take(order)
        # A detection's hits become one, since each lane is set in one of them at most.
        first_hits = np.flatnonzero(np.diff(places, prepend=-1))
        self.places, self.ranks = places[first_hits], ranking.ranks[first_hits]
        self.true, self.absorbed = (
            np.bitwise_or.reduceat(lanes, first_hits) for lanes in (ranking.true, ranking.absorbed)
        )
        opens = np.ones(len(self.images) + 1, bool)
        alike = np.flatnonzero(self.images[1:] == self.images[:-1])
        earlier, later = (table.scores[order[alike + step]] for step in (0, 1))
        opens[alike[earlier == later] + 1] = False
        opens[self.class_starts] = True
        edges = np.flatnonzero(opens)
        following = np.searchsorted(edges, self.places, side="right")
        self.starts, self.stops = edges[following - 1], edges[following]
        # Of true positives in a row the last has the best precision, which is all an envelope sees.
        self.merged = (self.stops - self.starts == 1) & (protocol.interpolation != "none")

    def within(self, cap: int | None) -> Array:
        return self.ranks < (MOST_RECORDS if cap is None else min(cap, MOST_RECORDS))

    def plan(self, kept_places: Array, hits: Array) -> Plan:
        kept = np.flatnonzero(kept_places)
        before = np.zeros(len(kept_places) + 1, np.int32)
        np.cumsum(kept_places, out=before[1:])
        places, starts = self.places[hits], self.starts[hits]
        block_hits = np.searchsorted(starts, starts, side="right") - np.arange(len(starts))
        return Plan(
            self.images.take(kept),
            before[self.class_starts].astype(np.int64),
            np.searchsorted(places, self.class_starts).astype(np.int64),
            before[places],
            self.images[places],
            before[starts],
            before[self.stops[hits]] - before[starts],
            np.where(self.merged[hits], 0, block_hits).astype(np.int32),
        )


class Repeater:
    """Ranks resamples, with only the places and hits that can change one area range's curve."""

    def __init__(self, curves: Curves, blocks: Blocks, area: int, cap: int | None) -> None:
        self.ranking, self.class_cap = curves.ranking, curves.protocol.max_per_class
        counted, own_lanes = curves.lanes.counted[area], _lanes_of(curves.protocol, area)
        # A detection outside the range is ignored in every lane where it is no true positive.
        true, outside = blocks.true & own_lanes, ~counted[blocks.bands[blocks.places]]
        absorbed = blocks.absorbed & own_lanes | (own_lanes & ~true) * outside[:, None]
        # Figures take precision only at the largest cap, so a lower one need only filter hits.
        hits = true.any(axis=1) & blocks.within(cap)
        kept, never_wrong = counted.take(blocks.bands), (absorbed == own_lanes).all(axis=1)
        kept[blocks.places] = hits | ~never_wrong
        hits |= absorbed.any(axis=1) & ~never_wrong
        self.true, self.absorbed, self.plan = true[hits], absorbed[hits], blocks.plan(kept, hits)
        if self.class_cap is not None:  # It counts ignored detections too.
            self.whole_plan = blocks.plan(np.ones_like(kept), hits)

    def rank(self, weights: Array) -> tuple[Ranking, Standings]:
        starts, hit_starts, sources, places, copies = self.plan.repeat(weights)
        if self.class_cap is not None:
            whole_starts, _, _, whole_places, _ = self.whole_plan.repeat(weights)
            stops = whole_starts[:-1] + min(self.class_cap, MOST_RECORDS)
            room = np.repeat(stops, np.diff(hit_starts)) - whole_places
            kept = room > 0
            hit_starts, copies = offsets(kept)[hit_starts], np.minimum(copies, room)[kept]
            sources, places = sources[kept], places[kept]
        lanes = self.true.take(sources, 0), self.absorbed.take(sources, 0)
        return _repeated(self.ranking, starts, hit_starts, places, copies, *lanes)


class Tally:
    """Stands in for `Repeater` where only recall is wanted.

    Recall does not depend on order, so a class's hits with the same lanes are one heavy hit.
    """

    def __init__(self, curves: Curves, blocks: Blocks, area: int, cap: int | None) -> None:
        self.ranking, true = curves.ranking, blocks.true & _lanes_of(curves.protocol, area)
        hits = np.flatnonzero(true.any(axis=1) & blocks.within(cap))
        places, true, absorbed = blocks.places[hits], true[hits], (blocks.absorbed & true)[hits]
        categories = np.searchsorted(blocks.class_starts, places, side="right") - 1
        keys = np.vstack([true.T, absorbed.T, categories.astype(np.uint64)])
        order = np.lexsort(keys)
        opens = np.append(True, np.diff(keys[:, order]).any(axis=0))[: len(order)]
        self.images, firsts = blocks.images[places[order]], order[opens]
        self.starts = np.append(np.flatnonzero(opens), len(order)).astype(np.int64)
        self.lanes = true[firsts], absorbed[firsts]
        self.class_sizes = np.bincount(categories[firsts], minlength=curves.table.category_count)

    def rank(self, weights: Array) -> tuple[Ranking, Standings]:
        copies = sum_weights(self.images, self.starts, weights).ravel()
        starts = offsets(np.tile(self.class_sizes, len(weights)))
        lanes = (np.tile(own, (len(weights), 1)) for own in self.lanes)
        return _repeated(
            self.ranking, starts, starts, np.zeros(len(copies), np.int32), copies, *lanes
        )


def _lanes_of(protocol: Protocol, area: int) -> Array:
    flags = np.zeros((1, len(protocol.area_ranges), len(protocol.iou_thresholds)), bool)
    flags[0, area] = True
    return pack_lanes(flags)


def _repeated(
    ranking: Ranking, starts: Array, hit_starts: Array, places: Array, copies: Array, *lanes: Array
) -> tuple[Ranking, Standings]:
    ranks, (true, absorbed) = np.zeros_like(places), lanes
    return (
        replace(ranking, hit_starts=hit_starts, ranks=ranks, true=true, absorbed=absorbed),
        Standings(starts, places, None, copies.astype(np.int32, copy=False)),
    )
