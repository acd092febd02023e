"""The precision, recall and score arrays, from a run or from any list of `evalImgs` entries.

Entries become a match table again, in which each class and area range is a class of its own, since
a client may have edited one range's entries and not another's.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastmap import memory
from fastmap.arguments import finite_array
from fastmap.compat.cells import COUNTED, Keys, Outcomes
from fastmap.compat.grid import Grid
from fastmap.compat.run import Run
from fastmap.curves import Curve, Curves
from fastmap.engine.grouping import group_members
from fastmap.engine.lanes import UNCOUNTED
from fastmap.engine.match_table import Hits, MatchTable, Objects
from fastmap.errors import InputError, shown
from fastmap.kernels.entry_outcomes import read_outcomes
from fastmap.kernels.lazy_dicts import trace_back
from fastmap.protocols import COCO
from fastmap.tables import MOST_RECORDS, Array, offsets
from fastmap.threads import run_tasks, thread_count

Arrays = tuple[Array, Array, Array]

_EVERY_AREA = ((0.0, float("inf")),)


def outcomes_of_dicts(entries: list[Any], keys: Keys, thresholds: int) -> Outcomes:
    try:
        outcomes = Outcomes(*read_outcomes(entries, keys, thresholds))
    except InputError:
        raise
    except (LookupError, OverflowError, TypeError, ValueError) as error:
        raise InputError(
            f"each per-image result must be None or a dict of arrays, with a row for each of "
            f"{thresholds} IoU thresholds ({type(error).__name__}: {error})"
        ) from None
    finite_array(outcomes.scores, keys.scores, 1)
    return outcomes


def _table_of_entries(entries: list[Any], grid: Grid, images: Array, keys: Keys) -> MatchTable:
    sources, in_use, origins, numbers = trace_back(entries)
    if any(source.thresholds != len(grid.thresholds) for source in sources):
        raise InputError("the per-image results were made with other IoU thresholds")
    parts = [outcomes_of_dicts(in_use, keys, len(grid.thresholds))]
    parts += [source.outcomes() for source in sources]
    pool = Outcomes(*map(np.concatenate, zip(*parts, strict=True)))
    firsts = offsets(np.array([len(part.sizes) for part in parts]))
    del parts

    class_count = grid.shape[0] * grid.shape[1]
    places = np.where(origins < 0, -1, firsts[origins] + numbers)
    places = places.reshape(class_count, len(grid.images))[:, images]
    classes = np.nonzero(places >= 0)[0].astype(np.int32)
    places = places[places >= 0]
    starts, rows = group_members(offsets(pool.sizes), places)
    sizes = np.diff(starts)
    ranks = (np.arange(len(rows)) - np.repeat(starts[:-1], sizes)).astype(np.int32)
    categories = np.repeat(classes, sizes)
    categories[ranks >= max(MOST_RECORDS if cap is None else cap for cap in grid.caps)] = -1

    has_hit: Any = (pool.true | pool.absorbed).any(axis=1)
    hit_places = np.flatnonzero(has_hit[rows] & (categories >= 0)).astype(np.int32)
    lanes = (words[rows[hit_places]] for words in (pool.true, pool.absorbed))
    # The curves look at neither the object nor the similarity of a hit.
    hits = Hits(hit_places, np.zeros_like(hit_places), np.ones(len(hit_places)), *lanes)
    object_classes = np.repeat(classes, pool.totals[places])
    total = len(object_classes)
    objects = Objects(
        np.array([0, total]),
        np.arange(total, dtype=np.int32),
        object_classes,
        np.full(total, COUNTED, np.uint8),
        np.zeros(total, np.uint8),
    )
    bands = np.where(pool.counted, np.uint8(COUNTED), np.uint8(UNCOUNTED))[rows]
    columns = (rows.astype(np.int32), categories, pool.scores[rows], bands, ranks)
    return MatchTable(class_count, starts[[0, -1]], *columns, objects, hits)


def chosen_images(evaluated: Grid, wanted: Grid) -> Array:
    """The positions of the wanted images, in the order in which they were evaluated."""
    if wanted.images == evaluated.images:
        return np.arange(len(evaluated.images))
    ids = set(wanted.images)
    if strays := ids.difference(evaluated.images):
        raise InputError(
            f"{len(strays):,} of the image ids to accumulate were not evaluated, such as "
            f"{shown(next(iter(strays)))}; after assigning evalImgs, assign _paramsEval too"
        )
    return np.flatnonzero([id_ in ids for id_ in evaluated.images])


def _picked(array: Array, axis: int, present: Sequence[Any], wanted: Sequence[Any]) -> Array:
    """The wanted places along an axis, with -1 for those that were not evaluated."""
    if list(present) == list(wanted):
        return array
    position = {value: place for place, value in enumerate(present)}
    undefined = np.full((*array.shape[:axis], 1, *array.shape[axis:][1:]), -1.0)
    places = [position.get(value, -1) for value in wanted]
    return np.concatenate([array, undefined], axis).take(np.array(places, np.intp), axis)


def _as_wanted(arrays: Arrays, classes: list[Any], evaluated: Grid, wanted: Grid) -> Arrays:
    def arranged(array: Array) -> Array:
        if array.ndim == 5:
            array = _picked(array, 1, sorted(wanted.recalls), wanted.recalls)
        array = _picked(array, 0, evaluated.thresholds, wanted.thresholds)
        array = _picked(array, -3, classes, wanted.columns)
        array = _picked(array, -2, evaluated.bounds, wanted.bounds)
        return _picked(array, -1, sorted(evaluated.caps), wanted.caps)

    precision, recall, scores = map(arranged, arrays)
    return precision, recall, scores


class RunCurves:
    """A run, ranked. A summary needs a third of its curves and none of the scores."""

    def __init__(self, run: Run, wanted: Grid) -> None:
        table, images = run.table, chosen_images(run.grid, wanted)
        if len(images) < len(run.grid.images):
            table = table.of_images(images)
        protocol = replace(run.grid, recalls=wanted.recalls).protocol(run.protocol)
        self._curves = Curves(table, protocol, thread_count())
        self._classes, self._evaluated, self.wanted = run.classes, run.grid, wanted
        self._traced: dict[tuple[int, int | None], Curve] = {}

    def arrays(self) -> Arrays:
        arrays = self._curves.arrays(undefined=-1)
        return _as_wanted(arrays, self._classes, self._evaluated, self.wanted)

    @property
    def has_planes(self) -> bool:
        """Whether the arrays would be the engine's as they are."""
        wanted = self.wanted
        same = replace(wanted, images=self._evaluated.images) == self._evaluated
        in_order = list(wanted.recalls) == sorted(wanted.recalls)
        return same and in_order and wanted.columns == self._classes

    def plane(self, is_precision: bool, area: int, place: int, classes: Any) -> Array:
        """precision[..., classes, area, place], or recall. None gives the defined classes."""
        curves, cap = self._curves, self.wanted.caps[place]
        if is_precision and (area, cap) not in self._traced:  # The other areas will follow.
            settings = [(other, cap) for other in range(len(self.wanted.bounds))]
            curves.gaps(cap)  # Once, for all threads.
            traced = run_tasks(
                lambda setting: curves.sampled(*setting), settings, curves.curve_threads
            )
            self._traced.update(zip(settings, traced, strict=True))
        curve = self._traced.get((area, cap)) or curves.recall(area, cap)
        values = curve.recall if curve.samples is None or not is_precision else curve.samples
        if classes is None:
            return values
        plane = memory.full((*values.shape[:-1], len(self._classes)), -1)
        plane[..., curve.categories] = values
        return plane[..., classes]


def accumulate_entries(entries: Any, keys: Keys, evaluated: Grid, wanted: Grid) -> Arrays:
    entries = entries if type(entries) is list else list(np.ravel(entries))
    classes, areas, images = evaluated.shape
    if len(entries) != classes * areas * images:
        raise InputError(
            f"there are {len(entries):,} per-image results, but the parameters name {classes:,} "
            f"classes, {areas} area ranges and {images:,} images; after assigning evalImgs, "
            "assign params.imgIds and _paramsEval too"
        )
    table = _table_of_entries(entries, evaluated, chosen_images(evaluated, wanted), keys)
    protocol = replace(evaluated, recalls=wanted.recalls, bounds=_EVERY_AREA).protocol(COCO)
    precision, recall, scores = (
        array.reshape(*array.shape[:-3], classes, areas, array.shape[-1])
        for array in Curves(table, protocol, thread_count()).arrays(undefined=-1)
    )
    return _as_wanted((precision, recall, scores), evaluated.columns, evaluated, wanted)
