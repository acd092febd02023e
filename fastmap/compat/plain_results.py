"""Results that hold nothing but what the columns hold, so that no text needs to be kept.

Nearly every results file is such a one. The proof is a count: each record is known to have the
fields that were read, so if the file has no more JSON keys and values than those, it has no others.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from fastmap import memory
from fastmap.compat.basics import Record
from fastmap.compat.results import Results
from fastmap.errors import InputError
from fastmap.formats import coco, coco_tables
from fastmap.formats.coco_dicts import read_dicts
from fastmap.formats.coco_fields import Schema, result_schema
from fastmap.formats.coco_json import Document
from fastmap.formats.sources import open_text
from fastmap.kernels.annotation_dicts import dicts_of_columns
from fastmap.tables import Array, Ids, Masks, Records

_GLANCE = 1 << 17  # Bytes in which the first record must end.
_ALWAYS = {"image_id", "category_id", "score"}
_IOU_TYPES = {
    ("bbox",): "bbox",
    ("segmentation",): "segm",
    ("bbox", "segmentation"): "segm",
    ("keypoints",): "keypoints",
    ("bbox", "keypoints"): "keypoints",
}
_ARRAY_ROW = {"image_id": 0, "bbox": [0.0] * 4, "score": 0.0, "category_id": 0}


def _first_record(start: bytearray) -> Record | None:
    text = start.decode(errors="replace")
    with suppress(ValueError, RecursionError):
        first = json.JSONDecoder().raw_decode(text, text.index("{"))[0]
        return first if first.keys() >= _ALWAYS else None
    return None


def _requiring(first: Record, iou_type: str) -> Schema:
    """The schema by which every record must have the fields of the first."""
    noun, fields = result_schema(iou_type, own_areas=False)
    return Schema(noun, tuple(f._replace(required=True) if f.key in first else f for f in fields))


def _nodes_in_each(records: Records, first: Record) -> int | None:
    """The keys and values that every record has, or None if some mask is no string."""
    nodes = 1 + 2 * len(first) + 4 * ("bbox" in first)
    if "segmentation" in first:
        if records.masks is None or (records.masks.kinds != Masks.TEXT).any():
            return None
        nodes += 6  # "size", its list of two, "counts" and its string.
    return nodes if records.keypoints is None else nodes + 3 * records.keypoints.shape[1]


def _ids(ids: Ids) -> list[Any]:
    return ids.tolist() if ids.codes.dtype.kind != "f" else list(map(int, ids.tolist()))


def _numbers(column: Array, example: Any) -> list[Any]:
    """Integers where the first record has one and all the others are whole; otherwise floats."""
    table = column.reshape(len(column), -1)
    examples = example if isinstance(example, list) else [example]
    places = [place for place, number in enumerate(examples) if isinstance(number, int)]
    part = table[:, places]
    places = np.compress(((part == np.trunc(part)) & (abs(part) < 2**53)).all(0), places).tolist()
    if places:
        table = table.astype(object)
        table[:, places] = column.reshape(table.shape)[:, places].astype(np.int64)
    return (table if isinstance(example, list) else table[:, 0]).tolist()


def _segmentations(masks: Masks, example: Record) -> Iterable[Record]:
    text, blank = masks.text.data, dict.fromkeys(example)
    for size, (start, stop) in zip(masks.sizes.tolist(), masks.spans.tolist(), strict=True):
        yield {**blank, "size": size, "counts": str(text[start:stop], "utf-8")}


class PlainResults(Results):
    def __init__(self, records: Records, first: Record) -> None:
        self.loaded, self._first = records, first

    @staticmethod
    def of_array(rows: Array) -> "PlainResults":
        """Rows of image id, x, y, width, height, score and class id. The client may reuse them."""
        is_plain = type(rows) is np.ndarray and rows.dtype.kind in "iuf"
        kept = memory.copy(rows) if is_plain else rows.copy()
        return PlainResults(coco.read_detections(kept), _ARRAY_ROW)

    @staticmethod
    def of_file(path: Any, threads: int) -> "PlainResults | None":
        if not os.path.isfile(path):  # A pipe could not be read again.
            return None
        with suppress(InputError), open_text(path) as text:
            first = _first_record(text.read(0, _GLANCE)) or {}
            if iou_type := _IOU_TYPES.get(tuple(sorted(first.keys() - _ALWAYS))):
                schema, document = _requiring(first, iou_type), Document(text, threads)
                if document.lists({}) is None:
                    records = coco_tables.records(document.records(schema), text.name, schema)
                    if document.nodes == len(records) * (_nodes_in_each(records, first) or -1):
                        return PlainResults(records, first)
        return None

    def _records(self, iou_type: str, threads: int) -> Records:
        if iou_type == "bbox" and "bbox" in self._first:
            return replace(self.loaded, masks=None, keypoints=None)
        if iou_type == "bbox" or {"segm": "segmentation"}.get(iou_type, iou_type) in self._first:
            return self.loaded
        name, schema = self.loaded.source, result_schema(iou_type, own_areas=False)
        first = PlainResults(self.loaded.take(np.arange(len(self.loaded))[:1]), self._first)
        # The reader says what is missing, unless there are no results at all.
        return coco_tables.records(read_dicts(first.plain_dicts(), name, schema), name, schema)

    def _column(self, key: str) -> Iterable[Any]:
        records: Any = self.loaded
        if key.endswith("_id"):
            return _ids(getattr(records, f"{key}s"))
        if key == "segmentation":
            return _segmentations(records.masks, self._first[key])
        column = {"score": records.scores, "bbox": records.boxes}.get(key, records.keypoints)
        return _numbers(column, self._first[key])

    def plain_dicts(self) -> list[Record]:
        if not len(self.loaded):
            return []
        return dicts_of_columns(list(self._first), [list(self._column(k)) for k in self._first])
