"""Tidies what the kernel cannot copy as it is: odd shapes and types, and tensors on a device."""

from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from fastmap.engine.axes import as_ids
from fastmap.errors import InputError, shown
from fastmap.kernels.batches import LOWEST_LABEL, Column, Form
from fastmap.metric.tensors import on_host
from fastmap.tables import Array, Id

# Keys that describe an image, not its objects. A dict with no others is an empty image.
IMAGE_KEYS = frozenset(
    {
        "image_id",
        "crowd_index",
        "pos_category_ids",
        "neg_category_ids",
        "not_exhaustive_category_ids",
    }
)
_ONLY_DICTS = frozenset({dict})
_EXACT_BELOW = {"bfloat16": 2**8, "float16": 2**11, "float32": 2**24, "float64": 2**53}


def numeric_array(value: Any, key: str, kinds: str = "biuf") -> Array:
    try:
        array = np.asarray(value)
        if array.dtype.kind not in kinds and array.size:
            if array.dtype.kind in "UScmM":
                raise TypeError
            array = array.astype(np.float64)  # Objects, and float types that other packages add.
    except (TypeError, ValueError, OverflowError, RuntimeError):
        raise InputError(f"{key} must be an array of numbers, not {shown(value)}") from None
    return array


def _without_ones(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]


def _numbers(value: Any, column: Column, count: int) -> Array:
    array, width = numeric_array(value, column.key), column.width
    shapes: list[tuple[int, ...]] = [(count, width) if width > 1 else (count,)]
    if column.key == "keypoints":
        if _without_ones(array.shape) == _without_ones((count, width // 3, 2)):
            points = array.reshape(count, -1 if count else 0, 2)  # With no third number, all show.
            array = np.concatenate([points, np.ones_like(points[:, :, :1])], axis=2)
        shapes.insert(0, (count, width // 3, 3))
    if (count or array.size) and _without_ones(array.shape) not in map(_without_ones, shapes):
        hint = f" and {width // 3} keypoint_sigmas" if column.key == "keypoints" else ""
        raise InputError(
            f"{column.key} has shape {array.shape}, but needs {shapes[0]} for {count} labels{hint}"
        )
    return np.array(array.reshape(count, width), np.float64, order="C") if count else np.empty(0)


def label_list(value: Any, key: str, given_type: Any = None) -> Array | list[Id]:
    """An int64 array where the labels allow it."""
    array = numeric_array(value, key, "biufUO")
    if len(_without_ones(array.shape)) > 1 and array.size:
        raise InputError(f"{key} has shape {array.shape}, but needs one dimension")
    if array.dtype.kind in "fU" and isinstance(value, list | tuple):
        # NumPy rounds large integers, or turns them into text.
        array = np.array(
            [each.tolist() if hasattr(each, "tolist") else each for each in value], "O"
        )
    array = array.reshape(-1)
    if array.dtype.kind == "f" and array.size:
        name = str(given_type or array.dtype).removeprefix("torch.")
        largest = np.abs(array).max()
        if np.isfinite(largest) and largest >= _EXACT_BELOW.get(name, 2**53):
            raise InputError(
                f"{key} holds {shown(largest)}, too large for {name} to hold exactly; use integers"
            )
        if np.isfinite(largest) and (array == np.trunc(array)).all():
            return array.astype(np.int64)
    ids = as_ids(array, key)
    plain = ids.values is None and ids.codes.min(initial=0) >= LOWEST_LABEL
    return ids.codes if plain else ids.tolist()


class Vocabulary:
    """Codes for the labels that do not fit an int64 column, equal in every process."""

    def __init__(self) -> None:
        self.labels: dict[int, Id] = {}
        self._codes: dict[Id, int] = {}

    def code(self, label: Id) -> int:
        if isinstance(label, int) and LOWEST_LABEL <= label < 2**63:
            return label
        if label not in self._codes:
            digest = blake2b(ascii(label).encode(), digest_size=8).digest()
            self._codes[label] = LOWEST_LABEL - 1 - int.from_bytes(digest, "big") // 4
            self.labels[self._codes[label]] = label
        return self._codes[label]

    def encode(self, labels: Array | list[Id]) -> Array:
        return (
            np.array(list(map(self.code, labels)), np.int64) if isinstance(labels, list) else labels
        )


def as_dicts(images: Any, name: str) -> tuple[dict[str, Any], ...]:
    if type(images) in (list, tuple) and _ONLY_DICTS.issuperset(map(type, images)):
        return tuple(images)
    if isinstance(images, Mapping | str) or not hasattr(images, "__iter__"):
        raise InputError(f"{name} must be a list with one dict for each image, not {shown(images)}")
    images = tuple(images)
    for place, image in enumerate(images):
        if not isinstance(image, Mapping):
            raise InputError(f"{name}[{place}] must be a dict of arrays, not {shown(image)}")
    return tuple(map(dict, images))


def missing(key: str, image: Mapping[str, Any]) -> InputError:
    hint = "; if these are the targets, swap the arguments" if key == "scores" else ""
    return InputError(f"{key} is missing from {shown(list(image))}{hint}")


def tidy(
    name: str,
    vocabulary: Vocabulary,
    column: Column,
    images: Sequence[Mapping[str, Any]],
    counts: list[int] | None,
) -> list[dict[str, Any]]:
    """One column of a batch in the form that the kernel takes. `name` is the argument's."""
    key, tidied = column.key, []
    values = on_host([image.get(key) for image in images])
    for place, (image, value) in enumerate(zip(images, values, strict=True)):
        try:
            if value is None and counts is None:
                if any(image[other] is not None for other in image.keys() - IMAGE_KEYS):
                    raise missing(key, image)
                value = np.empty(0, np.int64)
            elif column.form == Form.LABEL:
                value = vocabulary.encode(
                    label_list(value, key, getattr(image[key], "dtype", None))
                )
            elif counts and value is not None:
                value = _numbers(value, column, counts[place])
            elif counts and counts[place] and column.required:
                raise missing(key, image)
        except InputError as error:
            raise InputError(f"{name}[{place}]: {error}") from None
        tidied.append({key: value})
    return tidied
