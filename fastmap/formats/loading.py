"""Reads the two inputs of an evaluation, whatever their formats.

Two COCO inputs that share their ids are read as they are. Anything else goes to joining.py.
"""

import os
from dataclasses import replace
from typing import Any

from fastmap.boxes import to_xywh
from fastmap.errors import InputError
from fastmap.formats import coco, coco_tables
from fastmap.formats.columns import column_names
from fastmap.formats.options import InputOptions
from fastmap.tables import GroundTruth, Records

__all__ = ["InputOptions", "load"]

_OTHER_SUFFIXES = (".xml", ".txt", ".yaml", ".yml", ".csv", ".tsv", ".parquet", ".pq")


def load(
    ground_truth: Any, detections: Any, iou_type: str, options: InputOptions, threads: int
) -> tuple[GroundTruth, Records]:
    """Both inputs, with the ground truth's ids and with boxes as x, y, width, height."""
    truth_format, ground_truth = _format(ground_truth, options, iou_type, scored=False)
    found_format, detections = _format(detections, options, iou_type, scored=True)
    if truth_format == "coco":
        is_columns = "annotations" not in (column_names(ground_truth) or ["annotations"])
        box_format = options.ground_truth_box_format or (options.box_format if is_columns else None)
        truth = coco.read_ground_truth(ground_truth, iou_type, threads)
        ground_truth = replace(truth, objects=_with_xywh(truth.objects, box_format))
    if found_format in ("coco", "ultralytics"):
        found, lists = coco.read_listed_detections(detections, iou_type, threads)
        found, listing = _with_xywh(found, options.box_format), None
        if lists:
            listing = coco_tables.ground_truth(found, lists.get("images"), lists.get("categories"))
        is_plain = truth_format == found_format == "coco" and not _needs_joining(options)
        if is_plain and _share_ids(truth, found, listing):
            return ground_truth, found
        if isinstance(detections, str | os.PathLike) and options.box_format != "xywh":
            # Such a file is nearly always xywh, so one option cannot safely describe both inputs.
            options = replace(options, box_format=None)
        detections = listing or found

    from fastmap.formats.joining import Input, join

    return join(
        Input(truth_format, ground_truth), Input(found_format, detections), options, threads
    )


def _share_ids(truth: GroundTruth, found: Records, listing: GroundTruth | None) -> bool:
    """Text ids beside numbers may be file names, and results' own lists may number otherwise."""
    if listing is None:
        return found.image_ids.values is None or truth.images.ids.values is not None
    pairs: list[Any] = [(listing.images, truth.images), (listing.categories, truth.categories)]
    return all(
        theirs.ids.tolist() == ours.ids.tolist()
        and list(theirs.names or ()) == list(ours.names or ())
        for theirs, ours in pairs
    )


def _needs_joining(options: InputOptions) -> bool:
    names = (
        "class_names",
        "detection_class_names",
        "image_list",
        "image_labels",
        "class_hierarchy",
    )
    return any(getattr(options, name) is not None for name in names)


def _format(source: Any, options: InputOptions, iou_type: str, scored: bool) -> tuple[str, Any]:
    """The format, and what to read in it."""
    given = options.detection_format if scored else options.ground_truth_format
    if not isinstance(source, str | os.PathLike):
        if given not in (None, "coco", "ultralytics"):
            raise InputError(f"the format {given} is read from a path, not from memory")
        return given or "coco", source
    name = os.fsdecode(source)
    has_other_suffix = name.lower().removesuffix(".gz").endswith(_OTHER_SUFFIXES)
    if not os.path.isdir(name) and (
        given in ("coco", "ultralytics") or (given is None and not has_other_suffix)
    ):
        return given or "coco", source

    from fastmap.formats.recognition import recognise

    reader = {"openimages": "table", "ultralytics": "coco"}.get(given or "", given)
    found, path = recognise(name, reader, options, scored)
    if found != "coco" and iou_type != "bbox":
        raise InputError(f"iou_type {iou_type} needs COCO inputs; only boxes are read from {found}")
    return given if given == "ultralytics" else found, path


def _with_xywh(records: Records, box_format: str | None) -> Records:
    if box_format is None or records.boxes is None:
        return records
    return replace(records, boxes=to_xywh(records.boxes, box_format))
