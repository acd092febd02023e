import random

import numpy as np
import pytest

from fastmap import InputError
from fastmap.engine import tallies
from fastmap.ranking import evaluate_matrix, map_at_k
from tests.support import require


def plain(relevant, order, k, divisor):
    ranks = [
        r for r, item in enumerate(order[:k], 1) if item in relevant and item not in order[: r - 1]
    ]
    count = {"relevant": len(relevant), "min": min(k, len(relevant)), "hits": len(ranks)}[divisor]
    return sum(found / rank for found, rank in enumerate(ranks, 1)) / max(1, count)


@pytest.mark.parametrize("divisor", ["min", "relevant", "hits"])
@pytest.mark.parametrize("k", [1, 5, 100])
def test_lists_with_repeats_follow_the_definition(k, divisor):
    rng = random.Random(k)
    relevant = [rng.choices(range(15), k=rng.randrange(9)) for _ in range(1500)]
    predicted = [rng.choices(range(15), k=12) for _ in relevant]
    expected = [plain(*pair, k, divisor) for pair in zip(relevant, predicted, strict=True)]
    for form in (predicted, np.array(predicted), list(np.array(predicted))):
        result = map_at_k(relevant, form, k, divisor=divisor)
        assert list(result.per_query.values()) == pytest.approx(expected, abs=1e-12)


def test_users_without_relevant_items_follow_the_option():
    relevant = {"ann": {"a", "b", "c"}, "bo": []}
    predicted = {"bo": ["a"], "ann": ("x", "a", "b"), "other": []}
    assert map_at_k(relevant, predicted, 2).per_query == {"ann": 0.25, "bo": 0}
    assert map_at_k(relevant, predicted, 2, empty_queries="one").map == 0.625
    assert map_at_k(relevant, predicted, 2, empty_queries="skip").per_query == {"ann": 0.25}


def test_series_are_taken_by_position():
    series = require("pandas").Series
    assert (
        map_at_k(series([[1], [2]], index=[5, 0]), series([[1], [1, 2]], index=[5, 0])).map == 0.75
    )


@pytest.mark.parametrize(
    ("relevant", "predicted", "message"),
    [
        ([[1]], [[1], [2]], "relevant has 1 lists, but predicted has 2"),
        ([[1]], [{1, 2}], r"predicted\[0\] is a set.*swapped"),
        ([["a"]], ["a b"], r"predicted\[0\] is 'a b', but must be a list"),
        ([1, 2], [[1], [2]], r"relevant\[0\] is 1, but must be a list"),
        ([[1]], [["1"]], "strings in both or in neither"),
        ([[1]], [[[1]]], "items must be ids"),
        ({"a": [1], "b": [1]}, {"a": [1]}, r"lacks the users \['b'\]"),
        ({"a": [1]}, [[1]], "both be dicts"),
        ([], [], "empty"),
    ],
)
def test_bad_lists_name_the_cause(relevant, predicted, message):
    with pytest.raises(InputError, match=message):
        map_at_k(relevant, predicted)


@pytest.mark.parametrize("seed", range(36))
def test_a_tied_matrix_agrees_with_a_stable_sort(seed, monkeypatch):
    monkeypatch.setattr(tallies, "BLOCK_CELLS", 300)
    monkeypatch.setattr(tallies, "BAND_LENGTH", [20, 1000][seed % 2])
    rng = np.random.default_rng(seed)
    scores = rng.choice([-np.inf, np.inf, *rng.normal(size=seed + 1)], (9, 90))
    scores = scores.astype([np.float32, np.float64][seed // 2 % 2])
    relevance = rng.random(scores.shape) < rng.choice([0, 0.03, 0.3, 0.9, 1], (9, 1))
    ignore = rng.random(scores.shape) < rng.choice([0, 0.2, 1], (9, 1))
    k, divisor = [None, 1, 10, 40][seed % 4], ["min", "relevant", "hits"][seed % 3]
    result = evaluate_matrix(
        scores, relevance, ignore=ignore, exclude_self=True, k=k, divisor=divisor
    )
    for query, row in enumerate(scores):
        order = [i for i in np.argsort(-row, kind="stable") if i != query and not ignore[query, i]]
        expected = plain({i for i in order if relevance[query, i]}, order, k or 90, divisor)
        assert result.per_query[query] == pytest.approx(expected, abs=1e-12)


def test_labels_stand_for_the_relevance_matrix():
    rng = np.random.default_rng(0)
    scores = rng.integers(0, 9, (20, 51))
    queries, items = rng.choice(list("abcdz"), 20), rng.choice(list("abcde"), 51)
    by_labels = evaluate_matrix(scores, query_labels=queries, item_labels=list(items))
    assert by_labels.per_query == evaluate_matrix(scores, queries[:, None] == items).per_query
    queries, items = (rng.binomial(1, 0.2, (count, 6)) for count in scores.shape)
    by_labels = evaluate_matrix(scores, query_labels=queries, item_labels=items)
    assert by_labels.per_query == evaluate_matrix(scores, queries @ items.T).per_query


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        ([[1, np.nan]], {"relevance": [[1, 0]]}, r"scores\[0, 1\] is nan"),
        ([[1, 2]], {"relevance": [[1], [0]]}, r"relevance has shape \(2, 1\), but needs \(1, 2\)"),
        ([[1, 0]], {"relevance": [[0.3, 0.2]]}, r"relevance\[0, 0\] is 0.3.*swapped"),
        ([1, 2], {"relevance": [1, 0]}, r"must be \(queries, items\)"),
        ([[1, 2]], {}, "give either relevance"),
        ([[1, 2]], {"query_labels": [1, 2], "item_labels": [1]}, "query_labels has shape"),
        ([[1, 2]], {"query_labels": ["1"], "item_labels": [1, 2]}, "both be strings"),
        ([[1, 2]], {"query_labels": [1], "item_labels": [1, np.nan]}, r"item_labels\[1\] is nan"),
        ([[1, 2]], {"relevance": [[0, 0]], "empty_queries": "skip"}, "no query has a relevant"),
    ],
)
def test_a_bad_matrix_names_the_cause(scores, options, message):
    with pytest.raises(InputError, match=message):
        evaluate_matrix(scores, **options)
