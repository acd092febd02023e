"""Reads two inputs that do not share COCO ids, and joins their images and classes by name."""

import importlib
import os
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastmap.engine.axes import Axis
from fastmap.errors import InputError, shown, warn
from fastmap.formats import truth_tables, voc
from fastmap.formats.class_join import counted_from_zero, find_classes, is_unnamed, joinable
from fastmap.formats.class_names import read_class_names
from fastmap.formats.coco_results import contents_of, texts
from fastmap.formats.contents import ClassNames, Contents, Request, are_fractions
from fastmap.formats.folders import image_files
from fastmap.formats.image_names import AMBIGUOUS, UNKNOWN, find_images
from fastmap.formats.options import InputOptions
from fastmap.formats.units import in_one_unit
from fastmap.tables import Array, GroundTruth, Records


class Input(NamedTuple):
    format: str
    source: Any  # A path, or COCO input that has been read.


class Truth(NamedTuple):
    tables: GroundTruth
    class_names: ClassNames | None
    image_files: dict[int, str]  # By the row of the image.
    normalised: bool | None = False


def read_contents(given: Input, request: Request) -> Contents:
    reader = importlib.import_module(f"fastmap.formats.{given.format}")
    return reader.read(given.source, request)


def read_truth(given: Input, options: InputOptions, threads: int) -> Truth:
    names = read_class_names(options.class_names, "class_names")
    files = {}
    if options.image_folder is not None:
        if not isinstance(options.image_folder, str | os.PathLike):
            raise InputError(f"image_folder must be a path, not {shown(options.image_folder)}")
        if not (files := image_files(Path(options.image_folder))):
            raise InputError(f"image_folder: found no image in {shown(str(options.image_folder))}")
    truth: GroundTruth = given.source
    normalised: bool | None = False
    is_named = given.format != "coco"
    if is_named:
        request = Request(
            False,
            options.ground_truth_box_format or options.box_format,
            threads,
            known_classes=list(names.names.values()) if names else (),
            has_keypoints=names is not None and names.has_keypoints,
            names_given=names is not None,
            images_given=bool(files),
            format_given=options.ground_truth_format is not None,
        )
        contents = read_contents(given, request)
        names, files = names or contents.class_names, files or contents.image_files
        truth = truth_tables.ground_truth_of(contents, names, options.first_class_id)
        normalised = contents.normalised
    truth, rows = truth_tables.with_images(truth, list(files), may_add=is_named)
    if options.image_labels is not None:
        labels = Path(options.image_labels)
        truth = truth_tables.with_labels(truth, labels, names, is_named, threads)
    if options.class_hierarchy is not None:
        truth = truth_tables.with_hierarchy(truth, options.class_hierarchy, names)
    return Truth(truth, names, dict(zip(rows.tolist(), files.values(), strict=True)), normalised)


def _image_rows(truth: GroundTruth, found: Contents, may_add: bool) -> tuple[GroundTruth, Array]:
    """The ground truth's row for each of the detections' images; -1 for a stray, empty file."""
    records, names = found.records, found.images
    used = np.flatnonzero(np.bincount(records.image_ids.codes, minlength=len(names)))
    names = [names[code] for code in used.tolist()]
    places = truth_tables.image_rows(names, truth, found.images_are_ids)
    if may_add and (places == UNKNOWN).any() and (places >= 0).any():
        warn(
            f"{records.source}: {np.sum(places == UNKNOWN)} images, such as "
            f"{shown(names[np.argmax(places == UNKNOWN)])}, have no label file and count as "
            "background; set image_folder or image_list to confirm that they belong to the set"
        )
        truth, places = truth_tables.with_images(truth, names, may_add)
    if (places < 0).any():
        stray = int(np.argmax(places < 0))
        problem = (
            "the name does not single out one image; use the same relative paths in both inputs"
            if places[stray] == AMBIGUOUS
            else f"the ground truth has no such image ({np.sum(places < 0):,} unknown in all); "
            "check that both inputs describe the same split, and list any images without "
            "annotations with image_folder or image_list"
        )
        raise records.error(int(np.argmax(records.image_ids.codes == used[stray])), problem)
    rows = np.full(len(found.images), -1)
    rows[used] = places
    return truth, rows


