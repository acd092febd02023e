"""Which of the images that a metric has seen count, and in what order."""

from collections.abc import Sequence

import numpy as np

from fastmap.engine.axes import Axis, as_ids
from fastmap.metric.parts import Part
from fastmap.tables import Array, Id, Ids


def image_order(
    parts: Sequence[Part], subset: list[Id] | None
) -> tuple[Array, Ids | None, list[str]]:
    """The images that count (each id once and in order, then those without), and their ids."""
    ids = [id_ for part in parts for id_ in part.ids]
    named = np.flatnonzero([id_ is not None for id_ in ids])
    given = as_ids([id_ for id_ in ids if id_ is not None], "image_id")
    positions = Axis(given if subset is None else as_ids(subset, "")).positions(given)
    # Repeats can differ in their predictions, since devices round differently from batch to
    # batch. Choosing by digest keeps the same one however the images were split.
    digests = np.concatenate([part.digests[:, 0] for part in parts])[named]
    order = np.lexsort((digests, positions))[np.count_nonzero(positions < 0) :]
    is_first = np.diff(positions[order], prepend=-1) > 0
    changed = np.count_nonzero(~is_first[1:] & (np.diff(digests[order]) != 0))
    notes = []
    if changed > max(1, np.count_nonzero(is_first) / 2):
        notes.append(
            f"{changed:,} images came again with other predictions, and each id counts once. "
            "Call reset() between epochs."
        )
    chosen, unnamed = order[is_first], np.delete(np.arange(len(ids)), named)
    return (
        np.append(named[chosen], unnamed),
        None if len(unnamed) else given.take(chosen),
        notes,
    )
