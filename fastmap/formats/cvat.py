"""CVAT for images 1.1. Shapes with an area become their boxes; points and lines are left out."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from fastmap.boxes import to_xywh
from fastmap.formats import spelling
from fastmap.formats.contents import Contents, Request, envelopes, rows_with, taken, words_of
from fastmap.formats.sheets import Layout, Rows, Sheet
from fastmap.formats.xml_files import read_large_file
from fastmap.tables import Array, Ids, Records

_SHAPES = {
    "ellipse": Rows("shapes", "@label", "@cx @cy @rx @ry @rotation"),
    "mask": Rows("shapes", "@label", "@left @top @width @height"),
    "polygon": Rows("shapes", "@label @points"),
    "box": Rows("shapes", "@label", "@rotation @ybr @xbr @ytl @xtl"),
}
_LAYOUT = Layout(
    {
        "annotations/image": Rows("images", "@name", "@height @width"),
        **{f"annotations/image/{name}": rows for name, rows in _SHAPES.items()},
        **{
            f"annotations/image/{name}/attribute": Rows("attributes", "@name .") for name in _SHAPES
        },
        **{
            f"annotations/meta/{owner}/labels/label": Rows("labels", "name")
            for owner in ("task", "job", "project")
        },
        "annotations/track": Rows("tracks"),
    }
)


def _boxes(shapes: Sheet) -> Array:
    boxes = to_xywh(shapes.numbers("@xtl", "@ytl", "@xbr", "@ybr").T, "xyxy")
    ellipses = np.zeros(len(shapes), bool)
    if np.isnan(boxes).any():
        masks = shapes.numbers("@left", "@top", "@width", "@height").T
        ovals = to_xywh(shapes.numbers("@cx", "@cy", "@rx", "@ry").T * [1, 1, 2, 2], "cxcywh")
        boxes, ellipses = np.fmax(boxes, np.fmax(masks, ovals)), ~np.isnan(ovals[:, 0])
        numbers, counts = spelling.number_lists(shapes.words("@points"), shapes.error)
        shapes.refuse(counts % 2 == 1, "the points are not pairs of x and y")
        boxes[counts > 0] = to_xywh(
            envelopes(numbers.reshape(-1, 2), counts[counts > 0] // 2), "xyxy"
        )
        shapes.refuse(np.isnan(boxes).any(axis=1), "a coordinate of the shape is missing")
    degrees = shapes.numbers("@rotation")[0]
    if len(turned := np.flatnonzero(np.abs(degrees) > 0)):
        angles, sizes = np.radians(degrees[turned, None]), boxes[turned, 2:]
        along, across = np.abs(sizes * np.cos(angles)), np.abs(sizes[:, ::-1] * np.sin(angles))
        upright = np.where(ellipses[turned, None], np.hypot(along, across), along + across)
        boxes[turned] = np.hstack([boxes[turned, :2] + (sizes - upright) / 2, upright])
    return boxes


def _copy_attribute(
    attributes: Sheet, name: str, convert: Callable[[Ids, spelling.Blame], Array], column: Array
) -> None:
    rows = np.flatnonzero(rows_with(attributes.words("@name"), name))
    values = taken(attributes.words("."), rows)
    column[attributes.owners[rows]] = convert(
        values, lambda item, problem: attributes.error(rows[item], f"{name} {problem}")
    )


def read(path: Path, request: Request) -> Contents:
    images, shapes, attributes, labels, tracks = read_large_file(
        _LAYOUT, str(path), "annotations", "image", request.threads
    )
    tracks.refuse(np.ones(len(tracks), bool), "this is a video export; use 'CVAT for images'")
    difficult, scores = np.zeros(len(shapes), bool), np.full(len(shapes), np.nan)
    _copy_attribute(attributes, "difficult", spelling.flags, difficult)
    if request.scored:
        _copy_attribute(attributes, "confidence", spelling.numbers, scores)
        _copy_attribute(attributes, "score", spelling.numbers, scores)
        shapes.refuse(np.isnan(scores), "a detection needs the attribute 'score' or 'confidence'")
    classes = shapes.names("@label")
    listed = dict.fromkeys([*words_of(classes), *words_of(labels.names("name"))])
    records = Records(
        str(path),
        Ids(shapes.owners, images.names("@name").tolist()),
        Ids(classes.codes, list(listed)),
        _boxes(shapes),
        scores if request.scored else None,
        difficult=difficult,
        locate=shapes.place,
    )
    return Contents(records, sizes=images.numbers("@height", "@width").T)
