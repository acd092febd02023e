"""MAP@k for ranked lists of items, as recommenders use it."""

from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np

from fastmap.errors import InputError, shown
from fastmap.kernels.hits import sum_list_precisions
from fastmap.ranking.result import (
    DIVISORS,
    EMPTY_QUERIES,
    RankingResult,
    check_choice,
    from_sums,
    whole_number,
)
from fastmap.threads import even_ranges

LISTS_AT_ONCE = 1024  # Arrays become Python lists a piece at a time, which stays in the cache.


def map_at_k(
    relevant: Any, predicted: Any, k: int = 10, *, divisor: str = "min", empty_queries: str = "zero"
) -> RankingResult:
    """Score each user's first `k` predictions against that user's relevant items.

    Both inputs are lists of lists, two-dimensional arrays, or dicts by user. The sum of precisions
    at the hits is divided by min(k, relevant items), by all "relevant" items, or by the "hits".
    A user without relevant items scores "zero" or "one", or is left out with "skip".
    """
    k = whole_number(k, "k")
    check_choice(divisor, "divisor", DIVISORS)
    check_choice(empty_queries, "empty_queries", EMPTY_QUERIES)
    users, relevant, predicted = _paired(relevant, predicted)
    if getattr(predicted, "ndim", 1) == 2:
        predicted = predicted[:, :k]
    sums = np.empty((len(users), 3))
    for start, stop in even_ranges(len(users), LISTS_AT_ONCE):
        truth = _lists(relevant[start:stop], users[start:stop], "relevant")
        guesses = _lists(predicted[start:stop], users[start:stop], "predicted")
        _check_same_kind(truth, guesses)
        try:
            sum_list_precisions(truth, guesses, k, sums[start:stop])
        except TypeError as error:
            raise InputError(f"items must be ids, such as integers or strings: {error}") from None
    return from_sums(users, sums, k, divisor, empty_queries)


def _paired(relevant: Any, predicted: Any) -> tuple[Sequence[Any], Any, Any]:
    """The users, and the two inputs in their order."""
    users: Sequence[Any]
    if isinstance(relevant, Mapping) != isinstance(predicted, Mapping):
        raise InputError("relevant and predicted must both be dicts by user, or both be lists")
    if isinstance(relevant, Mapping):  # As with a run, a user without predictions is a slip.
        users = list(relevant)
        if absent := [user for user in users if user not in predicted]:
            raise InputError(
                f"predicted lacks the users {shown(absent)}; give each a list, if empty"
            )
        relevant, predicted = list(relevant.values()), [predicted[user] for user in users]
    else:
        _check_same_index(relevant, predicted)
        relevant, predicted = _rows(relevant, "relevant"), _rows(predicted, "predicted")
        users = range(len(relevant))
    if len(relevant) != len(predicted):
        raise InputError(f"relevant has {len(relevant)} lists, but predicted has {len(predicted)}")
    if not users:
        raise InputError("relevant and predicted are empty")
    return users, relevant, predicted


def _check_same_index(*tables: Any) -> None:
    """Two pandas objects that label their rows differently could be paired in two ways."""
    labels = [table.index for table in tables if hasattr(getattr(table, "index", None), "equals")]
    labels = [index for index in labels if type(index).__name__ != "RangeIndex"]
    if len(labels) == 2 and not labels[0].equals(labels[1]):
        raise InputError(
            "relevant and predicted have different indexes; pair them by user with .to_dict(), "
            "or by position with .to_numpy()"
        )


def _rows(rows: Any, name: str) -> Any:
    if hasattr(rows, "to_numpy"):
        return rows.to_numpy()
    try:
        return rows if getattr(rows, "ndim", 0) else list(rows)
    except TypeError:
        raise InputError(f"{name} must hold a list for each user, not {shown(rows)}") from None


def _lists(rows: Any, users: Sequence[Any], name: str) -> list[Any]:
    if name == "relevant" and getattr(rows, "ndim", 1) == 2 and str(rows.dtype)[:3] != "int":
        # A table pads its short rows, and the padding must not count among the relevant items.
        return [[item for item in row if not _is_padding(item)] for row in rows.tolist()]
    rows = rows.tolist() if hasattr(rows, "tolist") else rows
    if set(map(type, rows)) <= {list, tuple}:
        return rows
    rows = [row.tolist() if hasattr(row, "tolist") else row for row in rows]
    for user, row in zip(users, rows, strict=True):
        if isinstance(row, Set) and name == "predicted":
            raise InputError(
                f"predicted[{shown(user)}] is a set, which has no order. Are the arguments swapped?"
            )
        if isinstance(row, str | bytes) or not isinstance(row, Sequence | Set):
            raise InputError(f"{name}[{shown(user)}] is {shown(row)}, but must be a list of items")
    return rows


def _is_padding(item: Any) -> bool:
    return item is None or type(item).__name__ == "NAType" or item != item


def _kind(item: Any) -> type | None:
    """Items of two kinds are never equal."""
    if isinstance(item, float) and item % 1 > 0:
        return float
    return next((kind for kind in (str, bytes, tuple) if isinstance(item, kind)), None)


def _check_same_kind(truth: list[Any], guesses: list[Any]) -> None:
    """Refuse items that could never be equal, since the score would be a silent 0."""
    firsts = [next((item for row in rows for item in row), None) for rows in (truth, guesses)]
    if any(hasattr(item, "detach") for item in firsts):
        raise InputError("items are tensors, which are never equal as ids; use .tolist()")
    if any(item is None for item in firsts):
        return
    kinds = ({_kind(item) for row in rows for item in row} for rows in (truth, guesses))
    if _kind(firsts[0]) != _kind(firsts[1]) and _never_meet(*kinds):
        raise InputError(
            f"relevant has items like {shown(firsts[0])}, but predicted has {shown(firsts[1])}; "
            "give ids without scores, as strings in both or in neither"
        )


def _never_meet(truth: set[type | None], guesses: set[type | None]) -> bool:
    return truth.isdisjoint(guesses) or float in guesses - truth
