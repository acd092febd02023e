"""The engine's tables, from two data sets in whatever state their clients left them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastmap.compat.basics import Record, overrides
from fastmap.compat.dataset import Dataset
from fastmap.compat.grid import Grid
from fastmap.compat.sources import AnnotationFile, Annotations
from fastmap.engine.axes import Axis, as_ids
from fastmap.formats import coco_tables
from fastmap.formats.coco_dicts import read_dicts
from fastmap.formats.coco_fields import IMAGES, Schema, object_schema, result_schema
from fastmap.kernels.annotation_dicts import id_in
from fastmap.kernels.chunks import Form
from fastmap.tables import GroundTruth, Ids, Records

# Names only serve to tell two images with one id apart.
_UNNAMED_IMAGES = Schema("image", tuple(f for f in IMAGES.fields[1:] if f.form != Form.LABEL))
_LABELS = [field.key for field in IMAGES.fields if field.form == Form.ID_LIST]


def annotation_dicts(
    dataset: Any, images: Sequence[Any] | None, categories: Sequence[Any] | None = None
) -> list[Record]:
    """The dicts of some images (or all) and classes (or all), asked for in the data set's way."""
    if isinstance(dataset, Dataset) and not overrides(dataset, *dataset._FM_LOOKUPS):
        found = dataset._fm_gather(images)
        if categories is None:
            return found
        # A record without a class goes on, so that reading it raises an error.
        wanted = {*categories, None}
        return [record for record in found if id_in(record, "category_id") in wanted]
    if images is not None and not len(images):
        return []
    if hasattr(dataset, "getAnnIds"):
        by_class = {} if categories is None else {"catIds": categories}
        return dataset.loadAnns(dataset.getAnnIds(imgIds=images or [], **by_class))
    return dataset.load_anns(dataset.get_ann_ids(img_ids=images, cat_ids=categories))


def has_own_lookup(truth: Any, method: str) -> bool:
    """Whether an LVIS data set replaces `load_imgs` or `load_cats`, which LVISEval asks."""
    return hasattr(truth, method) and not hasattr(truth, "loadImgs") and overrides(truth, method)


def image_labels(truth: Any, ids: Sequence[Any]) -> Mapping[Any, Record]:
    """The images by id, with LVIS's lists of classes as the data set's `load_imgs` gives them."""
    if not has_own_lookup(truth, "load_imgs"):
        return truth.imgs
    return {
        image["id"]: truth.imgs.get(image["id"], {}) | {key: image.get(key, []) for key in _LABELS}
        for image in truth.load_imgs([id_ for id_ in ids if id_ in truth.imgs])
    }


def encode_masks(dataset: Any, annotations: list[Record]) -> None:
    """Replace each segmentation by its runs."""
    to_rle = getattr(dataset, "annToRLE", None) or dataset.ann_to_rle
    for record in annotations:
        record["segmentation"] = to_rle(record)


def _annotations(
    dataset: Any, schema: Schema, iou_type: str, scope: tuple[Any, Any], threads: int
) -> Annotations:
    is_ours = isinstance(dataset, Dataset)
    source = dataset._fm_source() if is_ours and scope[1] is None else None
    if source is not None and schema.noun == source.noun:
        return source.columns(iou_type, threads)
    if isinstance(source, AnnotationFile):
        return source.as_results(iou_type, threads)
    found = annotation_dicts(dataset, *scope)
    if iou_type == "segm" and is_ours:
        dataset._fm_refuse_outlines()
    if iou_type == "segm" and (not is_ours or overrides(dataset, dataset._FM_TO_RLE)):
        encode_masks(dataset, found)
    name = getattr(dataset, "_fm_name", None) if is_ours else None
    name = name or ("detections" if schema.noun == "result" else "ground_truth")
    return Annotations(coco_tables.records(read_dicts(found, name, schema), name, schema), found)


def _within(annotations: Annotations, images: Axis, threads: int) -> Annotations:
    ids = annotations.records.image_ids
    inside = images.positions(ids, threads) >= 0
    if inside.all():
        return annotations
    if not inside.any() and len(images):
        are_texts = (isinstance(side.at(0), str) for side in (ids, images.ids))
        if len(set(are_texts)) > 1:
            return annotations  # The engine refuses these, and says why.
    return annotations.take(np.flatnonzero(inside))


def _without_negative_areas(detections: Records) -> Records:
    """A client's width times height says nothing where either is negative: the box is empty."""
    if detections.areas is None or detections.boxes is None:
        return detections
    negative = (detections.boxes[:, 2] < 0) | (detections.boxes[:, 3] < 0)
    return replace(detections, areas=np.where(negative, 0, detections.areas))


def _listed_images(truth: Any, column: Ids) -> dict[str, Any]:
    ids, schema = column.tolist(), _UNNAMED_IMAGES
    by_id = image_labels(truth, ids)
    images = [by_id.get(id_) or {} for id_ in ids]
    if shadowed := getattr(truth, "_fm_shadowed_images", ()):
        wanted = set(ids)
        shadowed = [image for image in shadowed if image["id"] in wanted]
        images, ids = shadowed + images, [image["id"] for image in shadowed] + ids
        column, schema = as_ids(ids, "the list of image ids"), IMAGES
    columns = read_dicts(images, getattr(truth, "_fm_name", None) or "ground_truth", schema)
    return columns | {"id": column}


def _unbuilt_images(truth: Any, grid: Grid) -> dict[str, Any] | None:
    """The file's own columns, if they still stand and list just the grid's images."""
    images = truth._fm_unbuilt_images() if isinstance(truth, Dataset) else None
    if images is None or images.columns is None or has_own_lookup(truth, "load_imgs"):
        return None
    positions = grid.image_axis.positions(images.columns["id"])
    counts = np.bincount(positions + 1, minlength=len(grid.image_axis) + 1)
    return images.columns if counts[1:].all() and not counts[0] else None


def covers_images(truth: Any, grid: Grid) -> bool:
    return len(grid.images) >= len(truth.imgs) and truth.imgs.keys() <= set(grid.images)


def read_tables(
    truth: Any, results: Any, grid: Grid, iou_type: str, threads: int, strictly: bool
) -> tuple[GroundTruth, Annotations, Annotations]:
    """The ground truth, its objects and the detections, within the grid's images.

    If the grid has every image, objects outside them stay, so that the engine warns of them.
    Only `strictly` are the records of other images and classes never looked at.
    """
    ids = grid.image_axis.ids.tolist()
    images = _unbuilt_images(truth, grid)
    is_whole = not strictly and (images is not None or covers_images(truth, grid))
    scope = (None if is_whole else ids, grid.categories if strictly else None)
    objects = _annotations(truth, object_schema(iou_type), iou_type, scope, threads)
    found = _annotations(results, result_schema(iou_type, own_areas=True), iou_type, scope, threads)
    if not is_whole:
        objects = _within(objects, grid.image_axis, threads)
    found = _within(found, grid.image_axis, threads)
    if found.labels is not None:
        found = replace(found, records=_without_negative_areas(found.records))
    classes = as_ids({*truth.cats, *grid.category_axis.ids.tolist()}, "the list of classes")
    images = images or _listed_images(truth, grid.image_axis.ids)
    return coco_tables.ground_truth(objects.records, images, {"id": classes}), objects, found
