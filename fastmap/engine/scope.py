"""Places both inputs on the image and class axes, and refuses ids that fit nowhere."""

from dataclasses import dataclass, replace

import numpy as np

from fastmap.engine.axes import Axis
from fastmap.errors import InputError, shown
from fastmap.tables import Array, GroundTruth, Ids, Records


@dataclass(frozen=True, eq=False, repr=False)
class Scope:
    """The axes, and each input row's int32 position on them; -1 is outside."""

    images: Axis
    categories: Axis
    object_images: Array
    object_categories: Array
    detection_images: Array  # Empty after matching, as the table then holds them.
    detection_categories: Array

    def of_images(self, ids: Ids) -> "Scope":
        axis, moved = _narrowed(self.images, ids)
        objects, detections = moved[self.object_images], moved[self.detection_images]
        return replace(self, images=axis, object_images=objects, detection_images=detections)

    def of_categories(self, ids: Ids) -> "Scope":
        axis, moved = _narrowed(self.categories, ids)
        objects, detections = moved[self.object_categories], moved[self.detection_categories]
        return replace(
            self, categories=axis, object_categories=objects, detection_categories=detections
        )


def _narrowed(axis: Axis, ids: Ids) -> tuple[Axis, Array]:
    narrow = Axis(ids)
    return narrow, np.append(narrow.positions(axis.ids), np.int32(-1))


def _check_distinct_images(ground_truth: GroundTruth, axis: Axis) -> None:
    """The same image may be listed twice, but two images may not share an id."""
    images = ground_truth.images
    if len(axis) == len(images.ids):
        return
    last_rows = axis.rows(images.ids)[axis.positions(images.ids)]

    def described(row: int) -> tuple[str, str]:
        name = shown(images.names[row]) if images.names else ""
        return name, "" if images.sizes is None else str(images.sizes[row].tolist())

    for row in np.flatnonzero(last_rows != np.arange(len(last_rows))).tolist():
        last = int(last_rows[row])
        if described(row) != described(last):
            raise InputError(
                f"{ground_truth.objects.source}: duplicate image id {shown(images.ids.at(row))}: "
                f"images {row} ({' '.join(described(row))}) and {last} "
                f"({' '.join(described(last))}) differ; give each image its own id"
            )


def _place(records: Records, field: str, axis: Axis, threads: int) -> tuple[Array, Array]:
    """The positions of a column of ids, and the first row of each id that the axis lacks."""
    ids: Ids = getattr(records, f"{field}s")
    positions = axis.positions(ids, threads)
    if positions.min(initial=0) >= 0:
        return positions, positions[:0]
    rows = np.flatnonzero(positions < 0)
    strays = np.sort(rows[np.unique(ids.codes[rows], return_index=True)[1]])
    listed_types = {type(axis.ids.at(end)) for end in (0, -1)} if len(axis) else {int, str}
    for row, value in zip(strays.tolist(), ids.take(strays).tolist(), strict=True):
        if isinstance(value, float) and not value.is_integer():
            raise records.error(row, f"{field} is {value}, but an id is a whole number or a string")
        if (str if isinstance(value, str) else int) not in listed_types:
            kinds = (
                ("a string", "integers") if isinstance(value, str) else ("an integer", "strings")
            )
            raise records.error(
                row,
                f"{field} {shown(ids.at(row))} is {kinds[0]}, but the ground truth lists "
                f"{kinds[1]} such as {shown(axis.ids.at(0))}; use one type in both",
            )
    return positions, strays


def listed_axes(ground_truth: GroundTruth) -> tuple[Axis, Axis]:
    return Axis(ground_truth.images.ids), Axis(ground_truth.categories.ids)


def place_inputs(
    ground_truth: GroundTruth,
    detections: Records,
    threads: int,
    notes: list[str],
    axes: tuple[Axis, Axis] | None = None,
) -> Scope:
    images, categories = axes or listed_axes(ground_truth)
    _check_distinct_images(ground_truth, images)
    objects, placed = ground_truth.objects, []
    for kind, axis in (("image", images), ("category", categories)):
        positions, strays = _place(objects, f"{kind}_id", axis, threads)
        placed.append(positions)
        if len(strays):
            ids = getattr(objects, f"{kind}_ids")
            notes.append(
                f"{objects.source}: {np.count_nonzero(positions < 0):,} annotations are left out "
                f"because their {kind} is not listed: {kind}_id {shown(ids.take(strays).tolist())}"
            )
    detection_images, strays = _place(detections, "image_id", images, threads)
    if len(strays):
        raise detections.error(
            strays[0],
            f"the ground truth has no such image ({len(strays):,} unknown image ids in all); "
            "check that both inputs describe the same split",
        )
    detection_categories, _ = _place(detections, "category_id", categories, threads)
    return Scope(images, categories, placed[0], placed[1], detection_images, detection_categories)
