"""Reads what is not a column of numbers: masks, and the values that describe a whole image."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fastmap.engine.geometry.masks import concatenate_masks, masks_from_dense
from fastmap.errors import InputError, shown
from fastmap.formats.coco_dicts import read_values
from fastmap.formats.coco_fields import Field, problem
from fastmap.kernels.chunks import Form
from fastmap.kernels.mask_columns import MaskColumns
from fastmap.metric.arrays import Vocabulary, label_list, missing, numeric_array
from fastmap.metric.tensors import from_tensor, on_host
from fastmap.tables import Array, Masks

Batch = Sequence[dict[str, Any]]

_RUN_LENGTHS = Field("masks", Form.MASK, required=True)
_NO_MASKS = concatenate_masks([])
_AS_THEY_ARE = frozenset({int, type(None)})


def _single(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return _single(value[0]) if isinstance(value, list | tuple) and len(value) == 1 else value


def read_singles(
    images: Batch, name: str, key: str, convert: Callable[[Any, str], Any]
) -> list[Any]:
    """Each image's one value, or None. It may come as an array or a tensor of one element."""
    values = [image.get(key) for image in images]
    if _AS_THEY_ARE.issuperset(map(type, values)):
        return values
    if not all(getattr(value, "is_cpu", True) for value in values):
        values = on_host(values)
    for place, value in enumerate(values):
        if value is not None:
            value = _single(value)
            values[place] = (
                value if type(value) is int else convert(value, f"{name}[{place}]: {key}")
            )
    return values


def read_image_labels(targets: Batch, key: str, vocabulary: Vocabulary) -> list[Array | None]:
    return [
        None if value is None else vocabulary.encode(label_list(value, f"targets[{place}]: {key}"))
        for place, value in enumerate(on_host([target.get(key) for target in targets]))
    ]


def _is_encoded(masks: Any) -> bool:
    return isinstance(masks, list | tuple) and len(masks) > 0 and isinstance(masks[0], Mapping)


def _masks(image: dict[str, Any], count: int, threads: int | None) -> Masks:
    given = image.get("masks")
    if given is None:
        if count:
            raise missing("masks", image)
        return _NO_MASKS
    if _is_encoded(given):
        if len(given) != count:
            raise InputError(f"there are {len(given)} masks for {count} labels")
        return read_values(
            list(given), _RUN_LENGTHS, lambda row: InputError(problem(_RUN_LENGTHS, given[row]))
        )
    stack = numeric_array(from_tensor(given), "masks")
    if not count and not stack.size:
        return _NO_MASKS
    if stack.ndim < 2 or [n for n in stack.shape[:-2] if n != 1] != ([] if count == 1 else [count]):
        raise InputError(f"masks has shape {stack.shape}, but needs ({count}, height, width)")
    if not stack.size:
        raise InputError(f"masks has shape {stack.shape}, which holds no pixels")
    return masks_from_dense(stack.reshape(count, *stack.shape[-2:]), threads)


def read_masks(
    predictions: Batch,
    targets: Batch,
    counts: Sequence[Array],
    threads: int | None,
    tables: Sequence[list[Masks]],
) -> None:
    """Compress both sides' masks onto `tables`."""
    for place, images in enumerate(zip(predictions, targets, strict=True)):
        for side, name in enumerate(("predictions", "targets")):
            try:
                tables[side].append(_masks(images[side], int(counts[side][place]), threads))
            except InputError as error:
                raise InputError(f"{name}[{place}]: {error}") from None
        sizes = np.concatenate([table[-1].sizes for table in tables])
        if (sizes != sizes[:1]).any():
            raise InputError(
                f"the masks of predictions[{place}] and targets[{place}] differ in size, "
                f"{shown(np.unique(sizes, axis=0))}; resize each mask to its image"
            )


def mask_areas(masks: Masks, place: Callable[[int], str]) -> Array:
    """Check the masks, and count their pixels."""
    sizes = np.full((len(masks.kinds), 2), np.nan)
    columns = MaskColumns(masks, sizes, lambda row, text: InputError(f"{place(row)}: {text}"))
    columns.measure(0, len(sizes), True)
    return columns.extents[:, 4].copy()
