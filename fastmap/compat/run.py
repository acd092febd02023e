"""One quick `evaluate()`: the engine's match table, and what is derived from it on request."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastmap.compat.basics import Versioned, collector_paused, lazy
from fastmap.compat.cells import Cells, Keys
from fastmap.compat.grid import Grid
from fastmap.compat.inputs import covers_images, read_tables
from fastmap.engine.axes import as_ids
from fastmap.engine.geometry.measuring import measure_shapes
from fastmap.engine.grouping import group_members
from fastmap.engine.scope import place_inputs
from fastmap.errors import InputError, warn
from fastmap.evaluation import Evaluation, match_inputs
from fastmap.kernels.mask_matrix import iou
from fastmap.kernels.matching import Kind
from fastmap.rules import Protocol
from fastmap.tables import Array, offsets
from fastmap.threads import thread_count


class Run(Versioned):
    """It keeps columns, not dicts, so later edits change nothing, as in pycocotools."""

    def __init__(self, truth: Any, results: Any, grid: Grid, base: Protocol, keys: Keys) -> None:
        self.datasets, self.grid, self.keys = (truth, results), grid, keys
        self.protocol = grid.protocol(base)
        try:
            evaluation = self._match(strictly=False)
        except InputError:
            # A fault among the images or classes that were not asked for does not matter.
            if covers_images(truth, grid) and truth.cats.keys() <= set(grid.categories):
                raise
            evaluation = self._match(strictly=True)
        self.table = evaluation.table
        for note in evaluation.notes:
            warn(note)

    def _match(self, strictly: bool) -> Evaluation:
        threads, protocol, (truth, results) = thread_count(), self.protocol, self.datasets
        self.truth, self.objects, self.detections = read_tables(
            truth, results, self.grid, protocol.iou_type, threads, strictly
        )
        if getattr(truth, "_fm_has_derived_ignore", False) and not protocol.honour_ignore:
            self.truth = replace(self.truth, objects=replace(self.truth.objects, ignore=None))
        classes = None
        if self.grid.joined or len(self.grid.category_axis) < len(self.truth.categories.ids):
            classes = as_ids(self.grid.categories, "the list of class ids")
        return match_inputs(self.truth, self.detections.records, protocol, threads, None, classes)

    @property
    def classes(self) -> list[Any]:
        """The ids of the table's classes."""
        return [-1] if self.grid.joined else self.grid.category_axis.ids.tolist()

    @lazy
    def cells(self) -> Cells:
        return Cells(self)

    def similarities(self) -> dict[tuple[Any, Any], Any]:
        """For each image and class, a (detections, objects) matrix, or [] if either is none."""
        grid, cells = self.grid, self.cells
        with collector_paused():
            matrices: dict[tuple[Any, Any], Any] = {
                (image, category): [] for image in grid.images for category in grid.columns
            }
            sizes = np.diff(cells.starts), np.diff(cells.object_starts)
            both = np.flatnonzero((sizes[0] > 0) & (sizes[1] > 0))
            for cell, matrix in zip(both.tolist(), self._matrices(both), strict=True):
                matrices[cells.owner(cell)] = matrix
        return matrices

    def _matrices(self, chosen: Array) -> list[Array]:
        cells, records, threads = self.cells, self.detections.records, thread_count()
        scope = place_inputs(self.truth, records, threads, [])
        shapes = measure_shapes(self.truth, records, scope, self.protocol, threads, [])
        order, object_order = cells.orders(self.table)
        rows, object_rows = self.table.rows[order], self.table.objects.rows[object_order]
        crowd = self.table.objects.kinds[object_order] >= Kind.CROWD.value
        if shapes.compare is None:
            boxes, object_boxes = shapes.detection_boxes[rows], shapes.object_boxes[object_rows]
            spans = map(cells.spans, chosen.tolist())
            return [iou(boxes[own], object_boxes[its], crowd[its]) for own, its in spans]
        starts, places = group_members(cells.starts, chosen)
        heights, widths = np.diff(starts), np.diff(cells.object_starts)[chosen]
        targets = group_members(cells.object_starts, np.repeat(chosen, heights))[1]
        places = np.repeat(places, np.repeat(widths, heights))
        values = shapes.compare(rows[places], object_rows[targets], crowd[targets], 0.0)
        pieces = np.split(values, offsets(heights * widths)[1:-1])
        return [piece.reshape(-1, width) for piece, width in zip(pieces, widths, strict=False)]
