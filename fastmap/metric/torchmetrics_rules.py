"""What torchmetrics works out otherwise than the metric: areas, the micro average and IoUs."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastmap import mask
from fastmap.boxes import to_xywh
from fastmap.metric.arrays import numeric_array
from fastmap.metric.extras import Batch
from fastmap.metric.streaming import MeanAveragePrecision
from fastmap.metric.tensors import from_tensor, on_host
from fastmap.tables import Array, Ids, Records


def _mask_area(shape: Any) -> int:
    return int(mask.area(shape) if isinstance(shape, dict) else np.count_nonzero(shape))


def with_stated_areas(targets: Batch, from_masks: bool) -> Batch:
    """In torchmetrics an area of 0 is unstated, and boxes take their masks' if both are scored."""
    stated = []
    for target, area in zip(targets, on_host([each.get("area") for each in targets]), strict=True):
        area = None if area is None else numeric_array(area, "area").reshape(-1)
        if area is None or (area <= 0).any():
            fallback: Any = None if area is None else np.nan
            if from_masks and len(target.get("labels", ())):
                fallback = list(map(_mask_area, from_tensor(target["masks"])))
            area = fallback if area is None else np.where(area > 0, area, fallback)
        stated.append(target | {"area": area})
    return stated


class Micro(MeanAveragePrecision):
    """One class, once padding is out. `class_agnostic` would put equal scores in class order."""

    def _records(self) -> tuple[Records, Records]:
        objects, found = (
            replace(side, category_ids=Ids(np.zeros(len(side), np.int64)))
            for side in super()._records()
        )
        return objects, found


def image_ious(
    prediction: dict[str, Any],
    target: dict[str, Any],
    iou_type: str,
    box_format: str,
    cap: int,
    one_class: bool,
) -> dict[int, Array]:
    """For each class on both sides, the IoUs of its predictions, best first, and objects."""

    def column(image: dict[str, Any], key: str) -> Array:
        return np.ravel([] if image.get(key) is None else from_tensor(image[key]))

    def shapes(image: dict[str, Any]) -> Any:
        if iou_type == "bbox":
            return to_xywh(column(image, "boxes").reshape(-1, 4).astype(float), box_format)
        pixels = np.asarray(from_tensor(image["masks"]))
        if pixels.dtype == object:  # Run-length dicts.
            return pixels.tolist()
        return mask.encode(pixels.reshape(-1, *pixels.shape[-2:]).transpose(1, 2, 0))

    found, drawn = column(prediction, "labels"), column(target, "labels")
    if one_class:
        found, drawn = np.zeros(len(found), int), np.zeros(len(drawn), int)
    if not (classes := np.intersect1d(found, drawn).tolist()):
        return {}
    crowd = np.resize(column(target, "iscrowd") != 0, len(drawn))
    ious = mask.iou(shapes(prediction), shapes(target), crowd.tolist())
    order = np.argsort(-column(prediction, "scores").astype(float), kind="stable")
    return {c: ious[order[found[order] == c][:cap]][:, drawn == c] for c in classes}
