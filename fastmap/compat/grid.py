"""What an evaluator's parameters span: images, classes, area ranges, caps and thresholds."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from operator import index
from typing import Any

import numpy as np

from fastmap.arguments import finite_array
from fastmap.compat.basics import lazy
from fastmap.engine.axes import Axis, as_ids
from fastmap.errors import InputError, shown
from fastmap.rules import Protocol
from fastmap.tables import Ids


def sorted_ids(ids: Any, name: str) -> list[Any]:
    """The distinct ids in order. Numbers are NumPy's, as pycocotools leaves them."""
    axis = id_axis(ids, name).ids
    return list(axis.codes) if axis.values is None else axis.tolist()


def id_axis(ids: Any, name: str) -> Axis:
    with suppress(TypeError, OverflowError):
        return Axis(Ids(np.fromiter(map(index, ids := list(ids)), np.int64)))
    return Axis(as_ids([id_.item() if hasattr(id_, "item") else id_ for id_ in ids], name))


def numbers(values: Any, name: str) -> tuple[float, ...]:
    return tuple(finite_array(np.ravel(values), name, 1).tolist())


@dataclass(frozen=True)
class Grid:
    images: list[Any]
    columns: list[Any]  # The classes, or -1 alone if they are joined.
    thresholds: tuple[float, ...]
    caps: tuple[Any, ...]  # None alone means no cap.
    bounds: tuple[tuple[float, float], ...]
    # The rest plays no part in where `evalImgs` keeps what.
    recalls: tuple[float, ...] = field(compare=False)
    area_ranges: list[Any] = field(compare=False)  # The client's form of `bounds`.
    categories: list[Any] = field(compare=False)
    joined: bool = field(compare=False)

    @staticmethod
    def of(
        images: Any,
        categories: Any,
        use_categories: Any,
        area_ranges: Any,
        caps: Any,
        thresholds: Any,
        recalls: Any,
    ) -> "Grid":
        try:
            bounds = tuple((float(low), float(high)) for low, high in area_ranges)
        except (TypeError, ValueError):
            raise InputError(
                f"the area ranges must be [lowest, highest] pairs, not {shown(area_ranges)}"
            ) from None
        if not len(caps):
            raise InputError("maxDets is empty; give at least one cap")
        return Grid(
            list(images),
            list(categories) if use_categories else [-1],
            numbers(thresholds, "the list of IoU thresholds"),
            tuple(caps),
            bounds,
            numbers(recalls, "the list of recall thresholds"),
            list(area_ranges),
            list(categories),
            not use_categories,
        )

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of `evalImgs`."""
        return len(self.columns), len(self.bounds), len(self.images)

    @lazy
    def image_axis(self) -> Axis:
        return id_axis(self.images, "the list of image ids")

    @lazy
    def category_axis(self) -> Axis:
        return id_axis(self.categories, "the list of class ids")

    def protocol(self, base: Protocol) -> Protocol:
        caps = tuple(cap for cap in self.caps if cap is not None)
        return _derived(base, self.thresholds, self.recalls, caps, self.bounds, self.joined)


@lru_cache(16)  # An evaluator that runs batch by batch asks for the same one each time.
def _derived(
    base: Protocol, thresholds: Any, recalls: Any, caps: Any, bounds: Any, joined: bool
) -> Protocol:
    return replace(
        base,
        iou_thresholds=thresholds,
        recall_thresholds=recalls,
        max_detections=caps,
        area_ranges=tuple((str(place), low, high) for place, (low, high) in enumerate(bounds)),
        class_agnostic=joined,
    )
