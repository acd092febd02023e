"""Results as a source of columns and of dicts: from a file or the client's own list."""

import copy
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from fastmap import memory
from fastmap.compat.basics import Record
from fastmap.compat.completion import box_areas, complete, leading_boxes
from fastmap.compat.kept_files import parsed
from fastmap.compat.sources import Annotations, Source
from fastmap.engine.geometry.extents import filled
from fastmap.errors import InputError, shown
from fastmap.formats import coco
from fastmap.formats.coco_dicts import read_dicts
from fastmap.formats.coco_fields import Field, Schema
from fastmap.formats.sources import JsonBytes
from fastmap.kernels.chunks import Form
from fastmap.kernels.result_dicts import note_results
from fastmap.tables import Array, Ids, Records

_GLANCE = 1 << 14  # Bytes that are searched for the likely kind of evaluation.
_AT_LOADING = Schema(
    "result",
    (Field("image_id", Form.ID, True), Field("bbox", Form.BOX), Field("area", Form.NUMBER)),
)


def distinct_ids(ids: Ids) -> list[Any]:
    """Results mostly come image by image, which leaves little to sort."""
    changes = np.flatnonzero(ids.codes[1:] != ids.codes[:-1]) + 1
    codes = np.sort(np.append(ids.codes[:1], ids.codes[changes]))
    return Ids(np.append(codes[:1], codes[1:][codes[1:] != codes[:-1]]), ids.values).tolist()


class Results(Source):
    noun = "result"
    loaded: Records  # As they were when they were loaded.
    with_crowd = True  # Whether the dicts get an `iscrowd` field.
    kept: Array | None = None  # The rows that are left under a cap, in their new order.

    def __deepcopy__(self, memo: Any) -> "Results":
        return copy.copy(self)  # Nothing writes to bytes or columns.

    def images(self) -> Iterable[Any]:
        """The image ids, with few repeats."""
        return distinct_ids(self.loaded.image_ids)

    def scored(self) -> Records:
        """At least the image ids and scores."""
        return self.loaded

    def _records(self, iou_type: str, threads: int) -> Records:
        raise NotImplementedError

    def plain_dicts(self) -> list[Record]:
        raise NotImplementedError

    def _measured(self) -> tuple[Array, Array] | None:
        """The boxes and areas of the kept results, if the first of them has a box."""
        if self.loaded.boxes is None:
            return None
        boxes = self.loaded.boxes if self.kept is None else self.loaded.boxes[self.kept]
        return (boxes, box_areas(boxes)) if len(boxes) and not np.isnan(boxes[0, 0]) else None

    def columns(self, iou_type: str, threads: int) -> Annotations:
        records = self._records(iou_type, threads)
        return Annotations(records if self.kept is None else records.take(self.kept))

    def dicts(self, images: Mapping[Any, Record]) -> list[Record]:
        results = self.plain_dicts()
        if self.kept is not None:
            results = list(map(results.__getitem__, self.kept.tolist()))
        self.outline = complete(results, images, self.with_crowd, self._measured())
        return results


def result_list(value: Any, name: str) -> list[Record]:
    """The results in parsed JSON, wrapped or not."""
    if isinstance(value, Mapping):
        value = [value] if "image_id" in value else value.get("annotations", value)
    if isinstance(value, Mapping | str | bytes) or not hasattr(value, "__iter__"):
        raise InputError(f"{name}: results must be a list of dicts, not {shown(value)}")
    return value if type(value) is list else list(value)


class ResultFile(Results):
    """Any file of results, kept as text."""

    def __init__(self, file: JsonBytes, threads: int) -> None:
        self._file, start = file, bytes(file.data[:_GLANCE])
        for iou_type, key in (("keypoints", b'"keypoints"'), ("segm", b'"segmentation"')):
            if key in start:
                with suppress(InputError):
                    self._load(iou_type, threads)
                    return
        self._load("bbox", threads)

    def _load(self, iou_type: str, threads: int) -> None:
        self.loaded, self._iou_type = coco.read_detections(self._file, iou_type, threads), iou_type

    def _records(self, iou_type: str, threads: int) -> Records:
        boxes = self.loaded.boxes
        if iou_type == self._iou_type:
            return self.loaded
        if iou_type == "bbox" and boxes is not None and not np.isnan(boxes[:, 0]).any():
            return replace(self.loaded, masks=None, keypoints=None)
        return coco.read_detections(self._file, iou_type, threads)

    def plain_dicts(self) -> list[Record]:
        return result_list(parsed(self._file), self._file.name)


class ResultList(Results):
    """The client's own dicts with boxes, which it may still edit.

    pycocotools writes an area into each at once. That costs more than the whole evaluation, so the
    areas are noted instead, and the dicts are read again when they are needed. An `area` that has
    appeared in between is the client's edit, and wins.
    """

    def __init__(self, results: list[Record]) -> None:
        self.own_list, self._areas = results, memory.empty(len(results))
        if noted := note_results(results, self._areas):
            self._results, self._images = noted
            return
        self._results = results.copy()
        columns = read_dicts(self._results, "detections", _AT_LOADING)
        if columns["area"] is not None:
            raise InputError("stated areas could not be told from later edits")
        self._images, self._areas = distinct_ids(columns["image_id"]), box_areas(columns["bbox"])

    def __deepcopy__(self, memo: Any) -> "Results":
        twin = copy.copy(self)
        twin._results, twin.own_list = copy.deepcopy((self._results, self.own_list), memo)
        return twin

    def images(self) -> Iterable[Any]:
        return self._images

    def scored(self) -> Records:
        return coco.read_detections(self._results)

    def _records(self, iou_type: str, threads: int) -> Records:
        records = coco.read_detections(self._results, iou_type, own_areas=True)
        areas = self._areas if records.areas is None else filled(records.areas, self._areas)
        return replace(records, areas=areas)

    def _measured(self) -> tuple[Array, Array] | None:
        stated = np.array([result.get("area") for result in self._results], float)
        kept = slice(None) if self.kept is None else self.kept
        return leading_boxes(self._results)[kept], filled(stated, self._areas)[kept]

    def plain_dicts(self) -> list[Record]:
        return self._results
