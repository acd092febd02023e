"""Counting the detections between hits gives the places that sorting all of them gives."""

import numpy as np
import pytest

from fastmap import evaluate, threads
from fastmap.engine.lanes import UNCOUNTED, Lanes
from fastmap.engine.match_table import Hits, MatchTable
from fastmap.engine.ordering import rank_detections, rank_hits
from fastmap.engine.standings import Gaps
from fastmap.protocols import COCO

SIZE, CLASSES = 1500, 5
SCORES = {
    "plain": lambda rng: rng.random(SIZE),
    "rounded": lambda rng: rng.random(SIZE).round(1),
    "equal": lambda rng: np.ones(SIZE),
    "logits": lambda rng: rng.normal(0, 5, SIZE),
    "signed zeros": lambda rng: rng.choice([-0.0, 0.0, 5e-324, -5e-324], SIZE),
    "many decades": lambda rng: 10.0 ** rng.uniform(-300, 300, SIZE),
    "too wide to subtract": lambda rng: rng.uniform(-1, 1, SIZE) * 1.7e308,
    "neighbours": lambda rng: 1 - rng.integers(0, 4, SIZE) * 2.0**-53,
}


def random_table(rng, scores):
    """Class 0 has no hit, class 4 no detection, and some detections have several hits."""
    categories = rng.integers(-1, CLASSES - 1, SIZE, np.int32)
    count = rng.choice([1, 30, 2000])
    positions = np.sort(rng.choice(np.flatnonzero(categories > 0), count)).astype(np.int32)
    lanes = rng.integers(0, 2**40, (2, count, 1), np.uint64)
    return MatchTable(
        CLASSES,
        np.array([0, SIZE]),
        rng.permutation(2 * SIZE)[:SIZE].astype(np.int32),
        categories,
        scores,
        rng.choice([1, 2, 3, 5, 6, UNCOUNTED], SIZE).astype(np.uint8),
        rng.integers(0, 4, SIZE, np.int32),
        None,
        Hits(positions, positions, np.ones(count), *lanes),
    )


@pytest.mark.parametrize("ties", ["image", "input"])
@pytest.mark.parametrize("kind", SCORES)
def test_places_equal_those_of_a_full_sort(kind, ties, monkeypatch):
    monkeypatch.setattr(threads, "_FEWEST_ROWS_PER_THREAD", 7)
    rng, lanes = np.random.default_rng(len(kind)), Lanes(COCO)
    for cap in (None, 0, 1, 3) * 2:
        table = random_table(rng, SCORES[kind](rng))
        turns = table.rows if ties == "input" else np.arange(SIZE)
        order = np.lexsort([turns, -table.scores, table.categories])
        order = order[table.categories[order] >= 0]
        assert np.array_equal(rank_detections(table, ties, 3).rows, order)

        ranking, places = rank_hits(table, ties, 3), np.zeros(SIZE, int)
        places[order] = np.arange(len(order))
        hit_order = np.argsort(places[table.hits.detections], kind="stable")
        assert np.array_equal(ranking.positions, table.hits.detections[hit_order])
        assert np.array_equal(ranking.true, table.hits.true[hit_order])

        gaps, kept = Gaps(ranking, lanes, cap, 3), table.ranks < (4 if cap is None else cap)
        by_class = [kept & (table.categories == category) for category in range(CLASSES)]
        assert gaps.top_scores.tolist() == [
            table.scores[own].max(initial=-np.inf) for own in by_class
        ]
        for counted in lanes.counted:
            standings, counts = gaps.standings(counted), counted[table.bands]
            before = np.append(0, np.cumsum((counts & kept)[order]))
            assert np.array_equal(standings.places, before[places[ranking.positions]])
            assert np.array_equal(standings.counted, counts[ranking.positions])
            assert np.diff(standings.starts).tolist() == [(own & counts).sum() for own in by_class]


@pytest.mark.parametrize("zeros", [(-0.0, 0.0), (0.0, -0.0)])
def test_hits_that_score_zeros_of_both_signs_rank_below_a_higher_score(zeros):
    """Rounded logits give both zeros."""
    boxes = np.array([[0, 0, 9, 9], [20, 0, 9, 9], [40, 0, 9, 9], [60, 0, 9, 9]])
    ids = {"image_id": [1] * 4, "category_id": [1] * 4}
    truth = {key: column[:2] for key, column in (ids | {"bbox": boxes}).items()}
    results = ids | {"bbox": boxes, "score": [*zeros, 1, 2]}
    assert evaluate(truth, results).map == 0.5
