"""Reads COCO ground truth and results from files, parsed JSON, columns or arrays."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from fastmap.errors import InputError, shown
from fastmap.formats import coco_tables
from fastmap.formats.coco_dicts import read_dicts
from fastmap.formats.coco_fields import CATEGORIES, IMAGES, Schema, object_schema, result_schema
from fastmap.formats.coco_json import Document, Lists
from fastmap.formats.columns import column_names, columns_of_array, read_columns
from fastmap.formats.sources import JsonBytes, is_text, open_text
from fastmap.tables import GroundTruth, Records

__all__ = [
    "JsonBytes",
    "read_detections",
    "read_ground_truth",
    "read_listed_detections",
    "read_objects",
]

_LISTS = {"images": IMAGES, "categories": CATEGORIES}


def read_ground_truth(source: Any, iou_type: str = "bbox", threads: int = 1) -> GroundTruth:
    """Images, classes and objects. Of each object, only what `iou_type` needs is read."""
    schema = object_schema(iou_type)
    schemas = {**_LISTS, "annotations": schema}
    name = "ground_truth"
    lists: Lists | None = None
    keys: Any
    if is_text(source):
        with open_text(source) as text:
            document = Document(text, threads)
            name, lists, keys = text.name, document.lists(schemas), document.keys
    elif (keys := column_names(source)) is not None:
        if isinstance(source, Mapping) and "image_id" not in keys:
            if source.get("categories") is None:
                del schemas["categories"]
            lists = {key: _read(source[key], name, schemas[key]) for key in schemas if key in keys}
        else:
            lists = {"annotations": read_columns(source, name, schema)}
    elif not isinstance(source, list | tuple | np.ndarray):
        raise InputError(f"{name} must be a path, a COCO dict or columns, not {shown(source)}")
    if lists is None:
        raise InputError(
            f"{name}: ground truth must be an object with images, annotations and categories, "
            "but this is a list of records, like results; are the arguments swapped?"
        )
    objects = coco_tables.records(_annotations(lists, name, keys), name, schema)
    return coco_tables.ground_truth(objects, lists.get("images"), lists.get("categories"))


def read_detections(
    source: Any, iou_type: str = "bbox", threads: int = 1, *, own_areas: bool = False
) -> Records:
    """Results. Their own `area` and `iscrowd` are read only with `own_areas`."""
    return _read_records(source, "detections", result_schema(iou_type, own_areas), threads)


def read_listed_detections(source: Any, iou_type: str, threads: int) -> tuple[Records, Lists]:
    """Results, and any images and categories that come with them. Faults in those do no harm."""
    # A pipe could not be read again after such a fault.
    if isinstance(source, str | os.PathLike) and os.path.isfile(source):
        return _read_text(source, result_schema(iou_type, own_areas=False), threads, _LISTS)
    found = read_detections(source, iou_type, threads)
    if isinstance(source, Mapping) and "annotations" in source:
        with suppress(InputError):
            return found, {
                key: read_dicts(source[key], found.source, schema)
                for key, schema in _LISTS.items()
                if type(source.get(key)) is list
            }
    return found, {}


def read_objects(source: Any, iou_type: str = "bbox", threads: int = 1) -> Records:
    """Only the annotations of some ground truth, which may be given as a bare list."""
    return _read_records(source, "ground_truth", object_schema(iou_type), threads)


def _read_records(source: Any, name: str, schema: Schema, threads: int) -> Records:
    if is_text(source):
        return _read_text(source, schema, threads, {})[0]
    is_wrapped = isinstance(source, Mapping) and "annotations" in source
    found = _read(source["annotations"] if is_wrapped else source, name, schema)
    return coco_tables.records(found, name, schema)


def _read_text(
    source: Any, schema: Schema, threads: int, beside: dict[str, Schema]
) -> tuple[Records, Lists]:
    """The records, and those of the lists `beside` them that are there, unless one is faulty."""
    with open_text(source) as text:
        document = Document(text, threads)
        try:
            lists = document.lists({"annotations": schema, **beside})
            if lists is None:
                found = document.records(schema)
            else:
                found = _annotations(lists, text.name, document.keys)
        except InputError:
            if beside.keys().isdisjoint(document.keys):
                raise
            return _read_text(source, schema, threads, {})
    others = {key: columns for key, columns in (lists or {}).items() if key in beside}
    return coco_tables.records(found, text.name, schema), others


def _annotations(lists: Lists, name: str, keys: list[Any]) -> dict[str, Any]:
    if "annotations" not in lists:
        raise InputError(f"{name}: annotations is missing from the keys {shown(keys)}")
    return lists["annotations"]


def _read(records: Any, name: str, schema: Schema) -> dict[str, Any]:
    """Columns, from records in memory in any form."""
    if (names := column_names(records)) == [] and not len(records):
        records = []  # A data frame of no records has no columns either.
    elif names is not None:
        return read_columns(records, name, schema)
    if isinstance(records, Iterator | type({}.values())) or _is_object_vector(records):
        records = list(records)
    takes_rows = schema.noun == "result"
    if isinstance(records, Sequence) and not isinstance(records, str | bytes):
        if not (takes_rows and records and _is_row(records[0])):
            return read_dicts(records if type(records) is list else list(records), name, schema)
        records = _object_rows(records)
    if not takes_rows:
        raise InputError(f"{name}: the {schema.noun} records must be a list, not {shown(records)}")
    return read_columns(columns_of_array(records, name), name, schema)


def _is_object_vector(records: Any) -> bool:
    return isinstance(records, np.ndarray) and records.dtype == object and records.ndim == 1


def _is_row(record: Any) -> bool:
    return isinstance(record, list | tuple | np.ndarray)


def _object_rows(rows: Sequence[Any]) -> Any:
    """Rows as an array of objects, since floats would round large ids."""
    try:
        return np.array(rows, object)
    except ValueError:
        return np.empty(len(rows), object)
