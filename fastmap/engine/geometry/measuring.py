"""Checks and measures the shapes of both inputs for one kind of evaluation."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastmap.engine.geometry import Shapes
from fastmap.engine.geometry.extents import detection_areas, filled, stated_areas, stated_boxes
from fastmap.engine.geometry.keypoints import pose_extents, pose_shapes
from fastmap.engine.geometry.masks import MaskShapes, mask_ious, measure
from fastmap.engine.scope import Scope
from fastmap.rules import Protocol
from fastmap.tables import Array, GroundTruth, Masks, Records, offsets


class _Measurer:
    def __init__(self, truth: GroundTruth, scope: Scope, threads: int) -> None:
        self.truth, self.scope, self.threads = truth, scope, threads

    def masks(self, records: Records, images: Array, exact: bool) -> MaskShapes:
        listed = self.truth.images
        sizes = np.full((len(listed.ids) + 1, 2), np.nan)  # The last row is for unlisted images.
        if listed.sizes is not None:
            sizes[:-1] = listed.sizes
        rows = np.append(self.scope.images.rows(listed.ids), -1)
        return measure(records, sizes[rows].take(images, axis=0), self.threads, exact=exact)

    def chosen_masks(self, records: Records, images: Array, chosen: Array) -> MaskShapes:
        rows = np.flatnonzero(chosen)
        return self.masks(records.take(rows), images[rows], exact=True)


def _has_mask(records: Records) -> Array:
    """Some exporters write [[]] where there is none."""
    masks = records.masks
    if masks is None:
        return np.zeros(len(records), bool)
    present, drawn = masks.kinds != Masks.NONE, masks.kinds == Masks.POLYGONS
    numbers_before = offsets(masks.parts[:, 1] - masks.parts[:, 0])[masks.spans[drawn]]
    present[drawn] = numbers_before[:, 1] > numbers_before[:, 0]
    return present


def _with_mask_areas(measurer: _Measurer, records: Records, images: Array) -> Records:
    """The records that state no area take their mask's, if they have one."""
    if records.masks is None:
        return records
    areas = stated_areas(records).copy()
    if (from_masks := np.isnan(areas) & _has_mask(records) & (images >= 0)).any():
        areas[from_masks] = measurer.chosen_masks(records, images, from_masks).areas
    return replace(records, areas=areas)


def _box_shapes(measurer: _Measurer, detections: Records, notes: list[str]) -> Shapes:
    objects, scope, threads = measurer.truth.objects, measurer.scope, measurer.threads
    object_boxes, box_areas = stated_boxes(objects, threads, None)
    object_areas = stated_areas(_with_mask_areas(measurer, objects, scope.object_images))
    object_areas = filled(object_areas, box_areas)

    # A result without a box takes its mask's or its pose's.
    has_shape: Array | bool = detections.keypoints is not None
    if detections.masks is not None:
        has_shape = _has_mask(detections) | has_shape
    boxes, areas = stated_boxes(detections, threads, notes, optional=has_shape)
    if np.any(has_shape) and (boxless := np.isnan(areas)).any():
        boxes = boxes.copy()
        if detections.keypoints is not None:
            boxes[boxless] = pose_extents(detections, detections.keypoints, threads)[boxless]
            areas[boxless] = boxes[boxless, 2] * boxes[boxless, 3]
        if (masked := boxless & _has_mask(detections)).any():
            masks = measurer.chosen_masks(detections, scope.detection_images, masked)
            boxes[masked], areas[masked] = masks.boxes, masks.areas
    areas = detection_areas(detections, areas, None)
    return Shapes(object_boxes, object_areas, boxes, areas)


def _mask_shapes(measurer: _Measurer, detections: Records, notes: list[str]) -> Shapes:
    objects, scope, threads = measurer.truth.objects, measurer.scope, measurer.threads
    found = measurer.masks(detections, scope.detection_images, exact=True)
    _, box_areas = stated_boxes(detections, threads, notes, optional=True, scored=False)
    images = scope.object_images
    listed = (images >= 0) & (scope.object_categories >= 0)
    if not listed.all():  # The others are left out, and an unlisted image has no size to draw at.
        objects, images = objects.take(np.flatnonzero(listed)), images[listed]
    drawn = measurer.masks(objects, images, exact=False)
    object_areas = stated_areas(objects)
    if (unstated := np.isnan(object_areas)).any():
        object_areas = object_areas.copy()
        object_areas[unstated] = drawn.exact_areas(unstated, threads)
    shapes = Shapes(
        drawn.boxes,
        object_areas,
        found.boxes,
        detection_areas(detections, box_areas, found.areas),
        partial(mask_ious, found, drawn),
        records_per_task=8_000,
    )
    return shapes if listed.all() else _by_input_row(shapes, listed)


def _by_input_row(shapes: Shapes, listed: Array) -> Shapes:
    """Shapes that were measured for the listed objects alone, with the others empty."""
    boxes, areas = np.zeros((len(listed), 4)), np.zeros(len(listed))
    boxes[listed], areas[listed] = shapes.object_boxes, shapes.object_areas
    compare = partial(_compare_at, shapes.compare, np.where(listed, np.cumsum(listed) - 1, -1))
    return replace(shapes, object_boxes=boxes, object_areas=areas, compare=compare)


def _compare_at(compare: Any, places: Array, detections: Array, objects: Array, *rest: Any) -> Any:
    return compare(detections, places[objects], *rest)


def measure_shapes(
    truth: GroundTruth,
    detections: Records,
    scope: Scope,
    protocol: Protocol,
    threads: int,
    notes: list[str],
) -> Shapes:
    measurer = _Measurer(truth, scope, threads)
    if protocol.iou_type == "keypoints":
        objects = _with_mask_areas(measurer, truth.objects, scope.object_images)
        if detections.boxes is None or np.isnan(detections.boxes[:1]).all():
            detections = _with_mask_areas(measurer, detections, scope.detection_images)
        return pose_shapes(objects, detections, protocol, threads, notes)
    if protocol.iou_type == "segm":
        return _mask_shapes(measurer, detections, notes)
    return _box_shapes(measurer, detections, notes)
