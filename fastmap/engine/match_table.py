"""What matching decided: everything that curves and analyses need, and no geometry.

Detections and objects are grouped by image. A position is an index into these columns, and a row
is an index into the input. The metric keeps no input: its rows and the objects of its hits are -1,
its similarities are NaN, and the table's own order stands for input order.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from fastmap import memory
from fastmap.engine.grouping import group_members
from fastmap.tables import Array
from fastmap.threads import run_tasks

_WORTH_A_THREAD = 100_000  # Hits.


@dataclass(frozen=True, eq=False, repr=False)
class Objects:
    starts: Array  # int64 (images + 1,)
    rows: Array  # int32
    categories: Array  # int32
    bands: Array  # uint8; see lanes.py.
    kinds: Array  # uint8; see Kind in kernels/matching.pyx.


@dataclass(frozen=True, eq=False, repr=False)
class Hits:
    """The pairs that matched in some lane, by detection position.

    A detection has several if it took different objects in different lanes. A detection with no hit
    in a lane is a false positive there if its band is counted, and ignored otherwise.
    """

    detections: Array  # int32 positions
    objects: Array  # int32 positions
    similarities: Array  # float64
    true: Array  # uint64 (hits, words): lanes in which the detection is a true positive.
    absorbed: Array  # Lanes in which it is ignored. Both: a true positive of `group_weight`.

    def __len__(self) -> int:
        return len(self.detections)

    def take(self, chosen: Array) -> "Hits":
        return Hits(*(getattr(self, field.name)[chosen] for field in fields(self)))

    @staticmethod
    def concatenate(parts: "list[Hits]", threads: int = 1) -> "Hits":
        def joined(name: str) -> Array:
            columns = [getattr(part, name) for part in parts]
            shape = sum(map(len, columns)), *columns[0].shape[1:]
            return np.concatenate(columns, out=memory.empty(shape, columns[0].dtype))

        threads = threads if sum(map(len, parts)) > _WORTH_A_THREAD else 1
        return Hits(*run_tasks(joined, [field.name for field in fields(Hits)], threads))


@dataclass(frozen=True, eq=False, repr=False)
class MatchTable:
    """Within an image, the detections of each class are in falling score order."""

    category_count: int
    starts: Array  # int64 (images + 1,)
    rows: Array  # int32
    categories: Array  # int32; -1 for a detection that takes no part, such as one past a cap.
    scores: Array  # float64
    bands: Array  # uint8
    ranks: Array  # int32: the place within the image and class, from 0.
    objects: Objects
    hits: Hits

    def of_images(self, images: Array) -> "MatchTable":
        """The table of some distinct image positions, in the order given."""
        starts, chosen = group_members(self.starts, images)
        object_starts, chosen_objects = group_members(self.objects.starts, images)
        hit_starts, chosen_hits = group_members(
            np.searchsorted(self.hits.detections, self.starts), images
        )
        hits, hit_counts = self.hits.take(chosen_hits), np.diff(hit_starts)

        def moved(positions: Array, old_starts: Array, new_starts: Array) -> Array:
            shifts = (new_starts[:-1] - old_starts[images]).astype(np.int32)
            return positions + np.repeat(shifts, hit_counts)

        old = self.objects
        columns = (self.rows, self.categories, self.scores, self.bands, self.ranks)
        object_columns = (old.rows, old.categories, old.bands, old.kinds)
        rows, categories, scores, bands, ranks = (column[chosen] for column in columns)
        return MatchTable(
            self.category_count,
            starts,
            rows,
            categories,
            scores,
            bands,
            ranks,
            Objects(object_starts, *(column[chosen_objects] for column in object_columns)),
            replace(
                hits,
                detections=moved(hits.detections, self.starts, starts),
                objects=moved(hits.objects, old.starts, object_starts),
            ),
        )
