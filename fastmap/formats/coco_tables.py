"""Turns the buffers that the kernels fill into the columns of tables.py, without copying them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastmap.errors import InputError
from fastmap.formats.coco_fields import Field, Schema, record_name
from fastmap.kernels.chunks import Form, Table, number_ids
from fastmap.tables import (
    MOST_RECORDS,
    Array,
    Categories,
    GroundTruth,
    Ids,
    Images,
    Labels,
    Masks,
    Records,
    offsets,
)

INTEGER_ID = 1  # As in kernels/chunks.pxd.


class Buffers(NamedTuple):
    """One field's bytes; `Form` in kernels/chunks.pxd says what they hold."""

    cells: Array
    kinds: Array
    items: Array
    item_kinds: Array
    numbers: Array
    text: Array


class Ragged(NamedTuple):
    counts: Array
    values: Any


class LazyLabels:
    """Names or annotation ids, or None. They become Python objects only if one is asked for."""

    def __init__(self, buffers: Buffers) -> None:
        self._buffers = buffers

    @cached_property
    def values(self) -> list[Any]:
        cells = self._buffers.cells.view(np.int64)
        return _ids(cells, self._buffers.kinds, self._buffers.text).tolist()

    def __getitem__(self, row: int) -> Any:
        if self._buffers.kinds[row] == INTEGER_ID:
            return int(self._buffers.cells.view(np.int64)[row])
        return self.values[row]


@dataclass(frozen=True)
class RecordNames:
    """Names a row by its position and its own id."""

    noun: str
    own_ids: Any = None

    def __call__(self, row: int) -> str:
        return record_name(self.noun, row, None if self.own_ids is None else self.own_ids[row])


class FileNames(Sequence[str]):
    """Each image's `file_name`, or else the tail of its `coco_url`."""

    def __init__(self, count: int, names: LazyLabels | None, urls: LazyLabels | None) -> None:
        self._count, self._names, self._urls = count, names, urls

    @cached_property
    def _all(self) -> list[str]:
        blank = [None] * self._count
        names, urls = (labels.values if labels else blank for labels in (self._names, self._urls))
        return [
            str(url or "").rpartition("/")[2] if name is None else str(name)
            for name, url in zip(names, urls, strict=True)
        ]

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self._all[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)


def _ids(cells: Array, kinds: Array, text: Array) -> Ids:
    if not len(kinds):
        return Ids(cells)
    codes = np.empty(len(cells), np.int32)
    return Ids(codes, number_ids(cells, kinds, text, codes))


def _spans(lengths: Array) -> Array:
    starts = offsets(lengths)
    return np.stack([starts[:-1], starts[1:]], axis=1)


def _masks(buffers: Buffers) -> Masks:
    kinds, cells = buffers.kinds, buffers.cells.view(np.int64).reshape(-1, 3)
    parts = _spans(buffers.items.view(np.int64))
    is_text = kinds == Masks.TEXT
    if not len(parts) or not is_text.any():
        spans = _spans(cells[:, 2])
    else:
        in_text, in_parts = _spans(cells[:, 2] * is_text), _spans(cells[:, 2] * ~is_text)
        spans = np.where(is_text[:, None], in_text, in_parts)
    runs = np.flatnonzero(kinds == Masks.RUNS)  # Stored as one part each.
    spans[runs] = parts[spans[runs, 0]]
    sizes = np.ascontiguousarray(cells[:, :2])
    return Masks(kinds, sizes, spans, parts, buffers.numbers.view(np.float64), buffers.text)


def column(table: Table, place: int, field: Field) -> Any:
    """A field's values in their natural type, or None if no record has any."""
    buffers = Buffers(*table.column(place))
    if field.form == Form.ID:
        width = np.int32 if len(buffers.cells) < 8 * len(table) else np.int64
        return _ids(buffers.cells.view(width), buffers.kinds, buffers.text)
    if field.form == Form.FLAG:
        return buffers.kinds.view(bool) if len(buffers.kinds) else None
    if field.form == Form.LABEL:
        return LazyLabels(buffers) if len(buffers.kinds) else None
    if not len(buffers.cells):
        return None
    if field.form == Form.MASK:
        return _masks(buffers)
    if field.form == Form.POINTS:
        return Ragged(buffers.cells.view(np.int64), buffers.numbers.view(np.float64))
    if field.form == Form.ID_LIST:
        kinds = buffers.item_kinds
        kinds = kinds if (kinds != INTEGER_ID).any() else kinds[:0]
        ids = _ids(buffers.items.view(np.int64), kinds, buffers.text)
        return Ragged(buffers.cells.view(np.int64), ids)
    numbers = buffers.cells.view(np.float64)
    return numbers.reshape(-1, 4) if field.form == Form.BOX else numbers


