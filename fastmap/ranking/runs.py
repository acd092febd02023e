"""Evaluates a run against judgments, by the rules of trec_eval 10.0."""

from collections.abc import Iterable
from itertools import repeat
from typing import Any

import numpy as np

from fastmap.arguments import check_output_size
from fastmap.errors import InputError, shown
from fastmap.formats.trec import Listing, as_text
from fastmap.grouping import even_groups
from fastmap.kernels.judging import Grouped, score_queries
from fastmap.kernels.sorting import sort_groups
from fastmap.ranking.inputs import load
from fastmap.ranking.result import RankingResult, check_choice, whole_number
from fastmap.tables import MOST_RECORDS, Array, offsets
from fastmap.tallies import share
from fastmap.threads import run_tasks, thread_count

CUTOFFS = (5, 10, 15, 20, 30, 100, 200, 500, 1000)
EVERY_RANK = 2**63 - 1
ROWS_PER_TASK = 1 << 17


def evaluate(
    qrels: Any,
    run: Any,
    *,
    cutoffs: int | Iterable[int] = CUTOFFS,
    relevance_level: int = 1,
    depth: int | None = None,
    judged_only: bool = False,
    missing_queries: str = "error",
    float32: bool = False,
    threads: int | None = None,
) -> RankingResult:
    """MAP of a run. Each input is a TREC file's path, {query: {document: value}}, or columns.

    Documents judged `relevance_level` or more are relevant. Only each query's first `depth`
    documents count, and `judged_only` then removes the unjudged ones. A judged query that the run
    lacks is an "error", scores "zero", or is left out with "skip". `float32` rounds the scores
    first, as trec_eval 9 and pytrec_eval do.
    """
    cutoffs = cutoffs if isinstance(cutoffs, Iterable) else [cutoffs]
    cutoffs = sorted({whole_number(cutoff, "a cutoff") for cutoff in cutoffs})
    level = whole_number(relevance_level, "relevance_level", lowest=0)
    depth = MOST_RECORDS if depth is None else min(whole_number(depth, "depth"), MOST_RECORDS)
    check_choice(missing_queries, "missing_queries", ("error", "zero", "skip"))
    threads = thread_count(threads)
    judged, ranked = load(qrels, "qrels", threads), load(run, "run", threads)
    names = _chosen_queries(judged, ranked, missing_queries)
    check_output_size(len(names) * (len(cutoffs) + 1), "the measures")

    (of_qrels, qrels_sizes), (of_run, run_sizes) = _grouped(judged, names), _grouped(ranked, names)
    sizes = qrels_sizes + run_sizes
    if sizes.max() > MOST_RECORDS:
        raise InputError(f"a query has more rows than the limit of {MOST_RECORDS:,}")
    sums, counts = np.empty((len(names), len(cutoffs) + 1)), np.empty((len(names), 3), np.int64)
    rules = level, depth, bool(judged_only), bool(float32)
    limits = np.array([*cutoffs, EVERY_RANK], np.int64)

    def score(task: tuple[int, int]) -> None:
        start, stop = task
        longest = sizes[start:stop].max()
        repeated = score_queries(
            of_qrels, of_run, start, stop, longest, *rules, limits, sums, counts
        )
        if repeated:
            in_run, query, first, second = repeated
            listing = ranked if in_run else judged
            raise listing.error(
                second,
                f"duplicate document {shown(listing.document(second))} for query "
                f"{shown(as_text(names[query]))}, first seen at {listing.locate(first)}",
            )

    run_tasks(score, even_groups(offsets(sizes), ROWS_PER_TASK), threads)

    values = share(sums, counts[:, 1:2]).T
    measures = dict(zip(("num_ret", "num_rel", "num_rel_ret"), counts.T, strict=True))
    measures["map"] = values[-1]
    measures.update((f"map_cut_{cutoff}", values[i]) for i, cutoff in enumerate(cutoffs))
    return RankingResult(list(map(as_text, names)), measures, ranked.tag)


def _chosen_queries(qrels: Listing, run: Listing, missing_queries: str) -> list[bytes]:
    """The queries to average over, in trec_eval's order."""
    judged = sorted(qrels.queries)
    if not judged:
        raise InputError(f"{qrels.source} has no judgments")
    answered = list(filter(run.queries.__contains__, judged))
    if not answered and run.queries:
        raise InputError(
            f"{qrels.source} and {run.source} have no query in common: one has ids like "
            f"{shown(as_text(judged[0]))}, and the other like {shown(as_text(min(run.queries)))}"
        )
    if missing_queries == "zero" or len(answered) == len(judged):
        return judged
    if missing_queries == "skip" and answered:
        return answered
    absent = [as_text(name) for name in judged if name not in run.queries]
    raise InputError(
        f"{run.source} lacks {len(absent)} of the {len(judged)} judged queries: {shown(absent)}. "
        'Score them 0 with -c (missing_queries="zero")'
        + ', or leave them out with --skip-missing (missing_queries="skip")'
        * bool(answered)
    )


def _grouped(listing: Listing, names: list[bytes]) -> tuple[Grouped, Array]:
    """The listing's rows for each of the queries `names`, and how many each has."""
    absent = len(listing.queries)  # A code that has no stretches.
    codes = np.fromiter(map(listing.queries.get, names, repeat(absent)), np.int64, len(names))
    stretches = np.arange(len(listing.codes), dtype=np.int32)
    sort_groups(listing.codes.astype(np.uint64), stretches, np.array([0, len(stretches)], np.int64))
    starts = offsets(np.bincount(listing.codes, minlength=absent + 1))
    sizes = np.bincount(listing.codes, np.diff(listing.bounds), absent + 1).astype(np.int64)
    spans = np.stack([starts[codes], starts[codes + 1]], axis=1)
    columns = listing.text, listing.ends, listing.values, listing.bounds
    return Grouped(*columns, stretches, spans), sizes[codes]
