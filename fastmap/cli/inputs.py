"""The command-line options that describe the input files."""

from argparse import ArgumentParser, Namespace
from dataclasses import fields
from typing import Any

from fastmap.boxes import BOX_FORMATS
from fastmap.formats.loading import InputOptions


def add_input_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("input files")
    group.add_argument("--box-format", choices=BOX_FORMATS, help="the detections' four numbers")


def input_options(namespace: Namespace) -> dict[str, Any]:
    """The keywords for `evaluate` that the user gave."""
    given = {field.name: getattr(namespace, field.name, None) for field in fields(InputOptions)}
    return {name: value for name, value in given.items() if value is not None}
