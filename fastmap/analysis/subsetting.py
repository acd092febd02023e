"""Results for some of the images, from the matches already made."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastmap.analysis.outcomes import check_result, image_count
from fastmap.api import chosen_ids
from fastmap.arguments import flag_array
from fastmap.engine.axes import Axis
from fastmap.engine.geometry.extents import first_row
from fastmap.errors import InputError, shown
from fastmap.result import Result
from fastmap.tables import Array, Images


def _positions(result: Result, images: Iterable[Any], name: str) -> Array:
    images = (
        list(images) if isinstance(images, Iterable) and not isinstance(images, str) else [images]
    )
    if images and all(isinstance(flag, (bool, np.bool_)) for flag in images):
        return np.flatnonzero(flag_array(images, name, image_count(result)))
    evaluated, evaluation = result.legend.image_ids, result.evaluation
    if evaluated is None:
        raise InputError(f"{name} must be a flag for each image, since the result has no image ids")
    listed = Images(evaluated) if evaluation is None else evaluation.ground_truth.images
    ids = chosen_ids(images, name, listed.ids, listed.names)
    assert ids is not None
    axis = Axis(evaluated)
    positions = np.append(axis.rows(evaluated), -1)[axis.positions(ids)]
    if (row := first_row(positions < 0)) is not None:
        raise InputError(f"{name} holds {shown(ids.at(row))}, which the result does not cover")
    return np.unique(positions)


def _subset(result: Result, positions: Array) -> Result:
    evaluation, legend = result.evaluation, result.legend
    table = result.curves.uncapped.of_images(positions)
    if legend.crowd_index is not None:
        legend = replace(legend, crowd_index=legend.crowd_index[positions])
    if legend.image_ids is not None:
        legend = replace(legend, image_ids=legend.image_ids.take(positions))
    if evaluation is not None:
        scope = evaluation.scope.of_images(evaluation.scope.images.ids.take(positions))
        evaluation = replace(evaluation, scope=scope, table=table)
    threads = result.curves.threads
    return Result(table, legend, result.protocol, threads, result.warnings, evaluation)


def subsets(result: Result, images: Mapping[str, Iterable[Any]]) -> dict[str, Result]:
    """A result for each named list of image ids, of file names, or of a flag for each image."""
    check_result(result)
    if not isinstance(images, Mapping):
        raise InputError(f"images must map each subset's name to its images, not {shown(images)}")
    return {
        name: _subset(result, _positions(result, own, f"subset {shown(name)}"))
        for name, own in images.items()
    }
