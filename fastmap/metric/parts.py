"""Match tables in their smallest form, and how they join into one.

Images are matched independently, so the table of a whole data set is its images' rows in id order,
however they were batched. A part counts positions from the start of each image, which lets an
image move without renumbering, and keeps each column in the narrowest type that holds it exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmap import memory
from fastmap.engine.axes import Axis, as_ids
from fastmap.engine.match_table import Hits, MatchTable, Objects
from fastmap.kernels.placing import place_groups
from fastmap.rules import Protocol
from fastmap.tables import Array, Id, Ids, offsets

# Each group's columns, with the types that the engine takes.
COLUMNS: dict[str, dict[str, Any]] = {
    "detections": {
        "categories": np.int32,
        "scores": np.float64,
        "bands": np.uint8,
        "ranks": np.int32,
        "rows": np.int32,  # Only where `needs_rows`.
    },
    "objects": {"categories": np.int32, "bands": np.uint8, "kinds": np.uint8},
    "hits": {"detections": np.int32, "true": np.uint64, "absorbed": np.uint64},
}


def needs_rows(protocol: Protocol) -> bool:
    """Equal scores of one class and image stand in input order, unless classes were joined."""
    return protocol.class_agnostic


def _narrow(column: Array) -> Array:
    """A copy in the narrowest type that changes no value. Integers must not be negative."""
    if column.dtype.kind != "f":
        return column.astype(np.min_scalar_type(column.max(initial=0)))
    with np.errstate(over="ignore", under="ignore"):
        single = column.astype(np.float32)
    return single if (single == column).all() else column.copy()


@dataclass(frozen=True)
class Part:
    """What matching decided for some images. Nothing writes to it, so metrics may share it."""

    ids: list[Id | None]
    digests: Array  # uint64 (images, 2): of the predictions, and of the targets.
    crowd_index: Array  # float64 (images,); NaN where unknown.
    classes: Ids  # What the positions in `categories` stand for.
    groups: dict[str, dict[str, Array]]  # COLUMNS, and each image's number of rows as "counts".

    def __len__(self) -> int:
        return len(self.groups["detections"]["scores"])


def packed(table: MatchTable, protocol: Protocol) -> dict[str, dict[str, Array]]:
    """A table's columns for a Part. Its input rows must have been grouped by image."""
    starts, hit_positions = table.starts, table.hits.detections
    groups: dict[str, dict[str, Array]] = {
        group: {name: getattr(source, name) for name in COLUMNS[group]}
        for group, source in zip(COLUMNS, (table, table.objects, table.hits), strict=True)
    }
    detections = groups["detections"]
    if not needs_rows(protocol):
        del detections["rows"]
    if table.categories.min(initial=0) < 0:  # Past a cap, or otherwise out of play.
        kept = np.flatnonzero(table.categories >= 0)
        starts, hit_positions = np.searchsorted(kept, starts), np.searchsorted(kept, hit_positions)
        detections.update({name: column.take(kept) for name, column in detections.items()})
    detections["counts"] = np.diff(starts)
    if needs_rows(protocol):
        turns = np.argsort(np.argsort(detections["rows"]))
        detections["rows"] = turns - np.repeat(starts[:-1], detections["counts"])
    groups["objects"]["counts"] = np.diff(table.objects.starts)
    hit_counts = np.diff(np.searchsorted(hit_positions, starts))
    local_positions = hit_positions - np.repeat(starts[:-1], hit_counts)
    groups["hits"].update(counts=hit_counts, detections=local_positions)
    return {
        group: {name: _narrow(column) for name, column in columns.items()}
        for group, columns in groups.items()
    }


def _bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _join_group(
    parts: Sequence[Part], group: str, images: Array, class_positions: Sequence[Array]
) -> tuple[Array, dict[str, Array]]:
    counts = np.concatenate([part.groups[group]["counts"] for part in parts], dtype=np.int64)
    starts = offsets(counts[images])
    places = np.full(len(counts), -1, np.int64)
    places[images] = starts[:-1]
    joined = {
        name: memory.empty((starts[-1], *column.shape[1:]), COLUMNS[group][name])
        for name, column in parts[0].groups[group].items()
        if name != "counts"
    }
    stop = 0
    for part, positions in zip(parts, class_positions, strict=True):
        first, stop = stop, stop + len(part.ids)
        own_starts = offsets(counts[first:stop])
        for name, target in joined.items():
            column = part.groups[group][name]
            column = positions.take(column) if name == "categories" else column.astype(target.dtype)
            row_bytes = target.itemsize * (target.shape[1] if target.ndim > 1 else 1)
            place_groups(_bytes(column), own_starts, places[first:stop], row_bytes, _bytes(target))
    return starts, joined


def _blank(length: int, value: Any) -> Array:
    """A column that the metric does not keep. It takes no memory."""
    return np.broadcast_to(value, length)


def join(parts: Sequence[Part], images: Array, classes: Axis, protocol: Protocol) -> MatchTable:
    """The table of some images, which are numbered through all the parts, in the order given."""
    class_positions = [classes.positions(part.classes) for part in parts]
    (starts, found), (object_starts, objects), (hit_starts, hits) = (
        _join_group(parts, group, images, class_positions) for group in COLUMNS
    )
    firsts, none = starts[:-1].astype(np.int32), np.int32(-1)
    hits["detections"] += np.repeat(firsts, np.diff(hit_starts))
    if needs_rows(protocol):
        found["rows"] += np.repeat(firsts, np.diff(starts))
    else:
        found["rows"] = _blank(starts[-1], none)
    return MatchTable(
        len(classes),
        starts,
        objects=Objects(object_starts, _blank(object_starts[-1], none), **objects),
        hits=Hits(
            objects=_blank(hit_starts[-1], none),
            similarities=_blank(hit_starts[-1], np.nan),
            **hits,
        ),
        **found,
    )


def combined(parts: Sequence[Part], protocol: Protocol) -> Part:
    """One part that holds every image of several, in order."""
    ids = [id_ for part in parts for id_ in part.ids]
    classes = class_axis({label for part in parts for label in part.classes.tolist()})
    return Part(
        ids,
        np.concatenate([part.digests for part in parts]),
        np.concatenate([part.crowd_index for part in parts]),
        classes.ids,
        packed(join(parts, np.arange(len(ids)), classes, protocol), protocol),
    )


def class_axis(labels: set[Id]) -> Axis:
    return Axis(as_ids(labels, "labels"))
