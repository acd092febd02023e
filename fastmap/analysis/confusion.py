"""Which classes are taken for which.

The evaluation's own true positives are the diagonal. Its false positives then choose, best score
first, among the missed objects of other classes. So the sums agree with precision and recall.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fastmap.analysis.outcomes import FALSE, TRUE, as_bands, evaluation_of, outcomes
from fastmap.analysis.overlaps import map_overlaps
from fastmap.arguments import check_output_size
from fastmap.engine.lanes import Lanes
from fastmap.engine.match_table import Hits
from fastmap.engine.matching import Pairs, match_candidates
from fastmap.kernels.sorting import descending_order
from fastmap.result import Result
from fastmap.tables import Array
from fastmap.text import format_table

BACKGROUND = "background"


@dataclass(frozen=True)
class Confusion:
    """Rows are true classes and columns predicted ones. The last of each is the background."""

    iou_threshold: float
    score_threshold: float | None
    class_names: list[str] = field(repr=False)
    # The cells above 0, since with thousands of classes nearly all are empty.
    rows: Array = field(repr=False)
    columns: Array = field(repr=False)
    counts: Array = field(repr=False)

    @property
    def labels(self) -> list[str]:
        return [*self.class_names, BACKGROUND]

    @cached_property
    def matrix(self) -> Array:
        """int64 (classes + 1, classes + 1)."""
        size = len(self.class_names) + 1
        check_output_size(size * size, "the confusion matrix")
        matrix = np.zeros((size, size), np.int64)
        matrix[self.rows, self.columns] = self.counts
        return matrix

    def mix_up_cells(self) -> Array:
        """The cells in which one class is taken for another, commonest first."""
        between_classes = np.maximum(self.rows, self.columns) < len(self.class_names)
        cells = np.flatnonzero(between_classes & (self.rows != self.columns))
        return cells[np.argsort(-self.counts[cells], kind="stable")]

    def most_confused(self, count: int = 10) -> list[tuple[str, str, int]]:
        """The commonest mix-ups as (true class, predicted class, objects)."""
        cells, names = self.mix_up_cells()[:count], self.class_names
        return [(names[self.rows[c]], names[self.columns[c]], int(self.counts[c])) for c in cells]

    def __str__(self) -> str:
        return format_table([("true class", "taken for", "objects"), *self.most_confused()])


def confusion_matrix(
    result: Result, score_threshold: float | None = None, iou_threshold: float | None = None
) -> Confusion:
    """The confusion among the detections that reach the score; by default among all."""
    lane, evaluation = outcomes(result, iou_threshold), evaluation_of(result, "a confusion matrix")
    table, lanes, classes = lane.table, Lanes(lane.protocol), lane.table.category_count
    false, missed = lane.kept(FALSE, score_threshold), lane.missed(score_threshold)
    objects = replace(table.objects, bands=as_bands(lane.counted))

    def match(pairs: Pairs) -> Hits:
        own = table.categories[pairs.detections] == table.objects.categories[pairs.objects]
        order = descending_order(table.scores[pairs.detections])
        pairs = Pairs(*(column[order[~own[order]]] for column in pairs))
        return match_candidates(pairs, table.scores, objects, lanes, lane.protocol)

    parts = map_overlaps(evaluation, lane, false, missed, lanes.floor, match, result.curves.threads)
    hits = Hits.concatenate(parts)
    hits = hits.take(hits.true[:, 0] > 0)
    false[hits.detections] = missed[hits.objects] = False

    def count(categories: Array) -> Array:
        return np.bincount(categories, minlength=classes)

    true_classes = table.objects.categories
    mixed = (
        true_classes[hits.objects].astype(np.int64) * classes + table.categories[hits.detections]
    )
    cells, mixed_counts = np.unique(mixed, return_counts=True)
    each, background = np.arange(classes), np.full(classes, classes)
    rows, columns, counts = np.hstack(
        [
            (each, each, count(table.categories[lane.kept(TRUE, score_threshold)])),
            (each, background, count(true_classes[missed])),
            (background, each, count(table.categories[false])),
            (*np.divmod(cells, max(classes, 1)), mixed_counts),
        ]
    )
    filled = (column[counts > 0] for column in (rows, columns, counts))
    return Confusion(lane.iou_threshold, score_threshold, list(result.class_names), *filled)
