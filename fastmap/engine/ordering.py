"""Ranks each class's hits, or all its detections, by falling score across all images."""

from dataclasses import dataclass, replace

import numpy as np

from fastmap import memory
from fastmap.engine.grouping import Groups, even_groups, group_rows
from fastmap.engine.lanes import UNCOUNTED
from fastmap.engine.match_table import MatchTable
from fastmap.kernels.ordering import follow_hits
from fastmap.kernels.sorting import sort_groups, sort_keys
from fastmap.kernels.standings import BUCKETS_PER_HIT, fill_buckets
from fastmap.tables import Array
from fastmap.threads import run_rows, run_tasks

_ROWS_PER_TASK = 15_000


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """A match table's hits in rank order, class by class. A detection's hits stand together."""

    table: MatchTable
    turns: Array | None  # By position: the order of equal scores, unless it is the table's own.
    hit_starts: Array  # int64 (classes + 1,)
    hit_turns: Array  # int32, like the next two.
    positions: Array
    ranks: Array
    bands: Array
    scores: Array
    true: Array
    absorbed: Array
    buckets: Array  # See kernels/standings.pyx.


def _turns(table: MatchTable, score_ties: str) -> Array | None:
    return table.rows if score_ties == "input" and len(table.rows) and table.rows[0] >= 0 else None


def _all_in_turn(turns: Array) -> Array:
    """The order of rising turns. They are distinct and leave few numbers out, so need no sort."""
    order = memory.full(int(turns.max()) + 1, -1, np.int32)
    order[turns] = np.arange(len(turns), dtype=np.int32)
    return order if len(order) == len(turns) else order[order >= 0]


def _longest_first(starts: Array) -> list[tuple[int, int]]:
    """Runs of classes. A common class that came last would keep the other threads waiting."""
    runs = even_groups(starts, _ROWS_PER_TASK)
    return sorted(runs, key=lambda run: starts[run[0]] - starts[run[1]])


def rank_hits(table: MatchTable, score_ties: str, threads: int) -> Ranking:
    hits, turns = table.hits, _turns(table, score_ties)
    categories, scores = memory.empty(len(hits), np.int32), memory.empty(len(hits))

    def gather(rows: slice) -> None:
        positions = hits.detections[rows].astype(np.intp)
        for column, out in ((table.categories, categories), (table.scores, scores)):
            column.take(positions, out=out[rows], mode="clip")  # "raise" would fill a copy first.

    run_rows(gather, len(hits), threads)
    # The sort is stable, so the order of visiting settles ties.
    visit = None if turns is None else sort_keys(turns.take(hits.detections).astype(np.uint64))
    groups = group_rows(categories, table.category_count, threads, visit=visit)
    indexes = memory.empty((3, len(hits)), np.int32)
    true, absorbed = memory.empty((2, *hits.true.shape), np.uint64)
    ranking = Ranking(
        table,
        turns,
        groups.starts,
        hit_turns=indexes[0],
        positions=indexes[1],
        ranks=indexes[2],
        bands=memory.empty(len(hits), np.uint8),
        scores=memory.empty(len(hits)),
        true=true,
        absorbed=absorbed,
        buckets=memory.zeros(BUCKETS_PER_HIT * len(hits) + 2 * table.category_count, np.int32),
    )

    def rank(run: tuple[int, int]) -> None:
        starts = groups.starts[run[0] : run[1] + 1]
        sort_groups(scores, groups.rows, starts)
        follow_hits(ranking, groups.rows, scores, starts[0], starts[-1])
        fill_buckets(ranking, *run, ranking.buckets)

    run_tasks(rank, _longest_first(groups.starts), threads, "Ranking")
    return ranking


def rank_detections(table: MatchTable, score_ties: str, threads: int, fewest: int = 2) -> Groups:
    """Each class's positions in rank order. Those with fewer than `fewest` stay unsorted."""
    turns = _turns(table, score_ties)
    visit = None if turns is None else _all_in_turn(turns)
    groups = group_rows(table.categories, table.category_count, threads, visit=visit)

    def sort(run: tuple[int, int]) -> None:
        starts = groups.starts[run[0] : run[1] + 1]
        if np.diff(starts).max(initial=0) >= fewest:
            sort_groups(table.scores, groups.rows, starts)

    run_tasks(sort, _longest_first(groups.starts), threads)
    return groups


def cap_classes(table: MatchTable, cap: int, threads: int) -> MatchTable:
    """Keep each class's best detections, ties in input order.

    This can follow matching, because a detection's match depends only on better ones.
    """
    groups = rank_detections(table, "input", threads, fewest=cap + 1)
    categories = np.where(table.bands == UNCOUNTED, np.int32(-1), table.categories)
    categories[table.hits.detections] = table.categories[table.hits.detections]
    for category in np.flatnonzero(np.diff(groups.starts) > cap).tolist():
        categories[groups.rows[groups.starts[category] + cap : groups.starts[category + 1]]] = -1
    hits = table.hits.take(categories[table.hits.detections] >= 0)
    return replace(table, categories=categories, hits=hits)
