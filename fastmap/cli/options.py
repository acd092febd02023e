"""The options that commands which evaluate detections have in common."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from fastmap.cli.inputs import add_input_arguments, input_options
from fastmap.protocols import PROTOCOLS
from fastmap.rules import CHOICES, MOST_IOU_THRESHOLDS, check_rule_names, evenly_spaced

_PASSED_ON = (
    "iou_thresholds",
    "max_detections",
    "area_ranges",
    "class_agnostic",
    "keypoint_sigmas",
)


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a comma-separated list of numbers") from None


def _thresholds(text: str) -> list[float]:
    if text.count(":") != 2:
        return _numbers(text)
    first, step, last = _numbers(text.replace(":", ","))
    steps = (last - first) / step if step > 0 else -1
    if not 0 <= steps < MOST_IOU_THRESHOLDS or abs(steps - round(steps)) > 1e-6:
        raise ArgumentTypeError(f"{text!r} is not FIRST:STEP:LAST, such as 0.5:0.05:0.95")
    return list(evenly_spaced(first, last, round(steps) + 1))


def _area_range(text: str) -> tuple[str, float, float]:
    name, _, bounds = text.rpartition("=")
    if not name or bounds.count(":") != 1 or "," in bounds:
        raise ArgumentTypeError(f"{text!r} is not NAME=LOW:HIGH, such as tiny=0:256")
    low, high = _numbers(bounds.replace(":", ","))
    return name, low, high


def _rule(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not RULE=VALUE, such as strict=true")
    name, words = name.replace("-", "_"), {"true": True, "false": False, "none": None}
    if name in CHOICES or name == "name":
        return name, value
    if value.lower() in words:
        return name, words[value.lower()]
    numbers = _thresholds(value)
    return name, numbers[0] if len(numbers) == 1 else numbers


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def add_evaluation_arguments(parser: ArgumentParser, allow_all: bool = False) -> None:
    names = [*PROTOCOLS, "all"] if allow_all else list(PROTOCOLS)
    add = parser.add_argument_group("protocol").add_argument
    add(
        "--protocol",
        default="coco",
        type=str.lower,
        choices=names,
        metavar="NAME",
        help=f"one of {', '.join(names)} (default: coco)",
    )
    add("--iou-type", choices=CHOICES["iou_type"], help="what to compare (default: bbox)")
    add("--iou-thresholds", type=_thresholds, metavar="LIST", help="0.5,0.75 or 0.5:0.05:0.95")
    add("--max-detections", type=_numbers, metavar="LIST", help="caps for each image and class")
    add(
        "--area-range",
        dest="area_ranges",
        type=_area_range,
        action="append",
        metavar="NAME=LOW:HIGH",
        help="a size class in square pixels, in place of the protocol's; may be repeated",
    )
    add("--class-agnostic", action="store_true", default=None, help="disregard classes")
    add("--keypoint-sigmas", type=_numbers, metavar="LIST", help="one for each keypoint")
    add(
        "--rule",
        type=_rule,
        action="append",
        default=[],
        metavar="RULE=VALUE",
        help="change any other rule of the protocol; may be repeated",
    )
    add("--images", type=_names, metavar="LIST", help="only these image ids or file names")
    add("--classes", type=_names, metavar="LIST", help="only these class ids or names")
    add_input_arguments(parser)
    parser.add_argument("--threads", type=int, metavar="N", help="default: all usable CPUs")


def changed_rules(options: Namespace) -> dict[str, Any]:
    """The keywords for `protocols.resolve` that the user gave."""
    check_rule_names(dict(options.rule))
    given = {name: getattr(options, name) for name in ("iou_type", *_PASSED_ON)}
    return {name: value for name, value in given.items() if value is not None} | dict(options.rule)


def evaluation_options(options: Namespace) -> dict[str, Any]:
    """All keywords for `fastmap.evaluate`."""
    return {
        "protocol": options.protocol,
        "image_ids": options.images,
        "category_ids": options.classes,
        "threads": options.threads,
        **changed_rules(options),
        **input_options(options),
    }
