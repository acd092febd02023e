"""The one way from tables to a match table, which every front end takes."""

from dataclasses import dataclass, replace

import numpy as np

from fastmap.engine.advice import doubled_images, input_slips, looks_normalised
from fastmap.engine.geometry import Shapes
from fastmap.engine.geometry.extents import first_row
from fastmap.engine.geometry.measuring import measure_shapes
from fastmap.engine.hierarchy import expand_hierarchy
from fastmap.engine.labels import image_labels
from fastmap.engine.lanes import Lanes
from fastmap.engine.match_table import MatchTable
from fastmap.engine.matching import match_images
from fastmap.engine.scope import Scope, listed_axes, place_inputs
from fastmap.engine.selection import select_detections, select_objects, size_detections
from fastmap.engine.survey import survey_boxes
from fastmap.errors import InputError
from fastmap.kernels.columns import all_finite
from fastmap.rules import Protocol
from fastmap.tables import MOST_RECORDS, Array, GroundTruth, Ids, Records
from fastmap.threads import run_rows


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Two inputs, and what matching made of them."""

    ground_truth: GroundTruth
    detections: Records
    scope: Scope
    shapes: Shapes
    table: MatchTable
    notes: list[str]  # Likely slips in the input, for the front end to warn about.


def checked_scores(detections: Records, threads: int) -> Array:
    scores = detections.scores
    if scores is None:
        if len(detections):
            raise detections.error(0, "score is missing")
        return np.empty(0)
    if not all(run_rows(lambda rows: all_finite(scores[rows]), len(scores), threads)):
        row = first_row(~np.isfinite(scores)) or 0
        raise detections.error(row, f"score is {scores[row]}, but must be finite")
    return scores


def _joining_order(scope: Scope, category_ids: Ids | None) -> Array:
    """Each class's turn when classes are joined, and a last -1 for the records outside them."""
    turns = np.arange(len(scope.categories))
    if category_ids is not None:
        turns = np.argsort(np.argsort(scope.categories.rows(category_ids)))
    return np.append(turns, -1).astype(np.int32)


def match_inputs(
    ground_truth: GroundTruth,
    detections: Records,
    protocol: Protocol,
    threads: int,
    image_ids: Ids | None = None,
    category_ids: Ids | None = None,
) -> Evaluation:
    """Check both inputs and match them, within the given images and classes, listed or not."""
    if protocol.expand_hierarchy:
        ground_truth = expand_hierarchy(ground_truth)
    for records in (ground_truth.objects, detections):
        if len(records) > MOST_RECORDS:
            raise InputError(f"{records.source} has over {MOST_RECORDS:,} records, the limit")
    notes: list[str] = []
    axes, lanes = listed_axes(ground_truth), Lanes(protocol)
    survey = survey_boxes(detections, axes, lanes, protocol, threads)
    # For its usual rows, a survey has done the work of the next three stages.
    unchecked = detections if survey is None else detections.take(survey.odd_rows)
    scope = place_inputs(ground_truth, unchecked, threads, notes, axes)
    scores = checked_scores(unchecked, threads)
    shapes = measure_shapes(ground_truth, unchecked, scope, protocol, threads, notes)
    if survey is not None:
        scope = replace(
            scope, detection_images=survey.images, detection_categories=survey.categories
        )
        shapes = replace(shapes, detection_boxes=survey.boxes, detection_areas=None)
        scores = survey.scores
    if protocol.inclusive_corners and looks_normalised(shapes.object_boxes):
        raise InputError(
            f"{ground_truth.objects.source}: the boxes are normalised to 0..1, but the "
            f"{protocol.name} protocol adds one pixel to each side's length; give boxes in pixels, "
            "or set inclusive_corners=False"
        )
    notes += input_slips(ground_truth, detections, scope, protocol)

    if image_ids is not None:
        scope = scope.of_images(image_ids)
    if category_ids is not None:
        scope = scope.of_categories(category_ids)
    joining_order = _joining_order(scope, category_ids) if protocol.class_agnostic else None

    objects = select_objects(ground_truth.objects, scope, shapes, joining_order, lanes, protocol)
    labels = image_labels(ground_truth, objects, scope) if protocol.verified_only else None
    sizes = (survey.bands, survey.empty) if survey else size_detections(shapes, lanes, protocol)
    chosen = select_detections(scores, scope, *sizes, labels, joining_order, protocol, threads)
    scope = replace(scope, detection_images=np.empty(0, np.int32))
    category_count = len(scope.categories)
    if protocol.class_agnostic:
        category_count, objects = 1, replace(objects, categories=np.zeros_like(objects.categories))
    table = match_images(chosen, objects, shapes, category_count, lanes, protocol, threads)
    notes += doubled_images(detections, shapes.detection_boxes, table, scope)
    return Evaluation(ground_truth, detections, scope, shapes, table, notes)
