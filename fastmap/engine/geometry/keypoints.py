"""Poses, compared by object keypoint similarity (OKS)."""

from functools import partial

import numpy as np

from fastmap import memory
from fastmap.engine.geometry import Shapes
from fastmap.engine.geometry.extents import (
    detection_areas,
    filled,
    first_row,
    stated_areas,
    stated_boxes,
)
from fastmap.errors import shown
from fastmap.kernels.keypoints import pose_boxes, pose_similarities
from fastmap.rules import Protocol
from fastmap.tables import Array, Records
from fastmap.threads import run_rows


def pose_extents(records: Records, poses: Array, threads: int) -> Array:
    boxes, (count, width, _) = memory.empty((len(poses), 4)), poses.shape
    if not all(run_rows(lambda rows: pose_boxes(poses[rows], boxes[rows]), count, threads, width)):
        row, keypoint, _ = np.argwhere(~np.isfinite(poses))[0]
        problem = f"keypoints holds {shown(poses[row, keypoint])}, but its numbers must be finite"
        raise records.error(row, problem)
    return boxes


def _poses(records: Records, sigma_count: int) -> Array:
    if not len(records):
        return np.empty((0, sigma_count, 3))
    if records.keypoints is None or records.keypoints.shape[1] == 0:
        raise records.error(0, "keypoints is missing")
    if (count := records.keypoints.shape[1]) != sigma_count:
        raise records.error(
            0,
            f"keypoints holds {count} keypoints, but there are {sigma_count} sigmas; "
            "give one for each in keypoint_sigmas (params.kpt_oks_sigmas in COCOeval)",
        )
    return np.ascontiguousarray(records.keypoints)


def _compare(
    columns: tuple[Array, Array, Array, Array, Array],
    detection_rows: Array,
    object_rows: Array,
    _crowd: Array,
    floor: float,
) -> Array:
    similarities = np.empty(len(detection_rows))
    pose_similarities(*columns, detection_rows, object_rows, floor, similarities)
    return similarities


def pose_shapes(
    objects: Records, detections: Records, protocol: Protocol, threads: int, notes: list[str]
) -> Shapes:
    sigmas = np.array(protocol.keypoint_sigmas)
    object_poses, poses = _poses(objects, len(sigmas)), _poses(detections, len(sigmas))
    pose_extents(objects, object_poses, threads)
    extents = pose_extents(detections, poses, threads)
    _, box_areas = stated_boxes(detections, threads, notes, optional=True, scored=False)

    object_boxes, object_box_areas = stated_boxes(objects, threads, None, optional=True)
    if protocol.box_area_factor is None:
        scales = object_areas = filled(stated_areas(objects), object_box_areas)
    else:
        scales = object_areas = object_box_areas * protocol.box_area_factor
        if not protocol.box_area_in_ranges:
            object_areas = filled(stated_areas(objects), object_box_areas)
    labelled = np.count_nonzero(object_poses[:, :, 2] > 0, axis=1)
    needs_box = np.isnan(scales) | (np.isnan(object_box_areas) & (labelled == 0))
    if (row := first_row(needs_box)) is not None:
        raise objects.error(row, "bbox is missing, and keypoint similarity needs it for scale")
    if objects.keypoint_counts is not None:
        labelled = filled(objects.keypoint_counts, labelled)

    variances = (sigmas * 2) ** 2
    with np.errstate(over="ignore", invalid="ignore"):
        extent_areas = extents[:, 2] * extents[:, 3]
    return Shapes(
        filled(object_boxes, np.zeros(4)),
        object_areas,
        extents,
        detection_areas(detections, box_areas, extent_areas),
        partial(_compare, (poses, object_poses, object_boxes, scales, variances)),
        needs_overlap=False,
        unlabelled_objects=labelled == 0,
        empty_detections=poses[:, :, 2].max(1) <= 0 if protocol.drop_empty_detections else None,
        records_per_task=10_000,
    )
