"""LabelMe's JSON file for each image. Shapes with an area become their boxes."""

from pathlib import Path

import numpy as np

from fastmap.boxes import to_xywh
from fastmap.errors import printable
from fastmap.formats.contents import Contents, Request, envelopes, rows_with, taken
from fastmap.formats.folders import annotation_files
from fastmap.formats.sheets import Layout, Rows, rank_in_owner, read_files
from fastmap.kernels.key_paths import read_json_files
from fastmap.tables import Array, Ids, Records

_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_LAYOUT = Layout(
    {
        "file": Rows("images", "imagePath", "imageHeight imageWidth"),
        "file/shapes": Rows(
            "shapes", "label shape_type group_id difficult flags/difficult", "score"
        ),
        "file/shapes/points": Rows("coordinates", numbers="."),
    }
)


def _join_parts(corners: Array, grouped: Array, keys: tuple[Array, ...]) -> Array:
    """Shapes with one label and group are one object. Widen its first, and return the others."""
    table = np.column_stack(keys)[grouped]
    _, firsts, members = np.unique(table, axis=0, return_index=True, return_inverse=True)
    leaders = grouped[firsts][members.ravel()]
    np.minimum.at(corners[:, :2], leaders, corners[grouped, :2])
    np.maximum.at(corners[:, 2:], leaders, corners[grouped, 2:])
    return grouped[grouped != leaders]


def read(path: Path, request: Request) -> Contents:
    stems, paths = annotation_files(path, ".json")
    images, shapes, coordinates = read_files(read_json_files, _LAYOUT, paths, request.threads)
    owners = shapes.owners

    def place(row: int) -> str:
        return f"{printable(paths[owners[row]])}, shape {rank_in_owner(owners, row) + 1}"

    images.place = lambda row: printable(paths[row])
    shapes.place = place
    coordinates.place = lambda item: place(coordinates.owners[item])
    file_names = images.words("imagePath")
    images.refuse(rows_with(file_names, ""), "this is no LabelMe file, since it has no imagePath")

    counts = np.bincount(coordinates.owners, minlength=len(shapes))
    shapes.refuse((counts == 0) | (counts % 2 == 1), "the points are not pairs of x and y")
    points = coordinates.required(".").reshape(-1, 2)
    corners = envelopes(points, counts // 2)
    kinds = shapes.words("shape_type")
    if (circles := rows_with(kinds, "circle")).any():  # The centre, then a point on the rim.
        centres = points[(np.cumsum(counts) - counts)[circles] // 2]
        radii = np.hypot(*(corners[circles, 2:] - corners[circles, :2]).T)[:, None]
        corners[circles] = np.hstack([centres - radii, centres + radii])

    has_area = ~np.any([rows_with(kinds, kind) for kind in _WITHOUT_AREA], axis=0)
    labels, groups = shapes.names("label"), shapes.words("group_id")
    if len(grouped := np.flatnonzero(has_area & ~rows_with(groups, ""))):
        has_area[_join_parts(corners, grouped, (owners, labels.codes, groups.codes))] = False
    rows = np.flatnonzero(has_area)
    records = Records(
        str(path),
        Ids(owners[rows], stems),
        taken(labels, rows),
        to_xywh(corners.take(rows, axis=0), "xyxy"),
        shapes.required("score", rows=has_area)[0, rows] if request.scored else None,
        difficult=(shapes.flags("difficult") | shapes.flags("flags/difficult"))[rows],
        locate=lambda row: place(rows[row]),
    )
    return Contents(records, file_names.tolist(), images.numbers("imageHeight", "imageWidth").T)
