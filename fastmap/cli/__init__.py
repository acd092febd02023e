"""The `fastmap` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from importlib import import_module

from fastmap import __version__
from fastmap.cli.progress import CLEAR_LINE
from fastmap.errors import InputError, printable

# Only the chosen module is imported, since start-up is most of a small job's time.
COMMANDS = {
    "eval": ("evaluate", "evaluate detections against ground truth"),
    "compare": ("compare", "test whether one detector beats another"),
    "rank": ("rank", "evaluate a TREC run, as trec_eval does"),
    "run": ("run", "run a program with fastmap in place of pycocotools"),
    "demo": ("demo", "evaluate a generated sample"),
}


def _parser(arguments: Sequence[str]) -> argparse.ArgumentParser:
    # Without a width, argparse imports shutil and its compressors to ask the terminal for one.
    layout = partial(argparse.HelpFormatter, width=79)
    about = "Fast, exact mean average precision."
    parser = argparse.ArgumentParser("fastmap", description=about, formatter_class=layout)
    parser.add_argument("--version", action="version", version=f"fastmap {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module_name, summary) in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=summary, description=summary, formatter_class=layout
        )
        if arguments and arguments[0] == name:
            module = import_module(f"fastmap.cli.{module_name}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    return parser


def _tell(kind: str, message: object) -> None:
    start = CLEAR_LINE if sys.stderr.isatty() else ""
    print(f"{start}fastmap: {kind}: {printable(str(message))}", file=sys.stderr)


def _start_quickly() -> None:
    """Spare our own process what it has no use for, since start-up is most of a small job."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Else importing NumPy starts busy threads.
    gc.set_threshold(200_000)  # Else imports set off dozens of collections.
    atexit.register(gc.freeze)  # Else shutting down walks every object again.


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return the exit status."""
    if arguments is None:
        arguments = sys.argv[1:]
        if arguments[:1] != ["run"]:
            _start_quickly()
    options = _parser(arguments).parse_args(arguments)
    if arguments[0] == "run":  # The user's program keeps its own errors and warnings.
        return options.run(options) or 0
    if hasattr(sys.stdout, "reconfigure"):  # A pipe on Windows cannot encode every name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _tell("warning", message)
            status = options.run(options) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError, ImportError, MemoryError) as error:
        _tell("error", str(error) or "out of memory")
        return 2
    except KeyboardInterrupt:
        return 130
