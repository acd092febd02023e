"""From a ranking of hits and misses to precision and recall."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate

from fastmap.reference.geometry import Record


def best_first(results: Iterable[Record]) -> list[Record]:
    """Equal scores keep their order."""
    return sorted(results, key=lambda result: -result["score"])


def envelope(precisions: Sequence[float]) -> list[float]:
    """Replace each precision by the highest at that rank or later."""
    return list(accumulate(reversed(precisions), max))[::-1]


def evenly_spaced(first: float, last: float, count: int) -> list[float]:
    """Round as `numpy.linspace` does: its 0.35000000000000003 is out of reach of 7 / 20."""
    return [first + k * ((last - first) / (count - 1)) for k in range(count - 1)] + [last]


def mean(values: Iterable[float]) -> float:
    listed = list(values)
    return math.fsum(listed) / len(listed) if listed else math.nan
