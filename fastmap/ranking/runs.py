"""Evaluates a run against judgments, by the rules of trec_eval 10.0."""

from collections.abc import Iterable
from itertools import compress
from typing import Any

import numpy as np

from fastmap.arguments import check_output_size
from fastmap.engine.grouping import even_groups, group_rows
from fastmap.engine.tallies import share
from fastmap.errors import InputError, shown, warn
from fastmap.formats.trec import Listing
from fastmap.kernels.judging import Grouped, score_queries
from fastmap.kernels.names import Numbering
from fastmap.ranking.inputs import load
from fastmap.ranking.result import RankingResult, check_choice, whole_number
from fastmap.tables import MOST_RECORDS, Array, offsets
from fastmap.threads import run_rows, run_tasks, thread_count

CUTOFFS = (5, 10, 15, 20, 30, 100, 200, 500, 1000)
EVERY_RANK = 2**63 - 1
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
    cutoffs = cutoffs if isinstance(cutoffs, Iterable) else [cutoffs]
    cutoffs = sorted({whole_number(cutoff, "a cutoff") for cutoff in cutoffs})
    level = whole_number(relevance_level, "relevance_level", lowest=0)
    depth = MOST_RECORDS if depth is None else min(whole_number(depth, "depth"), MOST_RECORDS)
    check_choice(missing_queries, "missing_queries", ("error", "zero", "skip"))
    threads = thread_count(threads)
    judged, ranked = load(qrels, "qrels", threads), load(run, "run", threads)
    if not len(judged.values):
        raise InputError(f"{judged.source} has no judgments")
    numbering = Numbering(*judged.queries)
    names = numbering.names
    check_output_size(len(names) * (len(cutoffs) + 1), "the measures")
    of_qrels, _ = _grouped(judged, numbering, threads)
    of_run, answered = _grouped(ranked, numbering, threads)
    if not answered.all():
        _check_missing(judged, ranked, names, answered, missing_queries)

    sizes = of_qrels.sizes() + of_run.sizes()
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
                f"duplicate document {shown(listing.documents.at(second))} for query "
                f"{shown(names[query])}, first seen at {listing.locate(first)}",
            )

    run_tasks(score, even_groups(offsets(sizes), ROWS_PER_TASK), threads)

    if not counts[:, 2].any():
        _warn_of_respelled_ids(judged, ranked)
    if missing_queries == "skip":
        names, sums, counts = list(compress(names, answered)), sums[answered], counts[answered]
    values = share(sums, counts[:, 1:2]).T
    measures = dict(zip(("num_ret", "num_rel", "num_rel_ret"), counts.T, strict=True))
    measures["map"] = values[-1]
    measures.update((f"map_cut_{cutoff}", values[i]) for i, cutoff in enumerate(cutoffs))
    return RankingResult(names, measures, ranked.tag)


def _grouped(listing: Listing, numbering: Numbering, threads: int) -> tuple[Grouped, Array]:
    """The listing's rows for each judged query, and whether it mentions that query."""
    text, ends = listing.queries
    numbers = np.empty(len(ends) - 1, np.int32)
    run_rows(
        lambda rows: numbering.look_up(text, ends[rows.start :], numbers[rows]),
        len(numbers),
        threads,
    )
    groups = group_rows(numbers, len(numbering.names), threads)
    columns = *listing.documents, listing.values, listing.bounds
    return Grouped(*columns, groups.rows, groups.starts), np.diff(groups.starts) > 0


def _check_missing(
    qrels: Listing, run: Listing, names: list[str], answered: Array, missing_queries: str
) -> None:
    if not answered.any() and len(run.bounds) > 1:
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
        ids = map(listing.documents.at, range(min(len(listing.values), ROWS_SAMPLED)))
        return {name.strip("\"' ").removesuffix(".0").lstrip("0").lower(): name for name in ids}

    judged, retrieved = by_bare_form(qrels), by_bare_form(run)
    pairs = [(name, retrieved[bare]) for bare, name in judged.items() if bare in retrieved]
    if pairs and all(one != other for one, other in pairs):
        warn(
            "no relevant document was retrieved, and ids seem to be spelled differently: "
            f"{qrels.source} has {shown(pairs[0][0])} where {run.source} has {shown(pairs[0][1])}"
        )
