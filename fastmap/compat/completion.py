"""Adds to result dicts the fields that pycocotools derives. The first result decides how."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from fastmap import memory
from fastmap.compat.basics import Record
from fastmap.engine.geometry.keypoints import pose_extents
from fastmap.engine.geometry.masks import measure
from fastmap.errors import InputError
from fastmap.formats import coco
from fastmap.formats.coco_dicts import read_dicts
from fastmap.formats.coco_fields import Field, Schema
from fastmap.kernels.annotation_dicts import add_box_fields, number_results
from fastmap.kernels.boxes import measure_boxes
from fastmap.kernels.chunks import Form
from fastmap.tables import Array
from fastmap.threads import thread_count

_BOX_ONLY = Schema("result", (Field("bbox", Form.BOX, required=True),))


def leading_shape(results: list[Record]) -> str | None:
    """The field of the first result that areas come from."""
    first = results[0] if results and isinstance(results[0], Mapping) else {}
    if "caption" in first:
        return "caption"
    shapes = (key for key in ("bbox", "segmentation", "keypoints") if first.get(key) is not None)
    return next((key for key in shapes if np.isscalar(first[key]) or len(first[key])), None)


def box_areas(boxes: Array) -> Array:
    """0 for a box of negative size, and NaN for a missing one."""
    areas = memory.empty(len(boxes))
    if not measure_boxes(boxes, areas):
        areas[~np.isfinite(boxes).all(axis=1)] = np.nan
    return areas


def leading_boxes(results: list[Record]) -> Array:
    with suppress(InputError):
        return read_dicts(results, "", _BOX_ONLY)["bbox"]
    # A client that brings its own IoU may have a fifth number, such as an angle.
    boxes = np.full((len(results), 4), np.nan)
    for row, result in enumerate(results):
        with suppress(KeyError, TypeError, ValueError):
            left, top, width, height = result["bbox"][:4]
            boxes[row] = left, top, width, height
    return boxes


def _add_mask_fields(results: list[Record], images: Mapping[Any, Record]) -> None:
    records = coco.read_detections(results, "segm")
    codes, places = np.unique(records.image_ids.codes, return_index=True)
    listed = [images.get(id_, {}) for id_ in records.image_ids.take(places).tolist()]
    sizes = np.array([(image.get("height"), image.get("width")) for image in listed], float)
    sizes = sizes[np.searchsorted(codes, records.image_ids.codes)]
    masks = measure(records, sizes, thread_count(), exact=True)
    areas = masks.areas.astype(np.int64).tolist()
    for result, area, box in zip(results, areas, masks.boxes.copy(), strict=True):
        result["area"] = area
        result.setdefault("bbox", box)


def _add_pose_fields(results: list[Record]) -> None:
    records = coco.read_detections(results, "keypoints")
    assert records.keypoints is not None
    boxes = pose_extents(records, records.keypoints, 1).tolist()
    for result, box in zip(results, boxes, strict=True):
        result["area"], result["bbox"] = box[2] * box[3], box


def complete(
    results: list[Record],
    images: Mapping[Any, Record],
    with_crowd: bool,
    measured: tuple[Array, Array] | None = None,
) -> Any:
    """Add the fields in place, from the boxes and areas in `measured` if they are known.

    Results with broken shapes go without. Evaluating them says what is wrong. If the first result
    had no mask, return the outline of its box that it was given instead.
    """
    shape = "bbox" if measured else leading_shape(results)
    is_bare = shape == "bbox" and "segmentation" not in results[0]
    if shape == "bbox":
        if measured is None:
            boxes = leading_boxes(results)
            measured = boxes, box_areas(boxes)
        add_box_fields(results, *measured)
    with suppress(InputError):
        if shape == "segmentation":
            _add_mask_fields(results, images)
        elif shape == "keypoints":
            _add_pose_fields(results)
    number_results(results, with_crowd and shape in ("bbox", "segmentation"))
    return results[0].get("segmentation") if is_bare else None
