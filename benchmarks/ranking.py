"""Times ranking against trec_eval, pytrec_eval and plain code: `python -m benchmarks.ranking`.

trec_eval is in conda-forge. It is looked for on PATH, or given with --trec-eval.
"""

import argparse
import gzip
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import HEADER, race, rows, table, whole_process

# Queries, documents retrieved for each, judgments for each, and the decimals of a score.
SHAPES = {
    "msmarco": (7000, 1000, 2, 6),
    "pooled": (250, 1000, 1200, 4),
    "short": (100_000, 10, 3, 6),
    "ties": (1000, 1000, 100, 0),
}
# Dicts of queries x documents. One call is too short to time, so a run repeats it.
SIZES = {
    f"{count}x{retrieved}": (count, retrieved, max(3, retrieved // 10), 6)
    for count in (1, 10, 50, 250)
    for retrieved in (10, 100, 1000)
}
FILE_CASES = (*SHAPES, "shuffled", "gzip")
CASES = (*FILE_CASES, *(f"{name}-dicts" for name in SHAPES), *SIZES, "frame", "lists", "matrix")


def queries(shape):
    """Yield each query with its judgments and its scores, best first."""
    count, retrieved, judged, decimals = (SHAPES | SIZES)[shape]
    rng = np.random.default_rng(0)
    prefix = "clueweb09-en0000-" if shape == "pooled" else ""
    for query in rng.choice(1_100_000, count, replace=False).tolist():
        numbers = rng.choice(8_841_823, retrieved + judged, replace=False).tolist()
        names = [f"{prefix}{number}" for number in numbers]
        scores = np.sort(rng.normal(20, 4, retrieved).round(decimals))[::-1].tolist()
        chosen = rng.choice(len(names), judged, replace=False).tolist()
        grades = rng.choice([0, 1, 1, 2], judged).tolist()
        judgments = {names[i]: grade for i, grade in zip(chosen, grades, strict=True)}
        yield str(query), judgments, dict(zip(names[:retrieved], scores, strict=True))


def write_files(case, folder):
    qrels, run = [], []
    for query, judgments, scores in queries(case if case in SHAPES else "msmarco"):
        qrels += [f"{query} 0 {name} {grade}\n" for name, grade in judgments.items()]
        ranked = enumerate(scores.items(), 1)
        run += [f"{query} Q0 {name} {rank} {score} bm25\n" for rank, (name, score) in ranked]
    if case == "shuffled":
        np.random.default_rng(0).shuffle(run)
    text = "".join(run).encode()
    (folder / "qrels").write_text("".join(qrels))
    (folder / "run").write_bytes(gzip.compress(text, 1) if case == "gzip" else text)
    return folder / "qrels", folder / "run"


def command(*words):
    call = whole_process(list(words))
    return lambda: float(call().split()[-1])


def calls_per_run(case):
    return 500_000 // (SIZES[case][0] * SIZES[case][1] + 100) if case in SIZES else 1


def mean_ap(measures):
    return sum([query["map"] for query in measures.values()]) / len(measures)


def from_dicts(tool, shape):
    qrels, run = {}, {}
    for query, judgments, scores in queries(shape):
        qrels[query], run[query] = judgments, scores
    calls = range(calls_per_run(shape))
    if tool == "fastmap":
        from fastmap.ranking import evaluate

        return lambda: [evaluate(qrels, run).map for _ in calls][-1]
    from pytrec_eval import RelevanceEvaluator

    # Building the evaluator counts, since fastmap too reads the qrels in each call.
    return lambda: [mean_ap(RelevanceEvaluator(qrels, {"map"}).evaluate(run)) for _ in calls][-1]


def from_frames(tool):
    import pandas as pd

    data = list(queries("ties"))
    qrels, run = (
        pd.DataFrame(
            [(query[0], *entry) for query in data for entry in query[part].items()],
            columns=["qid", "docno", name],
        )
        for part, name in ((1, "label"), (2, "score"))
    )
    if tool == "fastmap":
        from fastmap.ranking import evaluate

        return lambda: evaluate(qrels, run).map
    from pytrec_eval import RelevanceEvaluator

    def nested(frame):
        groups = {}
        for query, name, value in zip(*(frame[c].tolist() for c in frame), strict=True):
            groups.setdefault(query, {})[name] = value
        return groups

    return lambda: mean_ap(RelevanceEvaluator(nested(qrels), {"map"}).evaluate(nested(run)))


def from_lists(tool):
    rng = np.random.default_rng(0)
    predicted = rng.integers(0, 300, (500_000, 12)).tolist()
    relevant = [row[: row[0] % 8 + 1] for row in rng.integers(0, 300, (500_000, 8)).tolist()]
    if tool == "fastmap":
        from fastmap.ranking import map_at_k

        return lambda: map_at_k(relevant, predicted, 12).map

    def one(wanted, items):
        found = total = 0
        for place, item in enumerate(items):
            if item in wanted and item not in items[:place]:
                found += 1
                total += found / (place + 1)
        return total / min(12, len(wanted))

    return lambda: np.mean(list(map(one, relevant, predicted)))


def from_matrix(tool):
    rng = np.random.default_rng(0)
    of_query, of_item = rng.integers(0, 100, 1000), rng.integers(0, 100, 20_000)
    scores = rng.standard_normal((1000, 20_000), np.float32) + (of_query[:, None] == of_item)
    if tool == "fastmap":
        from fastmap.ranking import evaluate_matrix

        return lambda: evaluate_matrix(scores, query_labels=of_query, item_labels=of_item).map

    def one(row, label):
        ranks = np.flatnonzero(of_item[np.argsort(-row)] == label) + 1
        return np.mean(np.arange(1, len(ranks) + 1) / ranks)

    return lambda: np.mean(list(map(one, scores, of_query)))


def contenders(case, folder, trec_eval):
    if case in FILE_CASES:
        qrels, run = write_files(case, folder)
        ours = (command, sys.executable, "-m", "fastmap", "rank", "-m", "map", qrels, run)
        if not trec_eval:
            return {"fastmap": ours}
        theirs = (command, trec_eval, "-m", "map", qrels, run)
        if case == "gzip":  # trec_eval reads neither gzip nor a pipe.
            script = 'gzip -dc "$2" > "$2.txt" && "$0" -m map "$1" "$2.txt"'
            theirs = (command, "sh", "-c", script, trec_eval, qrels, run)
        return {"fastmap": ours, "trec_eval": theirs}
    if case.endswith("-dicts") or case in SIZES:
        shape = case.removesuffix("-dicts")
        return {tool: (from_dicts, tool, shape) for tool in ("fastmap", "pytrec_eval")}
    function, peer = {
        "frame": (from_frames, "pytrec_eval"),
        "lists": (from_lists, "a Python loop"),
        "matrix": (from_matrix, "NumPy argsort"),
    }[case]
    return {tool: (function, tool) for tool in ("fastmap", peer)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; default: all")
    parser.add_argument("--trec-eval", default=shutil.which("trec_eval"), metavar="PATH")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"unknown cases: {', '.join(sorted(unknown))}")
    if not options.trec_eval:
        print("trec_eval was not found, so files are timed without a peer", file=sys.stderr)
    body = []
    for case in options.cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            figures = race(contenders(case, Path(folder), options.trec_eval), options.repeats)
        for own in figures.values():
            own.times = [seconds / calls_per_run(case) for seconds in own.times]
        for row, own in zip(rows(figures), figures.values(), strict=True):
            body.append([case, *row, own.failure or f"{own.answer:.4f}"])
    print(table(("case", *HEADER, "MAP"), body, labels=2))


if __name__ == "__main__":
    main()
