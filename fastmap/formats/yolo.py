"""YOLO: a text file for each image, with `class cx cy w h [score]` or a polygon on each line.

Coordinates are fractions of the image's width and height.
"""

import os
from pathlib import Path

import numpy as np

from fastmap.boxes import to_xywh
from fastmap.errors import InputError, printable, shown
from fastmap.formats.class_names import NAME_FILES, names_beside, read_class_names, read_yaml
from fastmap.formats.contents import Contents, Request, envelopes, words_of
from fastmap.formats.folders import annotation_files, image_files, read_list, without_image_suffix
from fastmap.formats.lines import Lines
from fastmap.formats.spelling import class_key
from fastmap.tables import Array, Ids

_SPLIT_FILES = ("train.txt", "valid.txt", "val.txt", "test.txt")


def _image_lists(folder: Path) -> set[str]:
    """Darknet sets keep lists of images among the labels, but an image may be called test.jpg."""

    def is_list(path: Path) -> bool:
        lines = read_list(path) if path.is_file() else []
        return bool(lines) and not (len(fields := lines[0].split()) > 4 and fields[0][0].isdigit())

    return {name for name in _SPLIT_FILES if is_list(folder / name)}


def _swap_folder(path: str, old: str, new: str) -> str:
    """Swap the last folder called `old`, which is how YOLO pairs images with labels."""
    before, found, after = path.rpartition(f"{os.sep}{old}{os.sep}")
    return f"{before}{os.sep}{new}{os.sep}{after}" if found else path


def _validation_images(path: Path) -> dict[str, str]:
    """The images that a data.yaml's `val` names: folders, or text files that list them."""
    document = read_yaml(path)
    entries = document.get("val") or []
    roots = [path.parent / str(document.get("path", "")), path.parent]
    files: list[str] = []
    for entry in map(str, entries if isinstance(entries, list) else [entries]):
        # Roboflow writes ../valid/images for a folder that lies beside the file.
        places = [root / name for name in (entry, entry.removeprefix("../")) for root in roots]
        place = next((Path(os.path.abspath(place)) for place in places if place.exists()), None)
        if place is None:
            raise InputError(
                f"{printable(str(path))}: cannot find val, {shown(entry)}; "
                "give the folder of labels as the ground truth"
            )
        if place.is_dir():
            files += image_files(place).values()
        else:
            files += (os.path.normpath(place.parent / line) for line in read_list(place))
    if not files:
        raise InputError(f"{printable(str(path))}: val is missing or has no images")
    start = len(os.path.commonpath([os.path.dirname(file) for file in files])) + 1
    return {file[start:].replace(os.sep, "/"): file for file in sorted(files)}


def _boxes(lines: Lines, scored: bool, has_keypoints: bool) -> Array:
    coordinates = lines.counts - scored
    if has_keypoints:
        polygons = np.zeros(len(coordinates), bool)
        fits = (coordinates == 4) | (coordinates >= 6)
    else:
        polygons = (coordinates >= 6) & (coordinates % 2 == 0)
        fits = (coordinates == 4) | polygons
    form = "a class number, then cx cy w h or a polygon's points"
    lines.expect(fits, form + (", then a score (save_conf=True)" if scored else ""))
    boxes = to_xywh(lines.columns(0, 4), "cxcywh")
    if polygons.any():
        wanted = np.repeat(polygons, lines.counts)
        if scored:
            wanted[lines.starts + coordinates] = False
        points = lines.numbers[wanted].reshape(-1, 2)
        boxes[polygons] = to_xywh(envelopes(points, coordinates[polygons] // 2), "xyxy")
    if len(boxes) and np.abs(boxes).max() > 2:
        lines.sheet.refuse(
            np.abs(boxes).max(axis=1) > 2,
            "YOLO coordinates are fractions from 0 to 1; pixels need the format 'text' and "
            "box_format",
        )
    return boxes


def read(path: Path, request: Request) -> Contents:
    pictures: dict[str, str] = {}
    is_data_set = path.suffix.lower() in (".yaml", ".yml")
    if is_data_set:
        class_names, pictures = read_class_names(path, ""), _validation_images(path)
        stems = list(map(without_image_suffix, pictures))
        paths = [
            f"{_swap_folder(os.path.splitext(file)[0], 'images', 'labels')}.txt"
            for file in pictures.values()
        ]
        if not any(map(os.path.exists, paths)):
            raise InputError(printable(f"{path}: no image of val has labels, such as {paths[0]}"))
    else:
        stems, paths = annotation_files(path, ".txt", NAME_FILES | _image_lists(path))
        folder = Path(os.path.abspath(path if path.is_dir() else path.parent))
        # A data set's root lies above labels/val and val/labels alike.
        levels = 0 if request.scored else 2 if "labels" in folder.parts[-2:] else 1
        class_names = (
            None if request.names_given else names_beside([folder, *folder.parents][: levels + 1])
        )
        if path.is_dir() and not request.scored and not request.images_given:
            twin = Path(_swap_folder(os.path.join(folder, ""), "labels", "images"))
            pictures = image_files(twin if twin.is_dir() else folder, nested=False)
    lines = Lines(paths, request.threads, may_be_missing=is_data_set)
    has_keypoints = request.has_keypoints or (class_names is not None and class_names.has_keypoints)
    boxes = _boxes(lines, request.scored, has_keypoints)
    is_number = np.array([isinstance(class_key(word), int) for word in words_of(lines.names)], bool)
    lines.expect(is_number[lines.names.codes], "a class number and coordinates")
    scores = lines.numbers[lines.starts + lines.counts - 1] if request.scored else None
    records = lines.records(str(path), Ids(lines.files, stems), lines.names, boxes, scores=scores)
    return Contents(
        records, normalised=True, numbers="places", class_names=class_names, image_files=pictures
    )
