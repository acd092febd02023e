"""The command-line options that describe the input files."""

from argparse import ArgumentParser, Namespace
from dataclasses import fields
from typing import Any

from fastmap.boxes import BOX_FORMATS
from fastmap.formats.options import DETECTION_FORMATS, FORMATS, InputOptions


def add_input_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("input files").add_argument
    for flag, choices, text in (
        ("--ground-truth-format", FORMATS, "where the path does not tell"),
        ("--detection-format", DETECTION_FORMATS, "where the path does not tell"),
        ("--box-format", BOX_FORMATS, "the four box numbers of COCO results and of text files"),
        ("--ground-truth-box-format", BOX_FORMATS, "where the ground truth's differ"),
    ):
        add(flag, choices=choices, metavar="FORMAT", help=f"{text}: {', '.join(choices)}")
    for flag, metavar, text in (
        ("--class-names", "FILE", "names for class numbers: data.yaml, or a name on each line"),
        ("--detection-class-names", "FILE", "where the detections number their classes otherwise"),
        (
            "--image-folder",
            "FOLDER",
            "the images, for their sizes and for those without annotations",
        ),
        ("--image-list", "FILE", "the images to evaluate, one on each line"),
        ("--image-labels", "FILE", "Open Images' CSV file of verified labels"),
        ("--class-hierarchy", "FILE", "Open Images' JSON file of parent classes"),
    ):
        add(flag, metavar=metavar, help=text)
    add("--first-class-id", type=int, choices=(0, 1), help="the category_id of the first name")


def input_options(namespace: Namespace) -> dict[str, Any]:
    """The keywords for `evaluate` that the user gave."""
    given = {field.name: getattr(namespace, field.name, None) for field in fields(InputOptions)}
    return {name: value for name, value in given.items() if value is not None}
