"""Federated data sets: which classes were checked in which image."""

from dataclasses import dataclass

import numpy as np

from fastmap.engine.grouping import group_rows
from fastmap.engine.match_table import Objects
from fastmap.engine.scope import Scope
from fastmap.kernels.columns import in_cells
from fastmap.tables import Array, GroundTruth, Labels

Cells = tuple[Array, Array]  # Image and class positions, side by side.


class CellSet:
    """A set of (image, class) pairs."""

    def __init__(self, parts: list[Cells], scope: Scope) -> None:
        images, categories = (np.concatenate(column) for column in zip(*parts, strict=True))
        groups = group_rows(images, len(scope.images))
        self._starts, self._categories = groups.starts, categories[groups.rows]
        self._category_count = len(scope.categories)

    def hold(self, images: Array, categories: Array) -> Array:
        found = np.empty(len(images), bool)
        in_cells(images, categories, self._starts, self._categories, self._category_count, found)
        return found


@dataclass(frozen=True, eq=False, repr=False)
class ImageLabels:
    verified: CellSet  # Known to be present or absent, so that a detection can be judged.
    not_exhaustive: CellSet  # Present, but not every instance is drawn.


def _cells(labels: Labels | None, scope: Scope) -> Cells:
    if labels is None:
        return np.empty(0, np.int32), np.empty(0, np.int32)
    images = scope.images.positions(labels.image_ids)
    categories = scope.categories.positions(labels.category_ids)
    return images[categories >= 0], categories[categories >= 0]


def image_labels(truth: GroundTruth, objects: Objects, scope: Scope) -> ImageLabels:
    every_image = np.arange(len(scope.images), dtype=np.int32)
    drawn = np.repeat(every_image, np.diff(objects.starts)), objects.categories
    return ImageLabels(
        CellSet([drawn, _cells(truth.present, scope), _cells(truth.absent, scope)], scope),
        CellSet([_cells(truth.not_exhaustive, scope)], scope),
    )
