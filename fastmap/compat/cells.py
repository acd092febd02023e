"""`evalImgs`, from a match table. A cell is an image and class that holds something.

Each entry is a lazy dict that points at its `Cells`. Clients that gather entries from batches and
ranks never look inside, so merging reads whole columns and no dict is ever filled.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastmap.compat.basics import Record, Versioned, collector_paused, lazy
from fastmap.engine.axes import Axis
from fastmap.engine.grouping import group_members
from fastmap.engine.lanes import Lanes, pack_lanes
from fastmap.engine.match_table import MatchTable
from fastmap.kernels.entries import CellReader, Matches
from fastmap.kernels.lazy_dicts import spread
from fastmap.tables import Array, Ids, offsets

if TYPE_CHECKING:
    from fastmap.compat.run import Run

COUNTED = 1  # The band of every area, under a protocol whose one range holds them all.


class Keys(NamedTuple):
    """What an entry calls its fields. LVIS has no cap."""

    image: str
    category: str
    area_range: str
    cap: str | None
    detection_ids: str
    object_ids: str
    detection_matches: str
    object_matches: str
    scores: str
    ignored_objects: str
    ignored_detections: str


class Outcomes(NamedTuple):
    """All that the curves need of a sequence of entries. A lane is a threshold."""

    sizes: Array  # Detections in each entry.
    totals: Array  # Objects that count in each entry.
    scores: Array
    counted: Array  # Whether a detection is a false positive in the lanes that are not set below.
    true: Array  # (detections, words)
    absorbed: Array


def unpack_lanes(words: Array, count: int) -> Array:
    """(rows, words) of lanes as (rows, count) flags."""
    pieces = np.ascontiguousarray(words, "<u8").view(np.uint8)
    return np.unpackbits(pieces, axis=1, count=count, bitorder="little").view(bool)


def _cell_numbers(starts: Array, categories: Array) -> Array:
    """class * images + image for each record, which is negative where it takes no part."""
    images = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    return categories.astype(np.int64) * (len(starts) - 1) + images


def _cell_order(numbers: Array) -> Array:
    return np.argsort(numbers, kind="stable")[np.count_nonzero(numbers < 0) :]


class Cells(Versioned):
    """The table's records, cell by cell. Entry number `area * len(cells) + cell` is one dict."""

    def __init__(self, run: "Run") -> None:
        table, objects, grid = run.table, run.table.objects, run.grid
        self.keys, self.area_ranges, self.cap = run.keys, grid.area_ranges, grid.caps[-1]
        self.images, self.classes = grid.images, run.classes
        self.thresholds = len(grid.thresholds)
        order, object_order = self.orders(table)
        own = _cell_numbers(table.starts, table.categories)[order]
        theirs = _cell_numbers(objects.starts, objects.categories)[object_order]
        self.numbers = Axis(Ids(np.append(own[np.diff(own, prepend=-1) > 0], theirs))).ids.codes
        self.starts = np.append(np.searchsorted(own, self.numbers), len(own))
        self.object_starts = np.append(np.searchsorted(theirs, self.numbers), len(theirs))

        counted = Lanes(run.protocol).counted
        self.scores, self.counted = table.scores[order], counted[:, table.bands[order]]
        self.counted_objects = counted[:, objects.bands[object_order]]
        self.ids = run.detections.ids(table.rows[order])
        self.object_ids = run.objects.ids(objects.rows[object_order])
        places, object_places = np.empty_like(table.rows), np.empty_like(objects.rows)
        places[order] = np.arange(len(order))
        object_places[object_order] = np.arange(len(object_order))
        self.hits = replace(
            table.hits,
            detections=places[table.hits.detections],
            objects=object_places[table.hits.objects],
        )

    def __getstate__(self) -> Record:
        return {key: value for key, value in super().__getstate__().items() if key != "contents"}

    def __deepcopy__(self, _memo: Any) -> "Cells":
        return self  # It hands out only copies.

    @staticmethod
    def orders(table: MatchTable) -> tuple[Array, Array]:
        """The table's positions of the detections and of the objects, cell by cell."""
        first, second = (
            _cell_order(_cell_numbers(side.starts, side.categories))
            for side in (table, table.objects)
        )
        return first, second

    def owner(self, cell: int) -> tuple[Any, Any]:
        column, image = divmod(self.numbers.item(cell), len(self.images))
        return self.images[image], self.classes[column]

    def spans(self, cell: int) -> tuple[slice, slice]:
        own, theirs = self.starts.item, self.object_starts.item
        return slice(own(cell), own(cell + 1)), slice(theirs(cell), theirs(cell + 1))

    def entries(self, columns: Sequence[Any]) -> list[Any]:
        """The list that is indexed by class, area range and image."""
        position = {id_: place for place, id_ in enumerate(self.classes)}
        count, areas = len(self.numbers), np.arange(len(self.area_ranges))[:, None]
        numbers = np.full((len(columns), len(areas), len(self.images)), -1, np.int64)
        starts = np.searchsorted(self.numbers, np.arange(len(self.classes) + 1) * len(self.images))
        starts, cells = group_members(starts, np.array([position[id_] for id_ in columns], int))
        places = np.repeat(np.arange(len(columns)), np.diff(starts))
        numbers[places, areas, self.numbers[cells] % max(1, len(self.images))] = (
            areas * count + cells
        )
        with collector_paused():
            return spread(self, numbers.ravel())

    def _hit_flags(self, words: Array) -> Array:
        """(hits, area ranges, thresholds)"""
        shape = len(self.area_ranges), self.thresholds
        return unpack_lanes(words, shape[0] * shape[1]).reshape(len(words), *shape)

    def outcomes(self) -> Outcomes:
        areas, count = self.counted.shape
        rows = (self.hits.detections[:, None] + count * np.arange(areas)).ravel()

        def by_detection(words: Array) -> Array:
            own = pack_lanes(self._hit_flags(words).reshape(len(rows), 1, self.thresholds))
            joined = np.zeros((areas * count, own.shape[1]), np.uint64)
            np.add.at(joined, rows, own)  # A detection has one hit in a lane, so nothing carries.
            return joined

        running = offsets(self.counted_objects.ravel())
        shifts = np.arange(areas)[:, None] * len(self.object_ids)
        return Outcomes(
            np.tile(np.diff(self.starts), areas),
            np.diff(running[self.object_starts + shifts]).ravel(),
            np.tile(self.scores, areas),
            self.counted.ravel(),
            by_detection(self.hits.true),
            by_detection(self.hits.absorbed),
        )

    @lazy
    def contents(self) -> Callable[[int], Record]:
        """The function from an entry's number to its dict."""
        hits = self.hits.take(np.argsort(self.hits.detections, kind="stable"))
        starts = np.searchsorted(hits.detections, self.starts)
        own, theirs = (
            (places - np.repeat(firsts[:-1], np.diff(starts))).astype(np.int32)
            for places, firsts in (
                (hits.detections, self.starts),
                (hits.objects, self.object_starts),
            )
        )
        counted, counted_objects = (
            np.ascontiguousarray(flags).view(np.uint8)
            for flags in (self.counted, self.counted_objects)
        )
        pairs = Matches(own, theirs, hits.true | hits.absorbed)
        return CellReader(self, counted, counted_objects, starts, pairs).entry
