"""The fields of COCO's records, and what is said of a record that breaks their rules.

The kernels apply the rules (see kernels/record_rules.pxi) and report only the faulty field, so JSON
and Python objects get the same messages.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fastmap.errors import InputError, shown
from fastmap.kernels.chunks import Form


class Field(NamedTuple):
    key: str
    form: Form
    required: bool = False
    unless: tuple[str, ...] = ()  # A record that has one of these earlier fields skips this one.


class Schema(NamedTuple):
    noun: str  # What messages call a record.
    fields: tuple[Field, ...]


class UnparsedRecord(str):
    """The start of a record's JSON text."""


IMAGES = Schema(
    "image",
    (
        Field("id", Form.ID, required=True),
        Field("height", Form.HINT),
        Field("width", Form.HINT),
        Field("crowdIndex", Form.HINT),
        Field("file_name", Form.LABEL),
        Field("coco_url", Form.LABEL, unless=("file_name",)),
        Field("neg_category_ids", Form.ID_LIST),
        Field("not_exhaustive_category_ids", Form.ID_LIST),
    ),
)
CATEGORIES = Schema(
    "category",
    (
        Field("id", Form.ID, required=True),
        Field("name", Form.LABEL),
        Field("frequency", Form.LABEL),
    ),
)

_IDS = (
    Field("image_id", Form.ID, required=True),
    Field("category_id", Form.ID, required=True),
    Field("id", Form.LABEL),
)
_BOX = Field("bbox", Form.BOX)
_MASK = Field("segmentation", Form.MASK)
_POINTS = Field("keypoints", Form.POINTS, required=True)
_AREA_AND_CROWD = (Field("area", Form.NUMBER), Field("iscrowd", Form.FLAG))

# An object that states no area has its mask's.
_OBJECT_SHAPES = {
    "bbox": (_BOX._replace(required=True), _MASK._replace(unless=("area",))),
    "segm": (_BOX, _MASK),
    "keypoints": (
        _BOX,
        _MASK._replace(unless=("area",)),
        _POINTS,
        Field("num_keypoints", Form.NUMBER),
    ),
}
# A result without a box takes its box and area from its mask, or else from its keypoints.
_RESULT_SHAPES = {
    "bbox": (
        _BOX,
        _MASK._replace(unless=("bbox",)),
        _POINTS._replace(unless=("bbox", "segmentation")),
    ),
    "segm": (_BOX, _MASK._replace(required=True)),
    "keypoints": (_BOX, _MASK._replace(unless=("bbox",)), _POINTS),
}


def _shapes(choices: dict[str, Any], iou_type: str) -> tuple[Field, ...]:
    if iou_type not in choices:
        raise InputError(f"iou_type must be 'bbox', 'segm' or 'keypoints', not {shown(iou_type)}")
    return tuple(choices[iou_type])


def object_schema(iou_type: str) -> Schema:
    flags = Field("ignore", Form.FLAG), Field("difficult", Form.FLAG)
    shapes = _shapes(_OBJECT_SHAPES, iou_type)
    return Schema("annotation", (*_IDS, *_AREA_AND_CROWD, *flags, *shapes))


def result_schema(iou_type: str, own_areas: bool) -> Schema:
    score = Field("score", Form.NUMBER, required=True)
    stated = _AREA_AND_CROWD if own_areas else ()
    return Schema("result", (*_IDS, score, *stated, *_shapes(_RESULT_SHAPES, iou_type)))


_EXPECTED = {
    Form.ID: "a whole number or a string",
    Form.NUMBER: "a number",
    Form.FLAG: "0, 1, true or false",
    Form.BOX: "a list of 4 numbers",
    Form.POINTS: "a list of numbers, x, y and visibility for each keypoint",
    Form.MASK: (
        "a list of polygons, each a list [x, y, x, y, ...], or run lengths as "
        '{"size": [height, width], "counts": string or list}'
    ),
    Form.ID_LIST: "a list of ids",
}
_ADVICE = {
    "score": "every result needs one. If this is the ground truth, swap the arguments",
    "segmentation": "mask evaluation needs masks. For boxes, use iou_type='bbox'",
    "keypoints": "keypoint evaluation needs them. For boxes, use iou_type='bbox'",
}


def _as_json(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, tuple) else value


def problem(field: Field, value: Any) -> str:
    """Why `value` will not do for `field`."""
    if field.form == Form.MASK and getattr(value, "ndim", 0) > 1:
        return f"{field.key} is a dense array; encode it with fastmap.mask.encode"
    value = _as_json(value)
    if value is None:
        return f"{field.key} is null"
    count = ""
    if field.form in (Form.BOX, Form.POINTS) and isinstance(value, list):
        count = f" ({len(value)} values)"
    return f"{field.key} must be {_EXPECTED.get(field.form, 'text')}, not {shown(value)}{count}"


def record_name(noun: str, row: int, own_id: Any) -> str:
    return f"{noun} {row}" if own_id is None else f"{noun} {row} (id {shown(own_id)})"


def record_error(source: str, schema: Schema, row: int, record: Any, faulty: int) -> InputError:
    """The error for the record at `row`, whose field number `faulty` broke a rule."""
    place = f"{source}: {schema.noun} {row}"
    if faulty >= len(schema.fields):
        return InputError(f"{place} must be an object with named fields, not {shown(record)}")
    field = schema.fields[faulty]
    if not isinstance(record, Mapping):
        return InputError(f"{place}: {field.key} is missing or malformed in {shown(str(record))}")
    place = f"{source}: {record_name(schema.noun, row, record.get('id'))}"
    if record.get("image_id") is not None:
        place += f", image {shown(record['image_id'])}"
    if field.required and field.unless and _is_blank(record.get(field.key)):
        field = next(other for other in schema.fields if other.key == field.unless[0])
    if not _is_blank(record.get(field.key)):
        return InputError(f"{place}: {problem(field, record[field.key])}")
    if field.key in record:
        blank = "null" if record[field.key] is None else "empty"
        return InputError(f"{place}: {field.key} is {blank}")
    advice = f"; {_ADVICE[field.key]}" if field.key in _ADVICE and row == 0 else ""
    return InputError(f"{place}: {field.key} is missing from {shown(list(record))}{advice}")


def _is_blank(value: Any) -> bool:
    return value is None or (hasattr(value, "__len__") and _as_json(value) == [])
