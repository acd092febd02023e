"""`fastmap demo`."""

import sys
import time
from argparse import ArgumentParser, Namespace

from fastmap.api import evaluate
from fastmap.cli import outputs
from fastmap.cli.evaluate import add_output_arguments, show
from fastmap.errors import InputError
from fastmap.sample import sample


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, help="of the sample (default: 0)")
    add_output_arguments(parser)


def run(options: Namespace) -> None:
    if options.seed < 0:
        raise InputError(f"--seed is {options.seed}, but must not be negative")
    outputs.check(options)
    truth, results = sample(images=1000, seed=options.seed)
    start = time.perf_counter()
    result = evaluate(truth, results)
    print(
        f"Evaluated {len(results):,} generated detections against {len(truth['annotations']):,} "
        f"objects in {len(truth['images']):,} images: {time.perf_counter() - start:.3f} s\n",
        file=sys.stderr if options.json else sys.stdout,
    )
    show(result, options)
