"""What the class numbers or codes in a file stand for."""

import csv
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fastmap.errors import InputError, printable, shown
from fastmap.formats import coco
from fastmap.formats.contents import ClassNames, optional_module
from fastmap.formats.folders import read_list, read_text
from fastmap.formats.spelling import class_key, tidy

NAME_FILES = frozenset(
    ["data.yaml", "data.yml", "dataset.yaml", "obj.names", "classes.txt", "_darknet.labels"]
)


def read_yaml(path: Path) -> dict[str, Any]:
    """Every value comes as text, so that a class called "no" does not become False."""
    yaml = optional_module("yaml")
    try:
        document = yaml.load(read_text(path), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.YAMLError as error:
        problem = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise InputError(printable(f"{path}: broken YAML: {problem}")) from None
    if not isinstance(document, dict):
        raise InputError(f"{printable(str(path))} is no YOLO data set file")
    return document


def _from_values(values: Any, source: str) -> ClassNames:
    if isinstance(values, str | bytes | set) or not isinstance(values, Iterable):
        raise InputError(f"{source}: expected a list or mapping of names, not {shown(values)}")
    pairs = list(values.items() if isinstance(values, Mapping) else enumerate(values))
    if not pairs or not all(isinstance(name, str | int) for _, name in pairs):
        raise InputError(f"{source}: the class names must be one or more strings")
    names = {class_key(str(key)): tidy(str(name)) for key, name in pairs}
    return ClassNames(names, source, set(names) == set(range(len(names))))


def read_class_names(source: Any, option: str) -> ClassNames | None:
    if source is None:
        return None
    if not isinstance(source, str | os.PathLike):
        return _from_values(source, option)
    path = Path(source)
    label, suffix = printable(str(path)), path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        document = read_yaml(path)
        names = _from_values(document.get("names"), f"{label}, names")
        return replace(names, source=label, has_keypoints="kpt_shape" in document)
    if suffix == ".json":
        categories = coco.read_ground_truth(path, "bbox", 1).categories
        by_id = dict(zip(categories.ids.tolist(), categories.names, strict=True))
        return replace(_from_values(by_id, label), by_position=False)
    lines = read_list(path)
    if suffix != ".csv":
        return _from_values(lines, label)
    delimiter = max(",;\t", key="".join(lines).count)
    rows = [row for row in csv.reader(lines, delimiter=delimiter) if any(row)]
    if any(len(row) != 2 for row in rows):
        raise InputError(f"{label}: each row must hold a class's number or code, then its name")
    if rows and class_key(rows[0][0]) == rows[0][0] and isinstance(class_key(rows[-1][0]), int):
        del rows[0]  # A header above numbers.
    return _from_values({key.strip(): name for key, name in rows}, label)


def names_beside(folders: Sequence[Path]) -> ClassNames | None:
    """The names in the first of these folders that has any."""
    for folder in folders:
        paths = [folder / name for name in sorted(NAME_FILES) if (folder / name).is_file()]
        found = [names for path in paths if (names := read_class_names(path, ""))]
        if any(names.names != found[0].names for names in found):
            sources = " and ".join(names.source for names in found)
            raise InputError(f"{sources} list different classes; choose one with class_names")
        if found:
            return max(found, key=lambda names: names.has_keypoints)
    return None
