"""A CSV or Parquet table with a box on each row. Open Images' CSV files are such tables."""

from pathlib import Path

import numpy as np

from fastmap.boxes import to_xywh
from fastmap.errors import InputError, printable, shown
from fastmap.formats import spelling
from fastmap.formats.contents import (
    ClassNames,
    Contents,
    Request,
    are_fractions,
    distinct,
    rows_with,
    taken,
    words_of,
)
from fastmap.formats.table_files import Columns, plain_header
from fastmap.tables import Array, Ids, Records

# Headers in lower case, without spaces and punctuation, from best to worst.
HEADERS = {
    role: names.split()
    for role, names in {
        "image": "filename imagename imagepath imagefile filepath image imageid file path img",
        "class": "labelname classname categoryname class label category name classid categoryid "
        "labelid cls",
        "class name": "name",
        "score": "score confidence conf probability prob",
        "left": "xmin x1 left xtl",
        "top": "ymin y1 top ytl",
        "right": "xmax x2 right xbr",
        "bottom": "ymax y2 bottom ybr",
        "cx": "cx xc xcenter centerx xcentre centrex",
        "cy": "cy yc ycenter centery ycentre centrey",
        "x": "x bboxx",
        "y": "y bboxy",
        "width": "w bboxwidth bboxw boxwidth width",
        "height": "h bboxheight bboxh boxheight height",
        "box": "bbox box",
        "image width": "imagewidth imgwidth width",
        "image height": "imageheight imgheight height",
        "area": "area",
        "crowd": "iscrowd crowd isgroupof groupof",
        "difficult": "difficult isdifficult",
    }.items()
}
_NUMERIC = frozenset(HEADERS) - {"image", "class", "class name", "box", "crowd", "difficult"}

# The columns of a box, and their format where the header tells it.
_BOX_COLUMNS = [
    (["left", "top", "right", "bottom"], "xyxy"),
    (["left", "top", "width", "height"], "xywh"),
    (["cx", "cy", "width", "height"], "cxcywh"),
    (["x", "y", "width", "height"], None),
    (["box"], None),
]


def _box_columns(columns: Columns) -> tuple[list[str], str | None]:
    for roles, box_format in _BOX_COLUMNS:
        if all(role in columns.positions for role in roles):
            return roles, box_format
    raise InputError(
        f"{printable(str(columns.path))}: the header {shown(columns.header)} has no box; name its "
        "columns xmin, ymin, xmax, ymax, or xmin, ymin, width, height, or cx, cy, width, height"
    )


def _box_numbers(columns: Columns, roles: list[str]) -> Array:
    if roles != ["box"]:
        return np.array([columns[role] for role in roles]).T
    numbers, counts = columns.lists("box")
    columns.refuse("box", (counts != 0) & (counts != 4), "must hold four numbers")
    boxes = np.full((len(counts), 4), np.nan)
    boxes[counts == 4] = numbers.reshape(-1, 4)
    return boxes


def _are_sides(widths: Array, heights: Array, boxes: Array) -> bool:
    return (
        bool(len(boxes))
        and np.allclose(widths, boxes[:, 2], rtol=0, atol=1)
        and np.allclose(heights, boxes[:, 3], rtol=0, atol=1)
    )


def _own_names(columns: Columns) -> ClassNames | None:
    """The names that stand beside class numbers, as in YOLOv5's tables."""
    classes, names = columns["class"], columns["class name"]
    names = distinct(names.codes, list(map(spelling.tidy, words_of(names))))
    by_code = np.zeros(len(words_of(classes)), np.int64)
    by_code[classes.codes] = names.codes
    pairs = zip(words_of(classes), Ids(by_code, names.values).tolist(), strict=True)
    listed = {spelling.class_key(word): name for word, name in pairs if word}
    is_sound = all(isinstance(key, int) and name for key, name in listed.items())
    if not listed or not is_sound or (by_code[classes.codes] != names.codes).any():
        return None
    return ClassNames(listed, printable(str(columns.path)), by_position=False)


def read(path: Path, request: Request) -> Contents:
    needed = ["image", "class", "score"] if request.scored else ["image", "class"]
    columns = Columns(path, HEADERS, needed, _NUMERIC)
    box_roles, box_format = _box_columns(columns)
    taken_places = [columns.positions[role] for role in ["class", *box_roles]]
    others = [
        role
        for role in ["image height", "image width", "class name"]
        + ["area", "crowd", "difficult"] * (not request.scored)
        if role in columns.positions and columns.positions[role] not in taken_places
    ]
    columns.load(needed + box_roles + others, request.threads)
    images, classes, numbers = columns["image"], columns["class"], _box_numbers(columns, box_roles)
    columns.refuse("image", rows_with(images, ""))

    # A row with neither class nor box lists an image that has no objects.
    gaps, nameless = np.isnan(numbers), rows_with(classes, "")
    kept = None
    if gaps.any() or nameless.any():
        has_object = ~(gaps.all(axis=1) & nameless)
        columns.refuse("class", nameless & has_object)
        for role, gap in zip(box_roles, gaps.T, strict=False):
            columns.refuse(role, gap & has_object)
        kept = np.flatnonzero(has_object)
        classes, numbers = taken(classes, kept), numbers[kept]
    rows = slice(None) if kept is None else kept
    if request.scored:
        columns.refuse("score", np.isnan(columns["score"]) & ~nameless)

    def flags(role: str) -> Array | None:
        return spelling.flags(columns[role], columns.blame(role))[rows] if role in others else None

    boxes = to_xywh(numbers, box_format) if box_format else request.xywh(numbers, str(path))
    sizes = None
    if "image height" in others and "image width" in others:
        heights, widths = columns["image height"], columns["image width"]
        # Some tables repeat the box's own width and height beside its corners.
        if not _are_sides(widths[rows], heights[rows], boxes):
            sizes = np.empty((len(words_of(images)), 2))
            sizes[images.codes, 0], sizes[images.codes, 1] = heights, widths
    records = Records(
        str(path),
        images if kept is None else images.take(kept),
        classes,
        boxes,
        scores=columns["score"][rows] if request.scored else None,
        areas=columns["area"][rows] if "area" in others else None,
        crowd=flags("crowd"),
        difficult=flags("difficult"),
        locate=lambda row: columns.place(row if kept is None else kept[row]),
    )
    return Contents(
        records,
        sizes=sizes,
        normalised=are_fractions(numbers),
        numbers="ids" if plain_header(columns.title("class")) == "categoryid" else "places",
        class_names=_own_names(columns) if "class name" in others else None,
        images_are_ids=plain_header(columns.title("image")) == "imageid",
    )
