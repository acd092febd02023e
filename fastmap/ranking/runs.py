"""Evaluates a run against judgments, by the rules of trec_eval 10.0."""

from collections.abc import Iterable
from itertools import compress
from typing import Any

import numpy as np

from fastmap.arguments import check_output_size
from fastmap.engine.grouping import even_groups
from fastmap.errors import InputError, shown, warn
from fastmap.kernels.judging import score_queries
from fastmap.kernels.listings import Listing
from fastmap.kernels.names import Numbering
from fastmap.kernels.stretches import Grouped
from fastmap.ranking.inputs import load
from fastmap.ranking.result import RankingResult, check_choice, whole_number
from fastmap.tables import MOST_RECORDS, Array, offsets
from fastmap.threads import run_tasks, thread_count

CUTOFFS = (5, 10, 15, 20, 30, 100, 200, 500, 1000)
COUNTS = ("num_ret", "num_rel", "num_rel_ret")
ROWS_PER_TASK = 1 << 17
ROWS_SAMPLED = 20_000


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
    cutoffs = CUTOFFS if cutoffs is CUTOFFS else _rising(cutoffs)
    level = whole_number(relevance_level, "relevance_level", 0)
    depth = MOST_RECORDS if depth is None else min(whole_number(depth, "depth"), MOST_RECORDS)
    check_choice(missing_queries, "missing_queries", ("error", "zero", "skip"))
    if threads is not None:  # The default is found when needed: a short run takes no longer.
        threads = thread_count(threads)
    judged, ranked = load(qrels, "qrels", threads), load(run, "run", threads)
    if not len(judged):
        raise InputError(f"{judged.source} has no judgments")
    numbering = Numbering(judged.queries)
    names = numbering.names
    check_output_size(len(names) * (len(cutoffs) + 1), "the measures")
    of_qrels, of_run = Grouped(judged, numbering, threads), Grouped(ranked, numbering, threads)
    if of_run.mentioned < len(names):
        _check_missing(judged, ranked, names, of_run.mentions(), missing_queries)

    table = np.empty((len(names), len(COUNTS) + 1 + len(cutoffs)))
    options = level, depth, judged_only, float32

    def score(span: tuple[int, int]) -> None:
        if repeated := score_queries(of_qrels, of_run, span, options, cutoffs, table):
            in_run, first, second = repeated
            raise _duplicate(ranked if in_run else judged, first, second)

    if len(judged) + len(ranked) <= ROWS_PER_TASK:
        score((0, len(names)))
    else:
        run_tasks(score, _spans(of_qrels.sizes() + of_run.sizes()), thread_count(threads))

    if missing_queries == "skip" and of_run.mentioned < len(names):
        answered = of_run.mentions()
        names, table = list(compress(names, answered)), table[answered]
    result = RankingResult(names, table, COUNTS, cutoffs, ranked.tag)
    if not result.map:
        _warn_of_respelled_ids(judged, ranked)
    return result


def _rising(cutoffs: int | Iterable[int]) -> tuple[int, ...]:
    cutoffs = cutoffs if isinstance(cutoffs, Iterable) else [cutoffs]
    return tuple(sorted({whole_number(cutoff, "a cutoff") for cutoff in cutoffs}))


def _spans(sizes: Array) -> list[tuple[int, int]]:
    if sizes.max() > MOST_RECORDS:
        raise InputError(f"a query has more rows than the limit of {MOST_RECORDS:,}")
    return even_groups(offsets(sizes), ROWS_PER_TASK)


def _duplicate(listing: Listing, first: int, second: int) -> InputError:
    query, document, _ = listing.row(second)
    return listing.error(
        second,
        f"duplicate document {shown(document)} for query {shown(query)}, "
        f"first seen at {listing.locate(first)}",
    )


def _check_missing(
    qrels: Listing, run: Listing, names: list[str], answered: Array, missing_queries: str
) -> None:
    if not answered.any() and run.queries.count:
        raise InputError(
            f"{qrels.source} and {run.source} have no query in common: one has ids like "
            f"{shown(names[0])}, and the other like {shown(run.queries.at(0))}"
        )
    if missing_queries == "zero" or (missing_queries == "skip" and answered.any()):
        return
    absent = list(compress(names, ~answered))
    skip = ', or leave them out with --skip-missing (missing_queries="skip")'
    raise InputError(
        f"{run.source} lacks {len(absent)} of the {len(names)} judged queries: {shown(absent)}. "
        f'Score them 0 with -c (missing_queries="zero"){skip if answered.any() else ""}'
    )


def _warn_of_respelled_ids(qrels: Listing, run: Listing) -> None:
    """Explain a score of 0 that quotes, letter case or a spreadsheet's numbers seem to cause."""

    def by_bare_form(listing: Listing) -> dict[str, str]:
        ids = map(listing.documents.at, range(min(len(listing), ROWS_SAMPLED)))
        return {name.strip("\"' ").removesuffix(".0").lstrip("0").lower(): name for name in ids}

    judged, retrieved = by_bare_form(qrels), by_bare_form(run)
    pairs = [(name, retrieved[bare]) for bare, name in judged.items() if bare in retrieved]
    if pairs and all(one != other for one, other in pairs):
        warn(
            "no relevant document was retrieved, and ids seem to be spelled differently: "
            f"{qrels.source} has {shown(pairs[0][0])} where {run.source} has {shown(pairs[0][1])}"
        )
