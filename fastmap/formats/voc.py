"""Pascal VOC: an XML file for each image, and the devkit's result file for each class."""

import re
from pathlib import Path

import numpy as np

from fastmap.boxes import to_xywh
from fastmap.errors import InputError, printable
from fastmap.formats.contents import Contents, Request, distinct
from fastmap.formats.folders import annotation_files
from fastmap.formats.lines import Lines
from fastmap.formats.sheets import Layout, Rows
from fastmap.formats.xml_files import read_small_files
from fastmap.tables import Ids, Records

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
