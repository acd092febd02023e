"""Takes the means behind figures, adding in the reference tools' order to get their last bit."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from fastmap import memory
from fastmap.curves import Curves
from fastmap.figures import Figure
from fastmap.tables import Array
from fastmap.threads import run_tasks

Value = TypeVar("Value")


def _reduce(
    curves: Curves, figures: Iterable[Figure], reduce: Callable[[Figure, Array, Array], Value]
) -> dict[Figure, Value]:
    """Reduce each figure's (thresholds, samples, classes) values, tracing each curve once."""
    sharing = defaultdict(list)
    for figure in figures:
        sharing[figure.area, figure.cap].append(figure)

    def reduce_curve(place: tuple[int, int | None]) -> dict[Figure, Value]:
        needs_precision = any(figure.measure == "AP" for figure in sharing[place])
        curve = curves.average_precision(*place) if needs_precision else curves.recall(*place)
        samples = None if curve.samples is None else memory.copy(curve.samples)
        reduced = {}
        for figure in sharing[place]:
            values = curve.recall[:, None] if figure.measure == "AR" or samples is None else samples
            values = values[figure.threshold_rows(curves.protocol)]
            reduced[figure] = reduce(figure, values, curve.categories)
        return reduced

    parts = run_tasks(reduce_curve, list(sharing), curves.curve_threads, "Averaging")
    return {figure: value for part in parts for figure, value in part.items()}


def means(
    curves: Curves, figures: Iterable[Figure], frequencies: Sequence[str] | None = None
) -> dict[Figure, float]:
    """Each figure over the classes that have objects; NaN if none has."""

    def mean(figure: Figure, values: Array, categories: Array) -> float:
        if figure.frequency is not None:
            groups = np.array(frequencies or [""] * curves.table.category_count, dtype=str)
            values = values[:, :, groups[categories] == figure.frequency]
        return float(values.ravel().mean()) if values.size else math.nan

    return _reduce(curves, figures, mean)


def class_means(curves: Curves, figures: Iterable[Figure]) -> dict[Figure, Array]:
    """Each figure for each class; NaN for a class without objects."""

    def mean(_figure: Figure, values: Array, categories: Array) -> Array:
        by_class = np.full(curves.table.category_count, np.nan)
        if values.size:
            rows = np.ascontiguousarray(values.reshape(-1, len(categories)).T)
            by_class[categories] = rows.mean(axis=1)
        return by_class

    return _reduce(curves, figures, mean)
