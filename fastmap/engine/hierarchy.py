"""Spreads objects and image labels along a class hierarchy, as Open Images does."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fastmap.engine.axes import Axis, as_ids
from fastmap.engine.grouping import group_members
from fastmap.tables import Array, GroundTruth, Id, Ids, Labels, offsets


def _spread(ids: Ids, edges: Iterable[tuple[Id, Id]], listed: set[Id]) -> tuple[Array, Ids]:
    """Follow each row with a copy for every listed class that the edges lead to: rows, classes."""
    following = defaultdict(list)
    for origin, target in edges:
        following[origin].append(target)
    axis, families = Axis(ids), []
    for origin in axis.ids.tolist():
        family = [origin]
        for member in family:
            family += [other for other in dict.fromkeys(following[member]) if other not in family]
        families.append([origin, *(member for member in family[1:] if member in listed)])
    members = as_ids([member for family in families for member in family], "the hierarchy")
    starts, chosen = group_members(
        offsets(np.array(list(map(len, families)), int)), axis.positions(ids)
    )
    return np.repeat(np.arange(len(ids)), np.diff(starts)), members.take(chosen)


def expand_hierarchy(truth: GroundTruth) -> GroundTruth:
    """Copy objects and positive labels to all ancestors, and negative labels to all descendants."""
    upwards = truth.categories.parents
    if not upwards:
        return truth
    listed = set(truth.categories.ids.tolist())

    def spread(labels: Labels | None, edges: Iterable[tuple[Id, Id]]) -> Labels | None:
        if labels is None:
            return None
        rows, category_ids = _spread(labels.category_ids, edges, listed)
        return Labels(labels.image_ids.take(rows), category_ids)

    rows, category_ids = _spread(truth.objects.category_ids, upwards, listed)
    return replace(
        truth,
        objects=replace(truth.objects.take(rows), category_ids=category_ids, origins=rows),
        present=spread(truth.present, upwards),
        absent=spread(truth.absent, [(parent, child) for child, parent in upwards]),
    )
