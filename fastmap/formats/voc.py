"""Pascal VOC: an XML file for each image, and the devkit's result file for each class."""

import os
import re
from pathlib import Path

import numpy as np

from fastmap.boxes import to_xywh
from fastmap.errors import InputError, printable
from fastmap.formats.contents import Contents, Request, distinct, words_of
from fastmap.formats.folders import annotation_files, read_list
from fastmap.formats.image_names import find_images
from fastmap.formats.lines import Lines
from fastmap.formats.sheets import Layout, Rows
from fastmap.formats.xml_files import read_small_files
from fastmap.tables import Array, Ids, Records

# As in comp4_det_test_dog.txt, comp4_<salt>_det_val_dog.txt and det_test_dog.txt.
RESULT_PREFIX = re.compile(r"(comp\d.*?_)?det_(test|val|trainval|train)\d*_|comp\d.*?_det_[^_]+_")

_CORNERS = [f"bndbox/{corner}" for corner in ("xmin", "ymin", "xmax", "ymax")]
_LAYOUT = Layout(
    {
        "annotation": Rows("images", "filename", "size/height size/width"),
        "annotation/object": Rows(
            "objects", "name difficult", " ".join(["score", "confidence", *_CORNERS])
        ),
    }
)


def read(path: Path, request: Request) -> Contents:
    """An image goes by its XML file's name, as in the devkit, for `filename` is often stale."""
    stems, paths = annotation_files(path, ".xml")
    if request.scored and (not paths or path.suffix.lower() == ".txt"):
        return _read_results(path, request)
    if not paths:
        raise InputError(f"{printable(str(path))} holds no XML files")
    images, objects = read_small_files(_LAYOUT, paths, request.threads)
    scores = None
    if request.scored:
        scores = np.fmax(*objects.numbers("score", "confidence"))
        objects.refuse(np.isnan(scores), "a detection needs a <score> or a <confidence>")
    records = Records(
        str(path),
        Ids(objects.owners, stems),
        objects.names("name"),
        to_xywh(objects.required(*_CORNERS).T, "xyxy"),
        scores,
        difficult=objects.flags("difficult"),
        locate=objects.place,
    )
    sizes = images.numbers("size/height", "size/width").T
    return Contents(records, images.words("filename").tolist(), sizes)


def _read_results(path: Path, request: Request) -> Contents:
    stems, paths = annotation_files(path, ".txt")
    prefixes = {match[0] if (match := RESULT_PREFIX.match(stem)) else "" for stem in stems}
    if len(prefixes) > 1:
        raise InputError(
            f"{printable(str(path))} mixes the result files of several runs or sets, whose names "
            f"start with {' and '.join(map(repr, sorted(prefixes)[:2]))}; keep one in the folder"
        )
    prefix = "".join(prefixes)
    lines = Lines(paths, request.threads)
    lines.expect(lines.counts == 5, "an image, a score, xmin, ymin, xmax and ymax")
    classes = distinct(lines.files, [stem.removeprefix(prefix) for stem in stems])
    boxes, scores = to_xywh(lines.columns(1, 4), "xyxy"), lines.columns(0, 1)[:, 0]
    return Contents(lines.records(str(path), lines.names, classes, boxes, scores=scores))


def split_rows(annotations: Path, results: Path | None, detected: Ids) -> Array | None:
    """The rows of the split that the detections are for, if `annotations` holds others too.

    `detected` has each detection's place among all images. Devkit files name their split.
    """
    folder = Path(os.path.abspath(annotations)).parent / "ImageSets" / "Main"
    if not len(detected) or not folder.is_dir():
        return None
    fitting = {}
    for name in ("test", "val", "train", "trainval"):
        if (path := folder / f"{name}.txt").is_file():
            rows = find_images(read_list(path), words_of(detected))
            listed = np.bincount(rows[rows >= 0], minlength=len(words_of(detected))) > 0
            if listed[detected.codes].all() and not listed.all():
                fitting[name] = np.flatnonzero(listed)
    if not fitting:
        return None
    stems = annotation_files(results, ".txt")[0] if results else []
    if stems and (match := RESULT_PREFIX.match(stems[0])) and match[2] in fitting:
        return fitting[match[2]]
    name = min(fitting, key=lambda name: len(fitting[name]))
    raise InputError(
        printable(
            f"{annotations} holds several splits, but all detections are on images of {name}; "
            f"set image_list to {folder / name}.txt, or to another list of the images to evaluate"
        )
    )