def columns(table: Table, schema: Schema) -> dict[str, Any]:
    return {field.key: column(table, place, field) for place, field in enumerate(schema.fields)}


def records(found: dict[str, Any], source: str, schema: Schema, locate: Any = None) -> Records:
    """Objects or results, from the columns that `schema` names."""
    rows = len(found["image_id"])
    if rows > MOST_RECORDS:
        raise InputError(f"{source}: {rows} records are more than the limit, {MOST_RECORDS}")
    fields = {field.key: field for field in schema.fields}
    if not rows:
        found = {**found, "bbox": np.empty((0, 4))}
        found["score"] = np.empty(0) if "score" in fields else None
    if found.get("segmentation") is None and not fields["segmentation"].unless:
        found = {**found, "segmentation": _no_masks(rows)}
    table = Records(
        source,
        found["image_id"],
        found["category_id"],
        boxes=found.get("bbox"),
        scores=found.get("score"),
        areas=found.get("area"),
        crowd=found.get("iscrowd"),
        difficult=found.get("difficult"),
        ignore=found.get("ignore"),
        masks=found.get("segmentation"),
        keypoint_counts=found.get("num_keypoints"),
        locate=locate or RecordNames(schema.noun, found.get("id")),
    )
    points = found.get("keypoints")
    if isinstance(points, Ragged):
        # An object may list no keypoints, and so may a result that has a box to be scored by.
        may_be_empty = "score" not in fields or bool(fields["keypoints"].unless)
        points = _keypoints(points, table, may_be_empty)
    elif not rows and "keypoints" in fields and not fields["keypoints"].unless:
        points = np.empty((0, 0, 3))
    return table if points is None else replace(table, keypoints=points)


def _no_masks(rows: int) -> Masks:
    pairs = np.zeros((rows, 2), np.int64)
    return Masks(
        np.zeros(rows, np.uint8), pairs, pairs, pairs[:0], np.empty(0), np.empty(0, np.uint8)
    )


def _keypoints(points: Ragged, table: Records, may_be_empty: bool) -> Array:
    counts, rows = points.counts, len(points.counts)
    listed = counts > 0
    if not may_be_empty and not listed.all():
        raise table.error(int(listed.argmin()), "keypoints is empty")
    if (counts == counts[0]).all():
        return np.reshape(points.values, (rows, counts[0] // 3, 3))
    lengths, uses = np.unique(counts[listed], return_counts=True)
    usual = lengths[uses.argmax()]
    if len(lengths) > 1:
        row = int((listed & (counts != usual)).argmax())
        problem = f"keypoints has {counts[row]} numbers, but most records have {usual}"
        raise table.error(row, problem)
    if rows * usual > max(1 << 27, 64 * len(points.values)):
        raise table.error(int(listed.argmin()), f"keypoints is empty, but others have {usual}")
    keypoints = np.zeros((rows, usual // 3, 3))
    keypoints[listed] = points.values.reshape(-1, usual // 3, 3)
    return keypoints


def _distinct(ids: Ids) -> Ids:
    return Ids(np.unique(ids.codes), ids.values)


def _labels(image_ids: Ids, lists: Ragged | None) -> Labels | None:
    if lists is None:
        return None
    return Labels(Ids(np.repeat(image_ids.codes, lists.counts), image_ids.values), lists.values)


def ground_truth(
    objects: Records, images: dict[str, Any] | None, categories: dict[str, Any] | None
) -> GroundTruth:
    """Where images or classes are not listed, they are those that occur."""
    images = images or {"id": _distinct(objects.image_ids)}
    categories = categories or {"id": _distinct(objects.category_ids)}
    image_ids, category_ids = images["id"], categories["id"]

    sizes = None
    if images.get("height") is not None and images.get("width") is not None:
        sizes = np.stack([images["height"], images["width"]], axis=1)
    file_names = None
    if images.get("file_name") or images.get("coco_url"):
        file_names = FileNames(len(image_ids), images.get("file_name"), images.get("coco_url"))

    given = categories["name"].values if categories.get("name") else [None] * len(category_ids)
    names = [str(category_ids.at(row) if name is None else name) for row, name in enumerate(given)]
    frequencies = None
    if categories.get("frequency"):
        frequencies = [str(frequency or "") for frequency in categories["frequency"].values]

    return GroundTruth(
        Images(image_ids, file_names, sizes, images.get("crowdIndex")),
        Categories(category_ids, names, frequencies),
        objects,
        absent=_labels(image_ids, images.get("neg_category_ids")),
        not_exhaustive=_labels(image_ids, images.get("not_exhaustive_category_ids")),
    )
