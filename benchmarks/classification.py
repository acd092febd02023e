"""Times average precision against scikit-learn: `python -m benchmarks.classification`."""

import argparse
from importlib import import_module

import numpy as np

from benchmarks.harness import HEADER, race, rows, table

MODULES = {"fastmap": "fastmap.classification", "scikit-learn": "sklearn.metrics"}

# The shape, the scores' type, the share of positives, and options.
CASES = {
    "multi-label": ((40_000, 80), "float32", 0.04, {}),
    "binary": ((10_000_000,), "float64", 0.5, {}),
    "small": ((100,), "float64", 0.5, {}),  # Timed over 1,000 calls.
    "rare": ((5_000_000,), "float32", 0.001, {}),
    "ties": ((5_000_000,), "float32", 0.5, {}),
    "weighted": ((5_000_000,), "float64", 0.3, {}),
    "micro": ((40_000, 80), "float32", 0.04, {"average": "micro"}),
    "samples": ((2000, 80), "float32", 0.2, {"average": "samples"}),
    "multi-class": ((10_000, 500), "float32", None, {}),
    "curve": ((5_000_000,), "float64", 0.5, {}),
}


def contender(tool, case):
    shape, dtype, positives, options = CASES[case]
    rng = np.random.default_rng(0)
    if positives is None:
        truth = rng.permutation(shape[0]) % shape[1]
        positive = truth[:, None] == np.arange(shape[1])
    else:
        truth = positive = (rng.random(shape) < positives).astype(np.int64)
    scores = (1 / (1 + np.exp(1 - rng.standard_normal(shape) - 2 * positive))).astype(dtype)
    if case == "ties":
        scores = scores.round(2)
    if case == "weighted":
        options = {"sample_weight": rng.random(shape)}
    module = import_module(MODULES[tool])
    if case == "curve":
        curve = module.precision_recall_curve
        if tool == "fastmap":
            return lambda: curve(truth, scores).precision.mean()
        return lambda: curve(truth, scores)[0][:-1].mean()
    score, calls = module.average_precision_score, 1000 if case == "small" else 1
    return lambda: [score(truth, scores, **options) for _ in range(calls)][-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; default: all")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"unknown cases: {', '.join(sorted(unknown))}")
    body = []
    for case in options.cases or CASES:
        figures = race({tool: (contender, tool, case) for tool in MODULES}, options.repeats)
        for row, own in zip(rows(figures), figures.values(), strict=True):
            body.append([case, *row, own.failure or f"{own.answer:.12f}"])
    print(table(("case", *HEADER, "answer"), body, labels=2))


if __name__ == "__main__":
    main()
