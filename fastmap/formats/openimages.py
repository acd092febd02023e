"""Open Images' verified image labels and class hierarchy. Its boxes are read by table.py."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fastmap.errors import InputError, printable, shown
from fastmap.formats.contents import rows_with
from fastmap.formats.folders import read_text
from fastmap.formats.table import HEADERS
from fastmap.formats.table_files import Columns
from fastmap.tables import Array, Ids


def read_labels(path: Path, threads: int) -> tuple[Ids, Ids, Array]:
    """Each label's image and class, and whether the class is present."""
    roles = ["image", "class", "score"]
    columns = Columns(path, HEADERS, roles, frozenset(["score"]))
    columns.load(roles, threads)
    for role in ("image", "class"):
        columns.refuse(role, rows_with(columns[role], ""))
    signs = columns["score"]
    columns.refuse("score", ~np.isin(signs, (0, 1)), "must be 1 (present) or 0 (absent)")
    return columns["image"], columns["class"], signs == 1


def read_hierarchy(source: Any) -> list[tuple[str, str]]:
    """(child, parent) edges. Parts are no subclasses, and the root is no class."""
    label = "class_hierarchy"
    if isinstance(source, str | os.PathLike):
        label = printable(str(source))
        try:
            source = json.loads(read_text(Path(source)))
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"{label}: broken JSON: {error}") from None
    edges: dict[tuple[str, str], None] = {}
    waiting: list[tuple[Any, str | None, int]] = [(source, None, 0)]
    for node, parent, depth in waiting:
        children = node.get("Subcategory", []) if isinstance(node, Mapping) else None
        if not isinstance(children, list) or (depth and "LabelName" not in node):
            raise InputError(
                f"{label}: expected a LabelName and perhaps a Subcategory list, not {shown(node)}"
            )
        name = str(node["LabelName"]) if depth else None
        if name is not None and parent is not None:
            edges[name, parent] = None
        waiting += [(child, name, depth + 1) for child in children]
    return list(edges)
