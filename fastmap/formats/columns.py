"""Reads records given as columns: a mapping, a data frame, or an N x 7 array.

Numeric columns that already have the right type are used as they are. Columns of Python objects
follow the rules for a record's fields.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastmap.arguments import unwrapped
from fastmap.errors import InputError, shown
from fastmap.formats.coco_dicts import read_values
from fastmap.formats.coco_fields import Field, Schema, problem
from fastmap.formats.coco_tables import RecordNames
from fastmap.kernels.chunks import Form
from fastmap.tables import Array, Ids

COORDINATES = ("x", "y", "width", "height"), ("x", "y", "w", "h")
ROW_LAYOUT = "image_id, x, y, width, height, score, category_id"

Locate = Callable[[int], str]


def column_names(source: Any) -> list[Any] | None:
    """The names in a mapping, an Arrow table, a data frame or a structured array, or else None."""
    if isinstance(source, Mapping):
        return list(source)
    if isinstance(source, np.ndarray):
        return list(source.dtype.names) if source.dtype.names else None
    names = getattr(source, "column_names", None) or getattr(source, "columns", None)
    return None if names is None else list(names)


def columns_of_array(rows: Any, source: str) -> dict[str, Array]:
    """Views of an N x 7 array."""
    array = _array(rows)
    if array.shape == (0,):
        array = array.reshape(0, 7)
    if array.ndim != 2 or array.shape[1] != 7:
        found = f"shape {array.shape}" if array.ndim else f"type {type(rows).__name__}"
        raise InputError(
            f"{source} must be a path, a list of dicts, columns, or an N x 7 array of "
            f"{ROW_LAYOUT}; it has {found}"
        )
    image_ids, boxes, scores, category_ids = array[:, 0], array[:, 1:5], array[:, 5], array[:, 6]
    return {"image_id": image_ids, "bbox": boxes, "score": scores, "category_id": category_ids}


def read_columns(
    columns: Any, source: str, schema: Schema, locate: Locate | None = None
) -> dict[str, Any]:
    """The columns that `schema` names, in the types of coco_tables.column."""
    names = column_names(columns) or []
    reader = _Reader(columns, source, locate or RecordNames(schema.noun))
    stand_ins = [field for field in schema.fields if "bbox" in field.unless]
    needs_boxes = any(field.required for field in stand_ins) and not any(
        field.key in names for field in stand_ins
    )
    for field in schema.fields:
        required = (field.required and not field.unless) or (field.key == "bbox" and needs_boxes)
        if field.key in names:
            if not any(_is_complete(reader.found.get(key)) for key in field.unless):
                # A column is read alone. Naming itself, a mask stays one that may be blank.
                unless = (field.key,) if field.form == Form.MASK and field.unless else ()
                reader.read(Field(field.key, field.form, required, unless), columns[field.key])
        elif field.key == "bbox" and (keys := _coordinate_keys(names)):
            reader.read_box(keys)
        elif required:
            also = " (or x, y, width and height)" if field.key == "bbox" else ""
            said = f"the column {field.key}{also} is missing from {shown(names)}"
            raise InputError(f"{source}: {said}")
    return reader.found


def _is_complete(column: Any) -> bool:
    return isinstance(column, np.ndarray) and not np.isnan(column).any()


def _coordinate_keys(names: list[Any]) -> tuple[str, ...] | None:
    return next((keys for keys in COORDINATES if all(key in names for key in keys)), None)


def _array(values: Any) -> Array:
    try:
        return np.asarray(unwrapped(values))
    except ValueError:  # Rows of different lengths.
        return np.empty(len(values), object)


class _Reader:
    def __init__(self, columns: Any, source: str, locate: Locate) -> None:
        self.found: dict[str, Any] = {}
        self._columns, self._source, self._locate = columns, source, locate
        self._first: tuple[str, int] | None = None  # The first column's name and length.

    def read(self, field: Field, values: Any) -> None:
        self.found[field.key] = self._column(field, values)

    def read_box(self, keys: tuple[str, ...]) -> None:
        sides = [self._column(Field(key, Form.NUMBER, True), self._columns[key]) for key in keys]
        if sides[0] is not None:
            self.found["bbox"] = np.stack(sides).T  # Each side stays contiguous, to copy quickly.

    def _column(self, field: Field, values: Any) -> Any:
        if not isinstance(values, list | tuple):
            values = _array(values)
            if not values.ndim:
                raise InputError(
                    f"{self._source}: the column {field.key} must hold a value for each record, "
                    f"not {shown(values)}; put a single record in a list"
                )
        self._first = self._first or (field.key, len(values))
        if len(values) != self._first[1]:
            raise InputError(
                f"{self._source}: the column {field.key} has {len(values)} rows, "
                f"but {self._first[0]} has {self._first[1]}"
            )
        if isinstance(values, np.ndarray):
            column = self._numeric(field, values) if values.dtype.kind in "biuf" else None
            if column is not None:
                return column
            is_dense = field.form == Form.MASK and values.ndim > 2
            values = list(values) if is_dense else values.tolist()
        return self._objects(field, values if type(values) is list else list(values))

    def _numeric(self, field: Field, array: Array) -> Any:
        """The column for an array of a usual shape and type, or None."""
        form, kind = field.form, array.dtype.kind
        if form == Form.BOX and array.shape[1:] == (4,) and kind != "b":
            return _doubles(array)
        if form == Form.POINTS and array.size and _holds_triples(array):
            return np.ascontiguousarray(array, np.float64).reshape(len(array), -1, 3)
        if array.shape[1:] not in ((), (1,)):
            return None
        array = array.reshape(len(array))
        if form == Form.FLAG:
            return array if kind == "b" else (array < 0) | (array > 0)
        if kind == "b":
            return None
        if form in (Form.NUMBER, Form.HINT):
            return _doubles(array)
        if form == Form.LABEL and field.key == "id":
            return array
        return self._ids(field, array) if form == Form.ID else None

    def _ids(self, field: Field, array: Array) -> Ids | None:
        if array.dtype in (np.int64, np.int32, np.float64) and array.flags.aligned:
            return Ids(array)
        if array.dtype.kind != "f":
            fits = array.itemsize < 8 or array.dtype.kind == "i" or array.max(initial=0) < 2**63
            return Ids(array.astype(np.int64)) if fits else None
        codes = array.astype(np.float64)
        exact = 2.0 ** (np.finfo(array.dtype).nmant + 1)
        if len(codes) and (codes.max() >= exact or codes.min() <= -exact):
            row = int(np.abs(codes).argmax())
            raise self._error(
                row,
                f"{field.key} {shown(codes[row])} is too large for {array.dtype} to hold exactly; "
                "keep ids as integers or float64",
            )
        return Ids(codes)

    def _objects(self, field: Field, values: list[Any]) -> Any:
        def fault(row: int) -> InputError:
            return self._error(row, problem(field, values[row]))

        try:
            return read_values(values, field, fault)
        except InputError:
            # Data frames mark a missing value with NaN or NA, whatever the column holds.
            values = [None if _is_missing(value) else value for value in values]
        return read_values(values, field, fault)

    def _error(self, row: int, said: str) -> InputError:
        image_ids = self.found.get("image_id")
        image = "" if image_ids is None else f", image {shown(image_ids.at(row))}"
        return InputError(f"{self._source}: {self._locate(row)}{image}: {said}")


def _doubles(array: Array) -> Array:
    return array if array.dtype == np.float64 and array.flags.aligned else array.astype(np.float64)


def _holds_triples(array: Array) -> bool:
    return array.shape[2:] == (3,) or (array.ndim == 2 and array.shape[1] % 3 == 0)


def _is_missing(value: Any) -> bool:
    return (type(value) is float and value != value) or type(value).__name__ == "NAType"
