"""Stable grouping of rows by image or class, and cutting groups into even tasks."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fastmap import memory
from fastmap.kernels.columns import count_groups, scatter_groups
from fastmap.tables import Array, offsets
from fastmap.threads import run_rows, run_tasks


@dataclass(frozen=True, eq=False, repr=False)
class Groups:
    starts: Array  # int64 (groups + 1,)
    rows: Array  # int32: group g is rows[starts[g]:starts[g + 1]].


def group_rows(
    groups: Array, group_count: int, threads: int = 1, *, visit: Array | None = None
) -> Groups:
    """Group the rows, in the order of `visit` if given. Rows of a negative group are left out."""

    def count(piece: slice) -> tuple[slice, Array]:
        counts = np.zeros(group_count, np.int64)
        count_groups(groups, visit, piece.start, piece.stop, counts)
        return piece, counts

    pieces = run_rows(count, len(groups if visit is None else visit), threads)
    starts = offsets(np.sum([counts for _, counts in pieces], axis=0))
    rows = memory.empty(starts[-1], np.int32)
    tasks, places = [], starts[:-1].copy()
    for piece, counts in pieces:
        tasks.append((piece.start, piece.stop, places))
        places = places + counts
    run_tasks(lambda task: scatter_groups(groups, visit, *task, rows), tasks, threads)
    return Groups(starts, rows)


def even_groups(starts: Array, size: int) -> list[tuple[int, int]]:
    """Cut the groups into (first, stop) runs of about `size` rows; at least one run."""
    total, groups = int(starts[-1]), len(starts) - 1
    if total <= size:
        return [(0, groups)]
    pieces = -(-total // (2 * size)) * 2  # An odd count would leave one of two threads idle.
    cuts = np.searchsorted(starts, np.arange(1, pieces) * total // pieces).tolist()
    return list(pairwise(sorted({0, *cuts, groups})))


def group_members(starts: Array, groups: Array) -> tuple[Array, Array]:
    """The new starts, and the old positions, of the members of the chosen groups in turn."""
    sizes = starts[groups + 1] - starts[groups]
    new_starts = offsets(sizes)
    return new_starts, np.repeat(starts[groups] - new_starts[:-1], sizes) + np.arange(
        new_starts[-1]
    )
