"""Spots valid input that is probably a slip. Ordinary data, even from a poor model, passes.

Each test must hold for nearly every box, so a small sample nearly always ends it at once.
"""

from collections.abc import Callable, Iterator

import numpy as np

from fastmap.engine.grouping import group_members
from fastmap.engine.match_table import MatchTable
from fastmap.engine.scope import Scope
from fastmap.engine.selection import fingerprints
from fastmap.errors import shown
from fastmap.rules import Protocol
from fastmap.tables import Array, GroundTruth, Ids, Records

_SAMPLE = 64
_FEWEST_BOXES = 5  # Fewer can fit any pattern by chance.


def _always(test: Callable[[Array], Array], boxes: Array) -> bool:
    return bool(test(boxes[:: len(boxes) // _SAMPLE + 1]).all() and test(boxes).all())


def _like_corners(boxes: Array) -> Array:
    return (boxes[:, 2] >= boxes[:, 0]) & (boxes[:, 3] >= boxes[:, 1])


def looks_normalised(boxes: Array | None) -> bool:
    if boxes is None or not len(boxes):
        return False
    # Unclipped boxes reach a little past the image.
    return _always(lambda some: np.abs(some) <= 1.5, boxes) and bool(boxes[:, 2:].any())


def _overflowing_share(boxes: Array, sizes: Array) -> float:
    ends, limits = boxes[:, :2] + boxes[:, 2:], sizes[:, ::-1]
    return float((ends > 1.05 * limits).any(axis=1).mean())


def _mostly_corners(boxes: Array) -> bool:
    """A few boxes may be inside out or absent, as a young model's are."""
    if len(boxes) < _FEWEST_BOXES:
        return False
    sample = boxes[:: len(boxes) // _SAMPLE + 1]
    return bool(_like_corners(sample).mean() >= 0.8 and _like_corners(boxes).mean() >= 0.95)


def _overflow(boxes: Array, images: Array, truth: GroundTruth, scope: Scope) -> bool:
    """Whether many boxes leave their images, if the images state their sizes."""
    sizes, listed = truth.images.sizes, images >= 0
    if sizes is None or not listed.any():
        return False
    sizes = sizes[scope.images.rows(truth.images.ids)[images[listed]]]
    return _overflowing_share(boxes[listed], np.where(sizes > 0, sizes, np.nan)) >= 0.25


def _box_slips(truth: GroundTruth, detections: Records, scope: Scope) -> Iterator[str]:
    boxes, object_boxes = detections.boxes, truth.objects.boxes
    if boxes is None or object_boxes is None or not len(boxes) or not len(object_boxes):
        return
    fractions = [looks_normalised(boxes), looks_normalised(object_boxes)]
    if fractions[0] != fractions[1]:
        if np.median((object_boxes if fractions[0] else boxes)[:, 2:]) > 4:
            source = detections.source if fractions[0] else truth.objects.source
            yield (
                f"{source}: every box lies within 0..1 and looks normalised, but the other input "
                "is in pixels. Multiply by the image's width and height."
            )
    elif _mostly_corners(boxes):
        sizes = truth.images.sizes
        if sizes is None or not (sizes > 0).any():
            chance = _like_corners(object_boxes).mean()
            suspicious = len(object_boxes) >= _FEWEST_BOXES and chance ** len(boxes) < 1e-6
        else:
            suspicious = _overflow(boxes, scope.detection_images, truth, scope)
        if suspicious:
            yield (
                f"{detections.source}: the boxes look like xyxy corners, but are read as "
                'x, y, width, height. Convert them, or give box_format="xyxy".'
            )
    if _mostly_corners(object_boxes) and _overflow(object_boxes, scope.object_images, truth, scope):
        yield (
            f"{truth.objects.source}: the boxes look like xyxy corners, but are read as "
            'x, y, width, height. Convert them, or give ground_truth_box_format="xyxy".'
        )


def _class_slips(detections: Records, scope: Scope) -> Iterator[str]:
    positions, ids = scope.detection_categories, detections.category_ids
    if not len(positions) or not len(scope.categories):
        return
    drawn = np.bincount(scope.object_categories + 1, minlength=len(scope.categories) + 1)[1:] > 0
    unknown = positions.min() < 0
    # Some exporters list a first class that has no objects, which hides a shift among known ids.
    if not unknown and (drawn[0] or len(drawn) < 3 or not drawn[1:].all()):
        return
    listed = scope.categories.ids.tolist()
    used = {listed[k] for k in np.flatnonzero(np.bincount(positions + 1)[1:]).tolist()}
    used.update(Ids(np.unique(ids.codes[positions < 0]), ids.values).tolist())
    wanted = {id_ for id_, has_objects in zip(listed, drawn, strict=True) if has_objects}
    strays, unused = used - set(listed if unknown else wanted), wanted - used
    if not strays or not unused:
        return
    cause = ""
    if not any(isinstance(id_, str) for id_ in (*used, *listed)):
        shifted = [{id_ + shift for id_ in used} for shift in (1, -1)]
        if any(moved <= set(listed) if unknown else moved == wanted for moved in shifted):
            cause = "They look shifted by one."
        elif unknown and min(used) >= 0 and max(used) <= len(listed):
            cause = "They look like positions in the list of classes; map them to ids."
    if not cause and used.isdisjoint(listed):
        cause = "No detection has a listed class."
    if cause:
        yield (
            f"{detections.source}: results use category_id {shown(sorted(strays, key=str))}, which "
            f"no annotation has, and never {shown(sorted(unused, key=str))}. {cause}"
        )


def unheeded_ignores(objects: Records, protocol: Protocol) -> Array:
    """Flag the objects that count although they carry `ignore`."""
    if objects.ignore is None or protocol.honour_ignore:
        return np.zeros(len(objects), bool)
    flagged = objects.ignore.copy()
    for flags, rule in ((objects.crowd, protocol.crowds), (objects.difficult, protocol.difficult)):
        if flags is not None and rule != "regular":
            flagged &= ~flags
    return flagged


def input_slips(
    truth: GroundTruth, detections: Records, scope: Scope, protocol: Protocol
) -> Iterator[str]:
    if protocol.iou_type == "bbox":
        yield from _box_slips(truth, detections, scope)
    yield from _class_slips(detections, scope)
    objects = truth.objects
    if (flagged := unheeded_ignores(objects, protocol)).any():
        yield (
            f"{objects.place(int(flagged.argmax()))}: the {protocol.name} protocol has no "
            f"ignore flag, so the {flagged.sum():,} objects that carry it count. "
            "Set iscrowd on them, or give honour_ignore=True."
        )
    if protocol.verified_only and truth.absent is None and truth.present is None:
        yield (
            f"{objects.source} has no image-level labels (neg_category_ids, or a labels file), so "
            f"the {protocol.name} protocol skips every detection of a class that is not drawn in "
            "its image, which flatters the result."
        )


def doubled_positions(boxes: Array, table: MatchTable, scope: Scope) -> Array:
    """Find the images whose every result appears twice.

    Paired values cancel under exclusive or, so one pass over the scores clears nearly all images.
    """
    sizes = np.diff(table.starts)
    images = np.flatnonzero(sizes)
    if not len(images):
        return images
    scores_cancel = np.bitwise_xor.reduceat(table.scores.view(np.uint64), table.starts[images]) == 0
    images = images[scores_cancel & (sizes[images] % 2 == 0)]
    if not len(images):
        return images
    starts, positions = group_members(table.starts, images)
    lefts = boxes[:, 0].take(table.rows[positions]).view(np.uint64)
    images = images[np.bitwise_xor.reduceat(lefts, starts[:-1]) == 0]
    starts, positions = group_members(table.starts, images)
    rows = table.rows[positions]
    prints = fingerprints(scope.detection_categories[rows], table.scores[positions], *boxes[rows].T)
    return images[np.bitwise_xor.reduceat(prints, starts[:-1]) == 0]


def doubled_images(
    detections: Records, boxes: Array, table: MatchTable, scope: Scope
) -> Iterator[str]:
    if len(doubled := doubled_positions(boxes, table, scope)):
        ids = scope.images.ids.take(doubled).tolist()
        yield (
            f"{detections.source}: every result of image {shown(ids)} "
            f"has a duplicate ({len(doubled):,} such images), and duplicates are false positives. "
            "A distributed sampler may have repeated images as padding."
        )
