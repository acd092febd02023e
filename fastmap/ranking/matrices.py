"""MAP from a queries x items matrix of scores, as image retrieval uses it."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from fastmap.engine.tallies import (
    LEFT_OUT,
    as_array,
    measure_rows,
    precision_sums,
    refuse_first,
    score_array,
)
from fastmap.errors import InputError, shown, warn
from fastmap.ranking.result import (
    DIVISORS,
    EMPTY_QUERIES,
    RankingResult,
    check_choice,
    from_sums,
    whole_number,
)
from fastmap.tables import Array
from fastmap.threads import thread_count

Rows = Callable[[int, int], Array]


def evaluate_matrix(
    scores: Any,
    relevance: Any = None,
    *,
    query_labels: Any = None,
    item_labels: Any = None,
    ignore: Any = None,
    exclude_self: bool = False,
    k: int | None = None,
    divisor: str = "min",
    empty_queries: str = "zero",
    threads: int | None = None,
) -> RankingResult:
    """Rank each query's items by falling score, with ties in column order.

    An item is relevant where `relevance` is above 0, or else where it shares a label with the
    query. Labels are one for each row and column, or rows of 0 and 1 for several classes. Items
    marked in `ignore`, and with `exclude_self` item i for query i, leave the ranking. `k`,
    `divisor` and `empty_queries` are as for `map_at_k`.
    """
    cutoff = np.inf if k is None else whole_number(k, "k")
    check_choice(divisor, "divisor", DIVISORS)
    check_choice(empty_queries, "empty_queries", EMPTY_QUERIES)
    scores = as_array(scores, "scores")
    if scores.ndim != 2 or not scores.size:
        raise InputError(f"scores must be (queries, items), but has shape {scores.shape}")
    if exclude_self and scores.shape[0] > scores.shape[1]:
        raise InputError(f"exclude_self needs an item for each query, not shape {scores.shape}")
    if relevance is not None and query_labels is None and item_labels is None:
        relevant = _marks(relevance, "relevance", scores.shape)
    elif relevance is None and query_labels is not None and item_labels is not None:
        relevant = _shared_labels(query_labels, item_labels, scores.shape)
    else:
        raise InputError("give either relevance, or both query_labels and item_labels")
    ignored = None if ignore is None else _marks(ignore, "ignore", scores.shape)

    def flags_of(start: int, stop: int) -> Array:
        flags = relevant(start, stop).view(np.uint8)
        if ignored:
            flags[ignored(start, stop)] = LEFT_OUT
        if exclude_self:
            flags[np.arange(stop - start), np.arange(start, stop)] = LEFT_OUT
        return flags

    scores = score_array(scores, "scores", allow_infinite=True)
    measure = partial(precision_sums, cutoff=cutoff)
    sums = measure_rows(scores, flags_of, measure, thread_count(threads), ties_in_order=True)
    return from_sums(range(len(scores)), sums, cutoff, divisor, empty_queries)


def _marks(values: Any, name: str, shape: tuple[int, ...]) -> Rows:
    marks = as_array(values, name)
    if marks.shape != shape:
        raise InputError(f"{name} has shape {marks.shape}, but needs {shape}")
    if marks.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold bools or whole numbers, but its type is {marks.dtype}")
    if marks.dtype.kind == "f":
        reason = ", but must be a whole number. Is it swapped with scores?"
        refuse_first(marks, marks != np.floor(marks), name, reason)
    return lambda start, stop: marks[start:stop] > marks.dtype.type(0)


def _shared_labels(query_labels: Any, item_labels: Any, shape: tuple[int, ...]) -> Rows:
    """Relevance a block at a time, so that the whole matrix is never held."""
    queries = _labels(query_labels, "query_labels", shape[0], "rows")
    items = _labels(item_labels, "item_labels", shape[1], "columns")
    if queries.shape[1:] != items.shape[1:]:
        raise InputError(f"query_labels has shape {queries.shape}, but item_labels {items.shape}")
    if queries.ndim == 2:
        of_query = queries != 0
        by_class = np.packbits((items != 0).T.copy(), axis=1)

        def sharing(start: int, stop: int) -> Array:
            bits = [np.bitwise_or.reduce(by_class[classes]) for classes in of_query[start:stop]]
            return np.unpackbits(np.array(bits), axis=1, count=len(items))

        return sharing
    if isinstance(queries[0], str) != isinstance(items[0], str):
        raise InputError("query_labels and item_labels must both be strings, or both be numbers")
    known: dict[Any, int] = {}
    of_item = np.array([known.setdefault(label, len(known)) for label in items.tolist()], np.int32)
    of_query = np.array([known.get(label, -1) for label in queries.tolist()], np.int32)
    if of_query.max() < 0:
        warn(f"no item has a query's label: queries have {shown(queries)}, items {shown(items)}")
    return lambda start, stop: of_query[start:stop, None] == of_item


def _is_no_label(label: Any) -> bool:
    unusable = label is None or not isinstance(label, Hashable) or type(label).__name__ == "NAType"
    return unusable or label != label


def _labels(values: Any, name: str, length: int, axis: str) -> Array:
    labels = as_array(values, name)
    if labels.ndim not in (1, 2) or len(labels) != length or not labels.size:
        raise InputError(f"{name} has shape {labels.shape}, but scores has {length} {axis}")
    if labels.shape[1:] == (1,):
        labels = labels[:, 0]
    missing = (
        np.vectorize(_is_no_label, [bool])(labels) if labels.dtype == object else labels != labels
    )
    refuse_first(labels, missing, name, ", which is no label")
    if labels.ndim == 2:
        refuse_first(labels, (labels != 0) & (labels != 1), name, ", but must be 0 or 1")
    return labels
