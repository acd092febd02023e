"""Ranks each class's detections by falling score, across all images."""

from dataclasses import dataclass, replace

import numpy as np

from fastmap import memory
from fastmap.engine.grouping import Groups, even_groups, group_rows
from fastmap.engine.lanes import UNCOUNTED
from fastmap.engine.match_table import MatchTable
from fastmap.kernels.ordering import follow_order, index_hits
from fastmap.kernels.sorting import sort_groups
from fastmap.tables import Array, offsets
from fastmap.threads import run_tasks

_DETECTIONS_PER_TASK = 60_000


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """A match table in rank order, class by class. A place is an index into `order`."""

    table: MatchTable
    starts: Array  # int64 (classes + 1,)
    order: Array  # int32 positions in the table
    bands: Array  # by place
    hit_starts: Array  # int64 (classes + 1,)
    hit_order: Array  # int32 indexes into table.hits; the columns below follow it.
    hit_places: Array
    hit_ranks: Array
    true: Array
    absorbed: Array
    # int32: how many times in a row each hit stands, in a resample. Every place then counts, so
    # `order` and `bands` are not read, and a detection has one hit at most.
    hit_copies: Array | None = None


def _by_class(table: MatchTable, score_ties: str, threads: int) -> Groups:
    """Group by class, visiting in the order that the stable sort then keeps for equal scores."""
    visit = None
    if score_ties == "input" and len(table.rows) and table.rows[0] >= 0:
        visit = memory.full(int(table.rows.max()) + 1, -1, np.int32)
        visit[table.rows] = np.arange(len(table.rows), dtype=np.int32)
        visit = visit if len(visit) == len(table.rows) else visit[visit >= 0]
    return group_rows(table.categories, table.category_count, threads, visit=visit)


def _longest_first(starts: Array) -> list[tuple[int, int]]:
    """Runs of classes. A common class that came last would keep the other threads waiting."""
    runs = even_groups(starts, _DETECTIONS_PER_TASK)
    return sorted(runs, key=lambda run: starts[run[0]] - starts[run[1]])


def rank_table(table: MatchTable, score_ties: str, threads: int) -> Ranking:
    groups, hits = _by_class(table, score_ties, threads), table.hits
    marks = np.zeros((len(table.scores) // 32 + 1, 2), np.uint32)
    hit_counts = np.zeros(table.category_count, np.int64)
    index_hits(hits.detections, table.categories, marks, hit_counts)
    ranking = Ranking(
        table,
        groups.starts,
        groups.rows,
        memory.empty(len(groups.rows), np.uint8),
        offsets(hit_counts),
        *memory.empty((3, len(hits)), np.int32),
        *memory.empty((2, *hits.true.shape), np.uint64),
    )

    def rank(run: tuple[int, int]) -> None:
        sort_groups(table.scores, groups.rows, groups.starts[run[0] : run[1] + 1])
        follow_order(ranking, *run, marks)

    run_tasks(rank, _longest_first(groups.starts), threads, "Ranking")
    return ranking


def cap_classes(table: MatchTable, cap: int, threads: int) -> MatchTable:
    """Keep each class's best detections, ties in input order.

    This can follow matching, because a detection's match depends only on better ones.
    """
    groups = _by_class(table, "input", threads)
    categories = np.where(table.bands == UNCOUNTED, np.int32(-1), table.categories)
    categories[table.hits.detections] = table.categories[table.hits.detections]

    def drop_tail(category: int) -> None:
        sort_groups(table.scores, groups.rows, groups.starts[category : category + 2])
        categories[groups.rows[groups.starts[category] + cap : groups.starts[category + 1]]] = -1

    run_tasks(drop_tail, np.flatnonzero(np.diff(groups.starts) > cap).tolist(), threads)
    hits = table.hits.take(categories[table.hits.detections] >= 0)
    return replace(table, categories=categories, hits=hits)
