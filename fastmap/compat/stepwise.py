"""One image and class at a time, on dicts, for clients that call or override the inner steps."""

import math
from collections import defaultdict
from functools import lru_cache
from operator import itemgetter
from typing import Any

import numpy as np

from fastmap.arguments import finite_array
from fastmap.compat.basics import Record
from fastmap.compat.cells import COUNTED, Keys
from fastmap.compat.dataset import Dataset
from fastmap.compat.grid import Grid
from fastmap.compat.inputs import annotation_dicts
from fastmap.engine.geometry.keypoints import pose_shapes
from fastmap.engine.lanes import UNCOUNTED, Lanes
from fastmap.engine.match_table import Objects
from fastmap.engine.matching import Pairs, match_candidates
from fastmap.errors import InputError, shown
from fastmap.formats import coco
from fastmap.kernels.annotation_dicts import id_in
from fastmap.kernels.entries import Matches, area_of, counted_flags, entry_of_dicts
from fastmap.kernels.matching import Kind
from fastmap.protocols import COCO
from fastmap.rules import Protocol

Groups = defaultdict[tuple[Any, Any], list[Record]]

_SCORE = itemgetter("score")
_MOST_KEPT_PAIRS = 500  # In a cell whose matches are kept for its next area range.


def taking_part(dataset: Any, grid: Grid, protocol: Protocol) -> list[Record]:
    is_filtered = protocol.verified_only or not grid.joined
    found = annotation_dicts(dataset, grid.images, grid.categories if is_filtered else None)
    if protocol.iou_type == "segm" and isinstance(dataset, Dataset):
        dataset._fm_refuse_outlines()
    return [record for record in found if area_of(record)] if protocol.drop_empty_objects else found


def flag_ignored(truth: Any, objects: list[Record], protocol: Protocol) -> None:
    for record in objects:
        if not 0 <= (area := record.get("area") or 0) < math.inf:
            place = f"annotation id {shown(record.get('id'))}, image {shown(record['image_id'])}"
            raise InputError(f"{place}: area is {area}, but must be finite and not negative")
    if protocol.honour_ignore:
        for record in objects:
            record.setdefault("ignore", 0)
        return
    truth._fm_has_derived_ignore = True
    for record in objects:
        record["ignore"] = record.get("iscrowd", False)
        if protocol.iou_type == "keypoints":
            labelled = record.get("num_keypoints")
            if labelled is None:
                labelled = np.count_nonzero(np.ravel(record["keypoints"])[2::3] > 0)
            record["ignore"] = labelled == 0 or record["ignore"]


def grouped(records: list[Record]) -> Groups:
    groups: Groups = defaultdict(list)
    for record in records:
        groups[id_in(record, "image_id"), id_in(record, "category_id")].append(record)
    return groups


def ranked(detections: list[Record], cap: int | None) -> list[Record]:
    """By falling score. Python's sort keeps equal scores in order, even in reverse."""
    if len(detections) < 2:
        return detections[:cap]
    return sorted(detections, key=_SCORE, reverse=True)[:cap]


def overlaps(
    iou: Any, detections: list[Record], objects: list[Record], iou_type: str, crowds: bool
) -> Any:
    if iou_type not in ("bbox", "segm"):
        raise InputError(f"IoUs are for the types 'bbox' and 'segm', not {shown(iou_type)}")
    if not detections or not objects:
        return []
    key = "bbox" if iou_type == "bbox" else "segmentation"
    sides: list[Any] = [[record[key] for record in side] for side in (detections, objects)]
    place = f"image {shown(objects[0].get('image_id'))}"
    if iou_type == "bbox":
        sides = [finite_array(side, f"{place}: bbox", 2) for side in sides]
    ious = iou(sides[0], sides[1], [crowds and bool(o.get("iscrowd")) for o in objects])
    if iou_type == "segm" and np.min(ious) < 0:
        raise InputError(f"{place}: the masks differ in size")
    return ious


def pose_similarities(detections: list[Record], objects: list[Record], protocol: Protocol) -> Any:
    if not detections or not objects:
        return []
    sides = coco.read_objects(objects, "keypoints"), coco.read_detections(detections, "keypoints")
    compare = pose_shapes(*sides, protocol, 1, []).compare
    assert compare is not None
    rows, columns = np.indices((len(detections), len(objects)), np.int32).reshape(2, -1)
    return compare(rows, columns, np.zeros(len(rows), bool), 0.0).reshape(len(detections), -1)


@lru_cache(16)
def _rules(thresholds: tuple[float, ...]) -> tuple[Protocol, Lanes]:
    protocol = COCO.replace(iou_thresholds=thresholds, area_ranges={"all": (0, None)})
    return protocol, Lanes(protocol)


@lru_cache(1024)  # Most cells come again, unchanged, for each area range.
def _matched(
    ious: bytes, counted: bytes, reusable: bytes, thresholds: tuple[float, ...]
) -> Matches | None:
    protocol, lanes = _rules(thresholds)
    values = np.frombuffer(ious).reshape(-1, len(counted))
    if np.isnan(values).any():
        raise InputError(f"similarities must be numbers, not {shown(values)}")
    rows, columns = np.nonzero(values >= lanes.floor)
    if not len(rows):
        return None
    pairs = Pairs(rows.astype(np.int32), columns.astype(np.int32), values[rows, columns])
    bands = np.where(np.frombuffer(counted, bool), np.uint8(COUNTED), np.uint8(UNCOUNTED))
    kinds = np.frombuffer(reusable, np.uint8) * np.uint8(Kind.REUSABLE)
    unused = pairs.objects[:0]
    objects = Objects(unused, unused, unused, bands, kinds)
    hits = match_candidates(pairs, np.zeros(len(values)), objects, lanes, protocol)
    return Matches(hits.detections, hits.objects, hits.true | hits.absorbed)


def _matches(
    ious: Any, detections: int, counted: bytes, reusable: bytes, thresholds: Any
) -> Matches | None:
    values = np.asarray(ious, np.float64)[:detections]
    if values.shape != (detections, len(counted)):
        raise InputError(
            f"the similarities of {detections} detections to {len(counted)} objects must be "
            f"numbers in a matrix of that shape, not {shown(values)}"
        )
    if not any(counted):  # Ignored objects wait for the regular ones, and here there are none.
        counted = b"\1" * len(counted)
    match = _matched if values.size <= _MOST_KEPT_PAIRS else _matched.__wrapped__
    return match(
        values.tobytes(), counted, reusable, tuple(np.asarray(thresholds).ravel().tolist())
    )


def match_cell(
    keys: Keys,
    setting: tuple[Any, ...],
    detections: list[Record],
    objects: list[Record],
    ious: Any,
    thresholds: Any,
    crowds: bool,
    excused: Any,
) -> Record:
    """The entry of an image, a class, an area range and a cap, which make up `setting`.

    Unmatched detections of `excused` classes are ignored.
    """
    counted_objects = counted_flags(objects, setting[2], True)
    counted, pairs = counted_flags(detections, setting[2], False), None
    if excused:
        classes = (id_in(record, "category_id") for record in detections)
        counted = bytes(
            flag and id_ not in excused for flag, id_ in zip(counted, classes, strict=True)
        )
    if detections and objects and len(ious):
        reusable = bytes([crowds and bool(record.get("iscrowd")) for record in objects])
        pairs = _matches(ious, len(detections), counted_objects, reusable, thresholds)
    return entry_of_dicts(
        keys, setting, detections, objects, counted, counted_objects, len(thresholds), pairs
    )
