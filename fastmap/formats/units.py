"""Brings the boxes of both inputs to one unit: pixels where sizes are known, else fractions."""

from dataclasses import replace

import numpy as np

from fastmap.errors import InputError, shown, warn
from fastmap.formats.contents import Contents
from fastmap.formats.image_sizes import read_sizes
from fastmap.tables import Array, GroundTruth, Records


def _scaled(records: Records, sizes: Array, rows: Array) -> Records:
    assert records.boxes is not None
    factors = sizes[:, [1, 0, 1, 0]].take(rows, axis=0)
    return replace(records, boxes=np.multiply(records.boxes, factors, out=factors), areas=None)


def in_one_unit(
    truth: GroundTruth,
    truth_normalised: bool | None,
    found: Contents,
    found_rows: Array,
    image_files: dict[int, str],
    threads: int,
) -> tuple[GroundTruth, Records]:
    """`found_rows` gives the ground truth's row for each of the detections' images, or -1.

    Boxes that stay fractions belong to images of size 1 by 1.
    """
    detections = found.records
    objects_normalised = found.normalised if truth_normalised is None else truth_normalised
    found_normalised = objects_normalised if found.normalised is None else found.normalised
    if not objects_normalised and not found_normalised:
        return truth, detections

    images = truth.images
    sizes = np.full((len(images.ids), 2), np.nan)
    if found.sizes is not None:
        sizes[found_rows[found_rows >= 0]] = found.sizes[found_rows >= 0]
    if images.sizes is not None:
        sizes = np.where(images.sizes > 0, images.sizes, sizes)
    detection_rows = found_rows[detections.image_ids.codes]
    object_rows = truth.objects.image_ids.codes  # Only COCO ground truth has ids of another kind.
    has_detections = np.bincount(detection_rows, minlength=len(sizes)) > 0
    needed = has_detections & bool(found_normalised)
    if objects_normalised:
        needed |= np.bincount(object_rows, minlength=len(sizes)) > 0

    def unknown() -> Array:
        return needed & ~(sizes > 0).all(axis=1)

    if image_files and unknown().any():
        rows = [row for row in np.flatnonzero(unknown()).tolist() if row in image_files]
        sizes[rows] = read_sizes([image_files[row] for row in rows], threads)
    if (missing := unknown()).any():
        if objects_normalised and found_normalised and not image_files:
            images = replace(images, sizes=np.ones_like(sizes))
            return replace(truth, images=images, in_fractions=True), detections
        source = (truth.objects if objects_normalised else detections).source
        matters = missing & has_detections if (needed & ~missing).any() else missing
        name = shown(images.ids.at(int((matters if matters.any() else missing).argmax())))
        problem = f"{source}: the boxes are fractions of the image, but the size of image {name} is"
        if matters.any():
            raise InputError(f"{problem} unknown; set image_folder to where it is")
        # Without detections, an object is missed whatever its size.
        sizes[missing] = np.median(sizes[needed & ~missing], axis=0)
        warn(
            f"{problem} unknown. The median size stands in for the {missing.sum()} such images, "
            "which have no detections, so only figures by area may be off; set image_folder"
        )
    truth = replace(truth, images=replace(images, sizes=sizes))
    if objects_normalised:
        truth = replace(truth, objects=_scaled(truth.objects, sizes, object_rows))
    return truth, _scaled(detections, sizes, detection_rows) if found_normalised else detections
