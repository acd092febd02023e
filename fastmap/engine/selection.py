"""Applies a protocol's rules on who takes part, and groups those who do by image."""

from dataclasses import dataclass

import numpy as np

from fastmap import memory
from fastmap.engine.geometry import Shapes
from fastmap.engine.grouping import group_rows
from fastmap.engine.labels import ImageLabels
from fastmap.engine.lanes import UNCOUNTED, Lanes
from fastmap.engine.match_table import Objects
from fastmap.engine.scope import Scope
from fastmap.kernels.matching import Kind
from fastmap.kernels.sorting import sort_keys
from fastmap.rules import Protocol
from fastmap.tables import Array, Records
from fastmap.threads import run_rows

_CROWD_KINDS = {"ignore": Kind.CROWD, "difficult": Kind.REUSABLE, "group": Kind.GROUP}


@dataclass(frozen=True, eq=False, repr=False)
class Detections:
    """`rows` is grouped by image, and the other columns are by input row."""

    starts: Array
    rows: Array
    categories: Array  # -1 for a detection that only uses up a place under `max_per_image`.
    scores: Array
    bands: Array
    spare: Array  # int32 memory to overwrite, which costs less than touching fresh pages.


def fingerprints(*columns: Array) -> Array:
    """A uint64 for each row of some numeric columns. Equal rows get equal ones."""
    mixed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        mixed += (column + 0.0).view(np.uint64)
        mixed ^= mixed >> np.uint64(29)
        mixed *= np.uint64(0x9E3779B97F4A7C15)
    return mixed


def _repeats(*columns: Array) -> Array:
    """The rows that equal an earlier row. Only those that share a fingerprint are compared."""
    prints = fingerprints(*columns)
    order = sort_keys(prints)
    shared = np.flatnonzero(prints[1:] == prints[:-1])
    if not len(shared):
        return np.empty(0, np.intp)
    suspects = np.union1d(order[shared], order[shared + 1])
    table = np.column_stack([column[suspects] for column in columns])
    return np.delete(suspects, np.unique(table, axis=0, return_index=True)[1])


def _by_image(
    images: Array, categories: Array, scope: Scope, joining_order: Array | None, threads: int
) -> tuple[Array, Array]:
    """Starts and rows. Without classes, an image's records are joined class by class."""
    visit = None
    if joining_order is not None:
        visit = group_rows(joining_order[categories], len(joining_order), threads).rows
    groups = group_rows(images, len(scope.images), threads, visit=visit)
    return groups.starts, groups.rows


def kinds_and_bands(
    bands: Array,
    crowd: Array | None,
    difficult: Array | None,
    ignored: Array | None,
    protocol: Protocol,
) -> Array:
    """Return each object's kind, and take the objects that never count out of their `bands`."""
    kinds = np.zeros(len(bands), np.uint8)
    if difficult is not None and protocol.difficult == "ignore":
        kinds[difficult] = Kind.REUSABLE
    if crowd is not None and protocol.crowds in _CROWD_KINDS:
        kind = _CROWD_KINDS[protocol.crowds]
        kinds[crowd] = Kind.CROWD if kind == Kind.GROUP and protocol.group_weight == 0 else kind
    bands[(kinds == Kind.REUSABLE.value) | (kinds == Kind.CROWD.value)] = UNCOUNTED
    if ignored is not None:
        bands[ignored] = UNCOUNTED
    return kinds


def select_objects(
    objects: Records,
    scope: Scope,
    shapes: Shapes,
    joining_order: Array | None,
    lanes: Lanes,
    protocol: Protocol,
) -> Objects:
    categories = scope.object_categories
    dropped = categories < 0
    if objects.crowd is not None and protocol.crowds == "drop":
        dropped |= objects.crowd
    if protocol.drop_empty_objects:
        dropped |= shapes.object_areas <= 0
    images = np.where(dropped, np.int32(-1), scope.object_images)
    if protocol.drop_duplicate_objects:
        images[_repeats(images, categories, *shapes.object_boxes.T)] = -1

    starts, rows = _by_image(images, categories, scope, joining_order, 1)
    bands = lanes.bands(shapes.object_areas)
    if shapes.unlabelled_objects is not None:
        bands[shapes.unlabelled_objects] = UNCOUNTED
    ignored = objects.ignore if protocol.honour_ignore else None
    kinds = kinds_and_bands(bands, objects.crowd, objects.difficult, ignored, protocol)
    wide_rows = rows.astype(np.intp)  # `take` would convert them each time.
    return Objects(starts, rows, *(column.take(wide_rows) for column in (categories, bands, kinds)))


def size_detections(shapes: Shapes, lanes: Lanes, protocol: Protocol) -> tuple[Array, Array | None]:
    """Each detection's band, and which are empty if the protocol drops those."""
    areas, empty = shapes.detection_areas, shapes.empty_detections
    assert areas is not None
    if protocol.drop_empty_detections and empty is None:
        empty = areas <= 0
    return lanes.bands(areas, memory.empty(len(areas), np.uint8)), empty


def select_detections(
    scores: Array,
    scope: Scope,
    bands: Array,
    empty: Array | None,
    labels: ImageLabels | None,
    joining_order: Array | None,
    protocol: Protocol,
    threads: int,
) -> Detections:
    """Group the detections by image, marking in `bands` those that a rule leaves uncounted.

    This uses up `scope.detection_images`, whose memory is handed on.
    """
    images, categories = scope.detection_images, scope.detection_categories
    drops = labels is not None or empty is not None or protocol.score_above is not None
    if drops or protocol.class_agnostic:
        categories = memory.copy(categories)

    def select(rows: slice) -> None:
        dropped = [] if empty is None else [empty[rows]]
        if protocol.score_above is not None:
            dropped.append(scores[rows] <= protocol.score_above)
        if labels is not None:
            bands[rows][labels.not_exhaustive.hold(images[rows], categories[rows])] = UNCOUNTED
            dropped.append(~labels.verified.hold(images[rows], categories[rows]))
        for flags in dropped:
            # These still use up places under a cap for each class, which is applied last.
            if protocol.max_per_class is None:
                categories[rows] |= -flags.view(np.int8)
            else:
                bands[rows] |= -flags.view(np.uint8)

    if drops:
        run_rows(select, len(scores), threads)
    starts, rows = _by_image(images, categories, scope, joining_order, threads)
    if protocol.class_agnostic:
        np.minimum(categories, 0, out=categories)
    return Detections(starts, rows, categories, scores, bands, spare=images)
