"""`fastmap rank`: trec_eval's options and output, for its MAP measures."""

import argparse
import json
import re
from collections.abc import Iterable, Iterator

from fastmap.errors import InputError, printable, shown
from fastmap.ranking import RankingResult, evaluate
from fastmap.ranking.result import trec_line
from fastmap.ranking.runs import CUTOFFS

DEFAULT_MEASURES = ("runid", "num_q", "num_ret", "num_rel", "num_rel_ret", "map", "gm_map")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("qrels_path", metavar="QRELS", help="lines of: query iteration document judgment")
    add("run_path", metavar="RUN", help="lines of: query Q0 document rank score tag; - reads stdin")
    add(
        "-m",
        "--measure",
        action="append",
        help=f"{', '.join(DEFAULT_MEASURES)} (these by default), map_cut or map_cut.K[,K...]; "
        "may be repeated",
    )
    add("-q", "--query_eval_wanted", action="store_true", help="also print each query's values")
    add("-n", "--nosummary", action="store_true", help="do not print the summary")
    missing = parser.add_mutually_exclusive_group().add_argument
    missing(
        "-c",
        "--complete_rel_info_wanted",
        action="count",
        help="score 0 for judged queries that the run lacks",
    )
    missing("--skip-missing", action="store_true", help="leave them out, as trec_eval 9 does")
    add("-l", "--level_for_rel", type=int, default=1, metavar="N", help="lowest relevant judgment")
    add("-M", "--Max_retrieved_per_topic", type=int, metavar="N", help="use the first N documents")
    add("-J", "--Judged_docs_only", action="store_true", help="remove unjudged documents")
    add("--float32", action="store_true", help="round scores to float32, as trec_eval 9 does")
    add("--threads", type=int, metavar="N", help="default: every CPU that the process may use")
    add("--json", action="store_true", help="print every measure as JSON; per query too with -q")


def run(options: argparse.Namespace) -> None:
    names, cutoffs = _measures(options.measure or DEFAULT_MEASURES)
    missing_queries = "skip" if options.skip_missing else "error"
    result = evaluate(
        *("/dev/stdin" if path == "-" else path for path in (options.qrels_path, options.run_path)),
        cutoffs=CUTOFFS if options.json and not cutoffs else cutoffs,
        relevance_level=options.level_for_rel,
        depth=options.Max_retrieved_per_topic,
        judged_only=options.Judged_docs_only,
        missing_queries="zero" if options.complete_rel_info_wanted else missing_queries,
        float32=options.float32,
        threads=options.threads,
    )
    if options.json:
        print(json.dumps(result.to_dict(per_query=options.query_eval_wanted)))
        return
    lines = list(_query_lines(result, names)) if options.query_eval_wanted else []
    if not options.nosummary:
        summary: dict[str, float | str] = {"runid": result.run_id or "", **result.summary}
        lines += [trec_line(name, "all", value) for name, value in summary.items() if name in names]
    if lines:
        print("\n".join(lines))


def _measures(asked: Iterable[str]) -> tuple[set[str], set[int]]:
    """The names of the lines to print, and the cutoffs among them."""
    names: set[str] = set()
    cutoffs: set[int] = set()
    for measure in asked:
        if measure in DEFAULT_MEASURES:
            names.add(measure)
        elif match := re.fullmatch(r"map_cut(?:[._](\d{1,18}(?:,\d{1,18})*))?", measure):
            cutoffs.update(map(int, match[1].split(",")) if match[1] else CUTOFFS)
        else:
            raise InputError(
                f"unknown measure {shown(measure)}: fastmap computes "
                f"{', '.join(DEFAULT_MEASURES)} and map_cut.K"
            )
    return names | {f"map_cut_{cutoff}" for cutoff in cutoffs}, cutoffs


def _query_lines(result: RankingResult, names: set[str]) -> Iterator[str]:
    columns = [(name, values.tolist()) for name, values in result.measures.items() if name in names]
    for row, query in enumerate(map(printable, result.queries)):
        for name, values in columns:
            yield trec_line(name, query, values[row])
