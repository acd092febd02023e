"""Where each hit stands among the detections that count. See kernels/standings.pyx."""

from dataclasses import dataclass

import numpy as np

from fastmap.engine.lanes import Lanes
from fastmap.engine.ordering import Ranking
from fastmap.kernels.standings import add_up_gaps, count_gaps
from fastmap.tables import MOST_RECORDS, Array
from fastmap.threads import run_rows


@dataclass(frozen=True, eq=False, repr=False)
class Standings:
    """A place is the number of counted detections that come earlier, class after class."""

    starts: Array  # int64 (classes + 1,): each class's first place.
    places: Array  # int32 by hit
    counted: Array | None  # uint8 by hit: whether its own detection takes a place.
    copies: Array | None = None  # int32, in a resample: how many times in a row each hit stands.


class Gaps:
    """The detections under a cap that lie between hits, counted by band."""

    def __init__(self, ranking: Ranking, lanes: Lanes, cap: int | None, threads: int) -> None:
        self._ranking, bands = ranking, lanes.possible_bands
        size = len(ranking.table.scores)
        rank_limit = MOST_RECORDS if cap is None else min(cap, MOST_RECORDS)

        def count(rows: slice) -> tuple[Array, Array, Array]:
            return count_gaps(ranking, len(bands) - 1, rank_limit, rows.start, rows.stop)

        # Each thread has counts of its own, which together should not outgrow the table.
        pieces = run_rows(count, size, min(threads, 2 + size // (1 + len(ranking.scores))))
        self._rows = [
            (bands[row], counts[row]) for counts, occurs, _ in pieces for row in occurs.nonzero()[0]
        ]
        # By class; -inf for an empty one.
        self.top_scores = np.max([tops for _, _, tops in pieces], axis=0)

    def standings(self, counted: Array) -> Standings:
        """`counted` flags the bands that count."""
        rows = [row for band, row in self._rows if counted[band]]
        return Standings(*add_up_gaps(rows, self._ranking.hit_starts, self._ranking.bands, counted))
