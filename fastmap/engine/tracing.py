"""The arrays that the peaks kernel reads and fills for one area range and detection cap."""

from dataclasses import dataclass

from fastmap.engine.standings import Standings
from fastmap.tables import Array


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """Columns are the classes that have objects in the area range.

    With recall `steps`, peaks[step, threshold, column] is the best precision from that step to the
    next, and `notes` the score that reaches the step. Without, each true positive has its own slot,
    from slots[column] on: peaks[slot, threshold, 0] is its precision, and `notes` its weight.

    With `means`, one contiguous column of `peaks` serves all, and its envelope's mean is kept.
    """

    categories: Array  # int32 (columns,)
    totals: Array  # float64 (columns,): the weight of the objects to find.
    first_lane: int
    cap: int | None
    epsilon: float
    group_weight: float
    found: Array  # (thresholds, columns): the weight of the true positives.
    wrong: Array  # (thresholds, columns): false positives; filled only along with `peaks`.
    standings: Standings | None = None  # Recall alone needs none, outside a resample.
    top_scores: Array | None = None  # By class; needed for `notes` with `steps`.
    steps: Array | None = None
    slots: Array | None = None
    peaks: Array | None = None
    notes: Array | None = None
    means: Array | None = None  # (columns, thresholds), zeroed.
