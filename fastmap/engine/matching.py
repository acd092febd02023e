"""Builds the match table, a run of images at a time: order, find pairs, match."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmap import memory
from fastmap.engine.geometry import Shapes
from fastmap.engine.grouping import even_groups
from fastmap.engine.lanes import Lanes
from fastmap.engine.match_table import Hits, MatchTable, Objects
from fastmap.engine.selection import Detections
from fastmap.errors import InputError
from fastmap.kernels.matching import Kind, match_pairs
from fastmap.kernels.ordering import order_images
from fastmap.kernels.pairs import PairFinder
from fastmap.rules import Protocol
from fastmap.tables import MOST_RECORDS, Array
from fastmap.threads import run_tasks

MOST_PAIRS = 2**27  # In one run of images, which is one image when it is this crowded.


class Pairs(NamedTuple):
    """Candidates for a match, as positions, sorted by detection and then by object."""

    detections: Array  # int32
    objects: Array  # int32
    similarities: Array  # float64


def match_candidates(
    pairs: Pairs, scores: Array, objects: Objects, lanes: Lanes, protocol: Protocol
) -> Hits:
    """Match greedily, overwriting `pairs`."""
    if protocol.single_precision:
        pairs.similarities[:] = pairs.similarities.astype(np.float32)
    true, absorbed = np.zeros((2, len(pairs.detections), lanes.words), np.uint64)
    count = match_pairs(
        *pairs,
        scores,
        objects.kinds,
        objects.bands,
        lanes.threshold_edges,
        lanes.reached,
        lanes.uncounted,
        protocol.second_choice,
        protocol.object_ties == "last",
        true,
        absorbed,
    )
    return Hits(*(column[:count].copy() for column in (*pairs, true, absorbed)))


def _overlapping(finder: PairFinder, columns: tuple[Array, ...], floor: float) -> Pairs:
    starts = columns[0]
    room = 2 * int(starts[-1] - starts[0]) + 1
    while True:
        pairs = Pairs(np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room))
        count = finder.find(starts, columns[1], columns[2], columns[3], floor, MOST_PAIRS, *pairs)
        if count > MOST_PAIRS:
            raise InputError(
                f"over {MOST_PAIRS:,} detection and object pairs of one image could match; "
                "lower max_detections or raise the lowest IoU threshold"
            )
        if count < room:
            return Pairs(*(column[:count] for column in pairs))
        room = count + 1


def similar_pairs(
    detections: tuple[Array, Array, Array],
    objects: Objects,
    crowd: Array,
    shapes: Shapes,
    floor: float,
    protocol: Protocol,
) -> Pairs:
    """The pairs of one image and class that reach the floor, in a run of images.

    `detections` holds starts, rows and classes. Only the starts are cut to the run, on both sides.
    """
    finder = PairFinder(
        objects.starts,
        objects.rows,
        objects.categories,
        crowd,
        shapes.object_boxes,
        float(protocol.inclusive_corners),
    )
    pairs = _overlapping(finder, (*detections, shapes.detection_boxes), shapes.box_floor(floor))
    if shapes.compare is None:
        return pairs
    rows = detections[1][pairs.detections], objects.rows[pairs.objects]
    values = shapes.compare(*rows, crowd[pairs.objects], floor)
    close = values >= floor
    return Pairs(pairs.detections[close], pairs.objects[close], values[close])


def match_images(
    detections: Detections,
    objects: Objects,
    shapes: Shapes,
    category_count: int,
    lanes: Lanes,
    protocol: Protocol,
    threads: int,
) -> MatchTable:
    starts, rows, size = detections.starts, detections.rows, len(detections.rows)
    categories, ranks = memory.empty(size, np.int32), detections.spare[:size]
    scores, bands = memory.empty(size), memory.empty(size, np.uint8)
    crowd = objects.kinds >= Kind.CROWD.value
    cell_cap = min(max(protocol.max_detections, default=MOST_RECORDS), MOST_RECORDS)
    image_cap = MOST_RECORDS if protocol.max_per_image is None else protocol.max_per_image

    def match_run(run: tuple[int, int]) -> Hits:
        bounds = slice(run[0], run[1] + 1)
        order_images(
            starts[bounds],
            category_count,
            cell_cap,
            min(image_cap, MOST_RECORDS),
            detections.categories,
            detections.scores,
            detections.bands,
            rows,
            categories,
            scores,
            bands,
            ranks,
        )
        own_objects = replace(objects, starts=objects.starts[bounds])
        columns = (starts[bounds], rows, categories)
        pairs = similar_pairs(columns, own_objects, crowd, shapes, lanes.floor, protocol)
        return match_candidates(pairs, scores, objects, lanes, protocol)

    runs = even_groups(starts + objects.starts, shapes.records_per_task)
    hits = Hits.concatenate(run_tasks(match_run, runs, threads, "Matching"), threads)
    return MatchTable(category_count, starts, rows, categories, scores, bands, ranks, objects, hits)
