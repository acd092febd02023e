"""One image and class at a time, on dicts, for clients that call or override the inner steps."""

import math
from collections import defaultdict
from functools import lru_cache
from operator import itemgetter
from typing import Any

import numpy as np

from fastmap.arguments import finite_array
from fastmap.compat import mask
from fastmap.compat.basics import Record
from fastmap.compat.cells import COUNTED, match_marks, unpack_lanes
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
from fastmap.kernels.matching import Kind
from fastmap.protocols import COCO
from fastmap.rules import Protocol
from fastmap.tables import Array

Groups = defaultdict[tuple[Any, Any], list[Record]]

_SCORE = itemgetter("score")


def area_of(record: Record) -> float:
    if (area := record.get("area")) is not None:
        return area if area > 0 else 0
    if isinstance(shape := record.get("segmentation"), dict) and shape:
        return mask.area(shape)
    return max(record["bbox"][2], 0) * max(record["bbox"][3], 0)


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


def _matched(
    ious: Any, shape: tuple[int, int], skipped: Array, reusable: list[bool], thresholds: Any
) -> tuple[Array, Array, Array] | None:
    """The threshold, the detection and the object of each match, in the order of choosing."""
    protocol, lanes = _rules(tuple(np.ravel(thresholds).tolist()))
    values = np.asarray(ious, np.float64)[: shape[0]]
    if values.shape != shape or np.isnan(values).any():
        raise InputError(
            f"the similarities of {shape[0]} detections to {shape[1]} objects must be numbers in "
            f"a matrix of that shape, not {shown(values)}"
        )
    rows, columns = np.nonzero(values >= lanes.floor)
    if not len(rows):
        return None
    pairs = Pairs(rows.astype(np.int32), columns.astype(np.int32), values[rows, columns])
    bands = np.where(skipped, np.uint8(UNCOUNTED), np.uint8(COUNTED))
    kinds = np.array(reusable, np.uint8) * np.uint8(Kind.REUSABLE)
    unused = pairs.objects[:0]
    objects = Objects(unused, unused, unused, bands, kinds)
    hits = match_candidates(pairs, np.zeros(shape[0]), objects, lanes, protocol)
    hit, lane = np.nonzero(unpack_lanes(hits.true | hits.absorbed, len(protocol.iou_thresholds)))
    return lane, hits.detections[hit], hits.objects[hit]


def match_cell(
    detections: list[Record],
    objects: list[Record],
    ious: Any,
    thresholds: Any,
    area_range: Any,
    crowds: bool,
    excused: Any = (),
) -> tuple[Any, ...]:
    """An entry's fields from the ids on. Unmatched detections of `excused` classes are ignored."""
    low, high, count = area_range[0], area_range[1], len(thresholds)
    for record in objects:
        record["_ignore"] = int(bool(record["ignore"]) or not low <= area_of(record) <= high)
    skipped = np.array([record["_ignore"] for record in objects], np.int64)
    ids, object_ids = [d.get("id") for d in detections], [o.get("id") for o in objects]
    matches, object_matches = np.zeros((count, len(ids))), np.zeros((count, len(objects)))
    ignored = np.zeros(matches.shape, bool)
    for place, record in enumerate(detections):
        if not low <= area_of(record) <= high or (
            excused and id_in(record, "category_id") in excused
        ):
            ignored[:, place] = True
    if detections and objects and len(ious):
        reusable = [crowds and bool(record.get("iscrowd")) for record in objects]
        if found := _matched(ious, (len(ids), len(objects)), skipped, reusable, thresholds):
            lanes, rows, columns = found
            matches[lanes, rows] = match_marks(object_ids)[columns]
            object_matches[lanes, columns] = match_marks(ids)[rows]
            ignored[lanes, rows] = skipped[columns]
    if len(objects) > 1 and any(record["_ignore"] for record in objects):
        order = skipped.argsort(kind="stable")
        object_ids = [object_ids[place] for place in order.tolist()]
        object_matches, skipped = object_matches[:, order], skipped[order]
    return ids, object_ids, matches, object_matches, list(map(_SCORE, detections)), skipped, ignored
