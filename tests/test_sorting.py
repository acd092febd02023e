import numpy as np
import pytest

from fastmap.engine.grouping import group_rows
from fastmap.kernels.sorting import descending_order

SCORES = {
    "float64": lambda rng, n: rng.random(n),
    "float32": lambda rng, n: rng.random(n, np.float32).astype(float),
    "rounded": lambda rng, n: rng.random(n).round(2),
    "logits": lambda rng, n: rng.normal(size=n) * 10.0 ** rng.integers(-300, 300, n),
    "neighbours": lambda rng, n: rng.choice([1.0, 1e9], n) + rng.integers(0, 999, n) * 2.0**-52,
    "signed zeros": lambda rng, n: rng.choice([0.0, -0.0, 5e-324, -5e-324], n),
    "equal": lambda rng, n: np.ones(n),
}


@pytest.mark.parametrize("kind", SCORES)
@pytest.mark.parametrize("count", [0, 1, 24, 25, 256, 257, 5000, 120_000])
def test_the_order_is_that_of_a_stable_sort(kind, count):
    scores = SCORES[kind](np.random.default_rng(count), count)
    assert np.array_equal(descending_order(scores), np.argsort(-scores, kind="stable"))


@pytest.mark.parametrize("run_length", [1, 4, 50])
def test_grouping_is_a_stable_sort_that_skips_negative_groups(run_length):
    groups = np.random.default_rng(0).integers(-1, 9, 40, np.int32).repeat(run_length)
    grouped = group_rows(groups, 9)
    assert np.array_equal(grouped.rows, np.argsort(groups, kind="stable")[np.sum(groups < 0) :])
    assert np.array_equal(np.diff(grouped.starts), np.bincount(groups + 1, minlength=10)[1:])
