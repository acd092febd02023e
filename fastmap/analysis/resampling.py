"""Evaluates a data set whose images are repeated by weights, in the table that is already ranked.

A resample equals the data set in which each image's copies stand side by side.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from fastmap.analysis.outcomes import images_of
from fastmap.analysis.repeating import Blocks, Repeater, Tally
from fastmap.curves import Curves
from fastmap.engine.grouping import group_rows
from fastmap.errors import InputError
from fastmap.figures import Figure, headline
from fastmap.kernels.matching import Kind
from fastmap.kernels.repeats import sum_weights
from fastmap.result import Legend, Result
from fastmap.tables import Array

_CELLS_PER_BATCH = 200_000  # Hits, images and per-class values.


class _Curve:
    """One area range under one cap."""

    def __init__(
        self, curves: Curves, blocks: Blocks, area: int, cap: int | None, with_precision: bool
    ) -> None:
        self.curves, self.area, self.cap, self.with_precision = curves, area, cap, with_precision
        protocol, objects = curves.protocol, curves.table.objects
        needs_order = with_precision or protocol.max_per_class is not None
        self.ranker = (Repeater if needs_order else Tally)(curves, blocks, area, cap)
        counted = curves.lanes.counted[area][objects.bands]
        self.objects, self.groups = self._by_class(counted), None
        if protocol.group_weight != 1:
            self.groups = self._by_class(counted & (objects.kinds == Kind.GROUP.value))

    def _by_class(self, chosen: Array) -> tuple[Array, Array]:
        """The images of the chosen objects, and where each class starts among them."""
        table = self.curves.table
        categories = np.where(chosen, table.objects.categories, np.int32(-1))
        groups = group_rows(categories, table.category_count)
        return images_of(table.objects.starts)[groups.rows], groups.starts

    def trace(self, weights: Array) -> dict[str, Array]:
        """AP and AR by [threshold, resample, class]; NaN for a class without objects."""
        protocol = self.curves.protocol
        totals = counts = sum_weights(*self.objects, weights).ravel()
        if self.groups is not None:
            groups = sum_weights(*self.groups, weights).ravel()
            totals = counts - groups + groups * protocol.group_weight
        shape = len(protocol.area_ranges), len(counts)
        ranking, standings = self.ranker.rank(weights)
        curves = self.curves.reranked(
            ranking,
            np.broadcast_to(counts, shape),
            np.broadcast_to(totals.astype(np.float64), shape),
            standings,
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


def frequency_flags(legend: Legend, figure: Figure) -> Array:
    """Flags for the classes of an LVIS figure."""
    groups = legend.frequencies or [""] * len(legend.category_ids)
    return np.array([group == figure.frequency for group in groups], bool)


def crowding_flags(legend: Legend, figure: Figure, images: int) -> Array:
    """Flags for the images of a CrowdPose figure."""
    if legend.crowd_index is None or figure.crowd_index is None:
        return np.zeros(images, bool)
    low, high = figure.crowd_index
    return (low <= legend.crowd_index) & (legend.crowd_index < high)


def _mean_of_defined(values: Array) -> Array:
    defined = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.where(defined, values, 0).sum(axis=1) / defined.sum(axis=1)


class Resampler:
    """Gives some of a result's figures under any weights for its images."""

    def __init__(self, result: Result, figures: Mapping[str, Figure]) -> None:
        curves, protocol = result.curves, result.protocol
        self.figures, self.legend, self.protocol = figures, result.legend, protocol
        if protocol.max_per_class is not None and protocol.interpolation == "trapezoid-sloped":
            raise InputError("max_per_class with the sloped trapezoid cannot be resampled")
        blocks = Blocks(curves)
        self.headline = headline(protocol)
        measures = defaultdict(set)
        for figure in (self.headline, *figures.values()):
            measures[figure.area, figure.cap].add(figure.measure)
        self._curves = {
            place: _Curve(curves, blocks, *place, "AP" in wanted)
            for place, wanted in measures.items()
        }
        table = curves.table
        cells = len(blocks.places) + len(table.starts) + len(blocks.images) // 64
        cells += table.category_count * len(protocol.iou_thresholds) * 2
        if "trapezoid" in protocol.interpolation:
            cells += table.category_count * len(protocol.iou_thresholds) * 32
        self.batch = max(1, _CELLS_PER_BATCH // cells)

    def _by_class(self, figure: Figure, traced: Mapping[str, Array]) -> Array:
        values = traced[figure.measure][figure.threshold_rows(self.protocol)]
        return values.mean(axis=0) if len(values) else np.full(values.shape[1:], np.nan)

    def _mean(self, figure: Figure, traced: Mapping[str, Array], weights: Array) -> Array:
        if figure.crowd_index is not None:
            level = crowding_flags(self.legend, figure, weights.shape[1])
            traced = self._curves[figure.area, figure.cap].trace(weights * level)
            return _mean_of_defined(self._by_class(figure, traced)).round(4)
        values = self._by_class(figure, traced)
        if figure.frequency is not None:
            values = values[:, frequency_flags(self.legend, figure)]
        return _mean_of_defined(values)

    def evaluate(self, weights: Array) -> tuple[Array, Array]:
        """For int32 weights by [resample, image]: each resample's figures, and its classes' AP."""
        traced = {place: curve.trace(weights) for place, curve in self._curves.items()}
        means = [self._mean(f, traced[f.area, f.cap], weights) for f in self.figures.values()]
        whole = self.headline
        return np.transpose(means), self._by_class(whole, traced[whole.area, whole.cap])
