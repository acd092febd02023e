"""Finds which detections overlap which objects, whatever their classes."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from fastmap.analysis.outcomes import Outcomes
from fastmap.engine.grouping import even_groups
from fastmap.engine.match_table import Objects
from fastmap.engine.matching import Pairs, similar_pairs
from fastmap.evaluation import Evaluation
from fastmap.kernels.matching import Kind
from fastmap.tables import Array, offsets
from fastmap.threads import run_tasks

Value = TypeVar("Value")


def map_overlaps(
    evaluation: Evaluation,
    lane: Outcomes,
    detections: Array,
    objects: Array,
    floor: float,
    work: Callable[[Pairs], Value],
    threads: int,
) -> list[Value]:
    """Call `work` on the pairs of flagged detections and objects, a run of images at a time."""
    table, shapes, positions = lane.table, evaluation.shapes, np.flatnonzero(objects)
    rows, bands, kinds = (
        column[positions]
        for column in (table.objects.rows, table.objects.bands, table.objects.kinds)
    )
    starts, crowd = offsets(objects)[table.objects.starts], kinds >= Kind.CROWD.value
    chosen = Objects(starts, rows, np.zeros(len(rows), np.int32), bands, kinds)
    categories = np.subtract(detections, 1, dtype=np.int32)  # One class, or none.
    positions = positions.astype(np.int32)

    def search(run: tuple[int, int]) -> Value:
        bounds = slice(run[0], run[1] + 1)
        own = replace(chosen, starts=starts[bounds])
        columns = (table.starts[bounds], table.rows, categories)
        pairs = similar_pairs(columns, own, crowd, shapes, floor, lane.protocol)
        if lane.protocol.single_precision:
            pairs.similarities[:] = pairs.similarities.astype(np.float32)
        return work(pairs._replace(objects=positions.take(pairs.objects)))

    runs = even_groups(table.starts + starts, shapes.records_per_task)
    return run_tasks(search, runs, threads, "Finding overlaps")