def _only_images(truth: GroundTruth, found: Records, rows: Array) -> tuple[GroundTruth, Records]:
    images, rows = truth.images, np.unique(rows)
    axis = Axis(images.ids.take(rows))

    def kept(records: Any) -> Array:
        return np.flatnonzero(axis.positions(records.image_ids) >= 0)

    chosen = replace(
        images,
        ids=images.ids.take(rows),
        names=images.names and [images.names[row] for row in rows.tolist()],
        sizes=None if images.sizes is None else images.sizes[rows],
        crowd_index=None if images.crowd_index is None else images.crowd_index[rows],
    )
    truth = replace(truth, images=chosen, objects=truth.objects.take(kept(truth.objects)))
    return truth, found.take(kept(found))


def _join_coco(truth: GroundTruth, results: Any, options: InputOptions, by_stem: bool) -> Records:
    """COCO ids stand unless the results name their images or classes, and the names are found."""
    records = results if isinstance(results, Records) else results.objects
    found = contents_of(results, by_stem)
    # Ids that are all digits in quotes are a slip of type, which is reported later.
    has_names = not found.images_are_ids or not all(map(str.isdigit, found.images))
    if by_stem or (has_names and truth.images.names):
        rows = find_images(found.images, truth.images.names)
        named = truth.images.ids.take(rows[rows >= 0])
        if by_stem or texts(named) != list(compress(contents_of(records, False).images, rows >= 0)):
            rows = _image_rows(truth, found, may_add=False)[1]
        if (rows >= 0).all():
            image_ids = truth.images.ids.take(rows[found.records.image_ids.codes])
            records = replace(records, image_ids=image_ids)
    given = (
        options.class_names
        if options.detection_class_names is None
        else options.detection_class_names
    )
    names = read_class_names(given, "class_names")
    if names is None and (own := found.class_names):
        listed = dict(zip(truth.categories.names, truth.categories.ids.tolist(), strict=True))
        if any(listed.get(name, id_) != id_ for id_, name in own.names.items()):
            names = own
    if names is not None:
        class_ids = find_classes(found, names, options.first_class_id, joinable(truth), True)
        records = replace(records, category_ids=class_ids)
    return records


def _join_others(
    truth: Truth, truth_format: str, given: Input, options: InputOptions, threads: int
) -> tuple[GroundTruth, Records]:
    tables, categories = truth.tables, joinable(truth.tables)
    names = read_class_names(options.detection_class_names, "detection_class_names")
    if names is None and options.class_names is not None:
        names = truth.class_names
    is_coco = given.format in ("coco", "ultralytics")
    if is_coco:
        found = contents_of(given.source, by_stem=True)
        if truth.normalised and found.records.boxes is not None:
            found = replace(found, normalised=are_fractions(found.records.boxes))
    else:
        request = Request(
            True,
            options.box_format,
            threads,
            known_classes=categories.names,
            has_keypoints=any(each and each.has_keypoints for each in (names, truth.class_names)),
            names_given=names is not None,
            format_given=options.detection_format is not None,
        )
        found = read_contents(given, request)
    if found.class_names and options.detection_class_names is None:
        names = found.class_names
    if names is None and truth_format == "yolo" and (is_coco or given.format == "yolo"):
        # A YOLO model numbers its classes as its labels do.
        names = truth.class_names
        if names is None and is_coco:
            found = counted_from_zero(found, options.first_class_id)
    shares_ids = is_unnamed(categories) or (truth_format == "coco" and found.numbers == "ids")
    class_ids = find_classes(found, names, options.first_class_id, categories, shares_ids)

    may_add = truth_format == "yolo" and not truth.image_files and options.image_list is None
    tables, rows = _image_rows(tables, found, may_add)
    tables, records = in_one_unit(tables, truth.normalised, found, rows, truth.image_files, threads)
    image_ids = tables.images.ids.take(rows[records.image_ids.codes])
    return tables, replace(records, image_ids=image_ids, category_ids=class_ids)


def join(
    ground_truth: Input, detections: Input, options: InputOptions, threads: int
) -> tuple[GroundTruth, Records]:
    truth, rows = read_truth(ground_truth, options, threads), None
    if options.image_list is not None:
        may_add = ground_truth.format in ("yolo", "text", "table")
        tables, rows = truth_tables.listed_images(truth.tables, options.image_list, may_add)
        truth = truth._replace(tables=tables)
    if ground_truth.format == "coco" and detections.format in ("coco", "ultralytics"):
        by_stem = detections.format == "ultralytics"
        tables, found = truth.tables, _join_coco(truth.tables, detections.source, options, by_stem)
    else:
        tables, found = _join_others(truth, ground_truth.format, detections, options, threads)
    if rows is None and ground_truth.format == "voc":
        results = detections.source if detections.format == "voc" else None
        rows = voc.split_rows(ground_truth.source, results, found.image_ids)
    return (tables, found) if rows is None else _only_images(tables, found, rows)
