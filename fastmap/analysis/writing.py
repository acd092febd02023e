"""Writes a result's files, but never over its inputs."""

import os
from collections.abc import Iterable
from pathlib import Path

from fastmap.errors import InputError
from fastmap.result import Result

FilePath = str | os.PathLike[str]


def check_not_an_input(path: FilePath, inputs: Iterable[FilePath]) -> None:
    """Refuse to overwrite an input, under any of its names, or a file in an input folder.

    An earlier report there may be replaced, since no reader takes HTML.
    """
    if not os.path.isfile(path):
        return
    target = Path(path).resolve()
    folders = () if target.suffix.lower() in (".html", ".htm") else target.parents
    for source in inputs:
        if os.path.exists(source) and any(map(Path(source).samefile, (target, *folders))):
            what = "lies in an input folder" if os.path.isdir(source) else "is an input"
            raise InputError(f"{os.fspath(path)} {what}; choose another file to write")


def input_paths(result: Result) -> list[str]:
    """The files or folders of the detections and the ground truth, where they came from any."""
    if (evaluation := result.evaluation) is None:
        return []
    sources = evaluation.detections.source, evaluation.ground_truth.objects.source
    return [source for source in sources if os.path.exists(source)]


def write_text(text: str, path: FilePath, result: Result | None) -> None:
    """Write text that is complete, so that a failure to make it leaves an old file as it was."""
    check_not_an_input(path, [] if result is None else input_paths(result))
    Path(path).write_bytes(text.encode())
