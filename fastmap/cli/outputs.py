"""The files of `--report` and `--csv`. The analyses load only if one is asked for."""

import os
import sys
from argparse import Namespace

from fastmap.cli.inputs import input_options
from fastmap.cli.progress import progress_line
from fastmap.errors import InputError
from fastmap.result import Result

_SUFFIXES = {"report": (".html", ".htm"), "csv": (".csv",)}


def _wanted(options: Namespace) -> dict[str, str]:
    return {kind: path for kind in _SUFFIXES if (path := getattr(options, kind)) is not None}


def check(options: Namespace) -> None:
    """Refuse, before the work starts, to write over anything but an earlier file of the kind."""
    if not (paths := _wanted(options)):
        return
    from fastmap.analysis.writing import check_not_an_input

    if getattr(options, "protocol", None) == "all":
        raise InputError("--report and --csv describe one protocol; name it with --protocol")
    if len(set(map(os.path.realpath, paths.values()))) < len(paths):
        raise InputError("--report and --csv name the same file")
    named = [getattr(options, name, None) for name in ("ground_truth", "detections")]
    inputs = [path for path in (*named, *input_options(options).values()) if isinstance(path, str)]
    for kind, path in paths.items():
        check_not_an_input(path, inputs)
        # An input can lead to further files, as data.yaml does to its labels.
        suffixes = _SUFFIXES[kind]
        if os.path.isfile(path) and os.path.getsize(path) and not path.lower().endswith(suffixes):
            raise InputError(f"{path} exists, and --{kind} replaces only {suffixes[0]} files")


def write(result: Result, options: Namespace) -> None:
    """Write the files, after the printed figures are safely out."""
    if not (paths := _wanted(options)):
        return
    sys.stdout.flush()
    from fastmap.analysis import write_csv, write_report

    with progress_line():
        if "csv" in paths:  # First, since it needs no optional package.
            write_csv(result, paths["csv"])
        if "report" in paths:
            write_report(result, paths["report"])
