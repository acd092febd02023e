"""Annotations that have been loaded, but that no client has seen as dicts yet.

A source gives the same annotations in two forms: columns for the engine, and dicts on request.
"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fastmap.compat.basics import Record
from fastmap.compat.kept_files import parsed
from fastmap.errors import InputError
from fastmap.formats import coco, coco_tables
from fastmap.formats.coco_fields import IMAGES, object_schema
from fastmap.formats.coco_json import Document
from fastmap.formats.sources import JsonBytes, Text
from fastmap.tables import Array, Records


@dataclass(frozen=True)
class Annotations:
    """Columns, and a way to the annotations' own ids, which only `evalImgs` shows."""

    records: Records
    # The dicts, or the file's ids. Results without either are numbered from 1.
    labels: Any = None
    rows: Array | None = None  # Where the records stand among the labels, if some were left out.

    def take(self, rows: Array) -> "Annotations":
        places = rows if self.rows is None else self.rows[rows]
        return Annotations(self.records.take(rows), self.labels, places)

    def ids(self, rows: Array) -> list[Any]:
        places = rows if self.rows is None else self.rows[rows]
        if self.labels is None:
            return (places + 1).tolist()
        if isinstance(self.labels, list):
            return [self.labels[place].get("id") for place in places.tolist()]
        return list(map(self.labels.values.__getitem__, places.tolist()))


def _with_own_ids(records: Records) -> Annotations:
    return Annotations(records, getattr(records.locate, "own_ids", None))


class Source:
    noun: str  # "annotation" or "result": what its columns are read as.
    outline: Any = None  # What `complete` returned, once there are dicts.
    own_list: list[Record] | None = None  # The client's list, which is to be the data set's too.

    def columns(self, iou_type: str, threads: int) -> Annotations:
        raise NotImplementedError

    def dicts(self, images: Mapping[Any, Record]) -> list[Record]:
        """Called once."""
        raise NotImplementedError


class ImageList:
    """The images in a ground-truth file. Its results share them, as they share the dicts."""

    def __init__(self, text: JsonBytes, columns: dict[str, Any]) -> None:
        self._text = text
        self.columns: dict[str, Any] | None = columns  # None once there are dicts.

    def dicts(self) -> list[Record]:
        if self.columns is not None:
            self._dicts, self.columns = parsed(self._text), None
        return self._dicts


class AnnotationFile(Source):
    """The annotations in a ground-truth file."""

    noun = "annotation"

    def __init__(self, file: JsonBytes, threads: int) -> None:
        schema = object_schema("bbox")
        document = Document(Text(file.name, file.data), threads)
        lists = document.lists({"images": IMAGES, "annotations": schema})
        if lists is None or len(lists) < 2:
            raise InputError(
                f"{file.name}: ground truth must be an object with images and annotations"
            )
        self._file, self._spans = file, [document.spans[key] for key in ("annotations", "images")]
        self._image_columns = lists["images"]
        self._read = {"bbox": coco_tables.records(lists["annotations"], file.name, schema)}

    def __deepcopy__(self, _memo: Any) -> "AnnotationFile":
        return copy.copy(self)  # Nothing writes to the bytes or the columns.

    def __getstate__(self) -> Record:
        return {**vars(self), "_read": {}, "_image_columns": None}

    def rest(self) -> tuple[Record, ImageList]:
        """The file's top-level object with its two long lists left empty, and its images."""
        data, name = memoryview(self._file.data), self._file.name
        first, second = sorted(self._spans, key=lambda span: span.start)
        pieces = data[: first.start], data[first.stop : second.start], data[second.stop :]
        images = ImageList(JsonBytes(name, bytes(data[self._spans[1]])), self._image_columns)
        return parsed(JsonBytes(name, b"[]".join(pieces))), images

    def columns(self, iou_type: str, threads: int) -> Annotations:
        if iou_type not in self._read:
            self._read[iou_type] = coco.read_objects(self._list, iou_type, threads)
        return _with_own_ids(self._read[iou_type])

    def as_results(self, iou_type: str, threads: int) -> Annotations:
        return _with_own_ids(coco.read_detections(self._list, iou_type, threads, own_areas=True))

    @property
    def _list(self) -> JsonBytes:
        return JsonBytes(self._file.name, memoryview(self._file.data)[self._spans[0]])

    def dicts(self, images: Mapping[Any, Record]) -> list[Record]:
        return parsed(self._list)
