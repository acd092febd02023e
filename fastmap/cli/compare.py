"""`fastmap compare`."""

import json
from argparse import ArgumentParser, Namespace

from fastmap.analysis.comparison import compare
from fastmap.analysis.intervals import Settings
from fastmap.api import evaluate
from fastmap.cli.options import add_evaluation_arguments, evaluation_options
from fastmap.cli.progress import progress_line


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ground_truth", metavar="GT", help="the ground truth: a file or folder")
    parser.add_argument("a", metavar="DT_A", help="the baseline's detections")
    parser.add_argument("b", metavar="DT_B", help="the detections to compare with them")
    add = parser.add_argument_group("bootstrap").add_argument
    add("--resamples", type=int, default=1000, metavar="N", help="of the images (default: 1000)")
    add("--seed", type=int, default=0, help="of the resamples (default: 0)")
    add("--confidence", type=float, default=0.95, metavar="SHARE", help="default: 0.95")
    add = parser.add_argument_group("output").add_argument
    add("--per-class", action="store_true", help="show every class that moved, not only ten")
    add("--json", action="store_true", help="print JSON in place of tables")
    add_evaluation_arguments(parser)


def run(options: Namespace) -> None:
    settings = Settings(options.resamples, options.seed, options.confidence)
    with progress_line():
        a, b = (
            evaluate(options.ground_truth, detections, **evaluation_options(options))
            for detections in (options.a, options.b)
        )
        comparison = compare(a, b, **vars(settings))
    if options.json:
        print(json.dumps(comparison.to_dict(), indent=2))
    else:
        print(comparison.table(len(comparison.per_class)) if options.per_class else comparison)
