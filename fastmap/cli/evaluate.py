"""`fastmap eval`."""

import json
from argparse import ArgumentParser, Namespace

from fastmap.api import evaluate
from fastmap.cli import outputs, side_by_side
from fastmap.cli.options import add_evaluation_arguments, evaluation_options
from fastmap.cli.progress import progress_line
from fastmap.result import Result


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ground_truth", metavar="GT", help="the ground truth: a file or folder")
    parser.add_argument("detections", metavar="DT", help="the detections: a file or folder")
    add_output_arguments(parser)
    add_evaluation_arguments(parser, allow_all=True)


def add_output_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--per-class", action="store_true", help="also show each class's figures")
    add("--json", action="store_true", help="print JSON in place of tables")
    add("--report", metavar="FILE.html", help="write a page that explains the result")
    add("--csv", metavar="FILE", help="write the figures of all classes")


def show(result: Result, options: Namespace) -> None:
    if options.json:
        print(json.dumps(result.to_dict(), indent=2))
    else:
        print(result.table(per_class=options.per_class))
    outputs.write(result, options)


def run(options: Namespace) -> None:
    outputs.check(options)
    if options.protocol == "all":
        side_by_side.run(options)
        return
    with progress_line():
        result = evaluate(options.ground_truth, options.detections, **evaluation_options(options))
    show(result, options)
