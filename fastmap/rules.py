"""A protocol: the frozen list of rules that the one matcher and the one curve follow."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from fastmap.arguments import finite_array
from fastmap.errors import InputError, check_option, shown

AreaRange = tuple[str, float, float]

MOST_IOU_THRESHOLDS = 2_000
MOST_RECALL_THRESHOLDS = 100_000
MOST_AREA_RANGES = 100  # A detection's size band is one byte.

CHOICES = {
    "iou_type": ("bbox", "segm", "keypoints"),
    "object_ties": ("first", "last"),
    "score_ties": ("input", "image"),
    "crowds": ("regular", "ignore", "difficult", "group", "drop"),
    "difficult": ("regular", "ignore"),
    "interpolation": ("all-point", "none", "sampled", "trapezoid", "trapezoid-sloped"),
    "figures": ("map", "mmap", "coco", "lvis", "crowdpose", "ultralytics"),
}


def evenly_spaced(start: float, stop: float, count: int) -> tuple[float, ...]:
    """Thresholds as the reference tools make them. They differ from i / 100 in the last bit."""
    return tuple(np.linspace(start, stop, count).tolist())


@dataclass(frozen=True)
class Protocol:
    """The rules of one kind of mAP. docs/protocols.md explains each."""

    name: str
    iou_type: str = "bbox"

    # Which records take part.
    max_detections: tuple[int, ...] = ()  # For each image and class. Empty means no cap.
    max_per_image: int | None = None
    max_per_class: int | None = None
    score_above: float | None = None
    drop_empty_detections: bool = False
    drop_empty_objects: bool = False
    drop_duplicate_objects: bool = False
    verified_only: bool = False
    expand_hierarchy: bool = False
    class_agnostic: bool = False
    area_ranges: tuple[AreaRange, ...] = (("all", 0.0, math.inf),)
    crowds: str = "regular"
    difficult: str = "regular"
    honour_ignore: bool = False

    # Similarity.
    inclusive_corners: bool = False
    single_precision: bool = False
    keypoint_sigmas: tuple[float, ...] = ()
    box_area_factor: float | None = None
    box_area_in_ranges: bool = True

    # Matching.
    iou_thresholds: tuple[float, ...] = (0.5,)
    strict: bool = False
    second_choice: bool = True
    object_ties: str = "first"

    # Curves.
    score_ties: str = "input"
    group_weight: float = 1.0
    interpolation: str = "all-point"
    recall_thresholds: tuple[float, ...] = evenly_spaced(0, 1, 101)
    precision_epsilon: float = 0.0
    figures: str = "map"

    def __post_init__(self) -> None:
        for rule, choices in CHOICES.items():
            check_option(rule, getattr(self, rule), choices)
        for rule, normalise in _NORMALISERS.items():
            object.__setattr__(self, rule, normalise(getattr(self, rule), rule))
        if self.inclusive_corners and self.iou_type != "bbox":
            object.__setattr__(self, "inclusive_corners", False)

    def replace(self, **rules: Any) -> "Protocol":
        """A copy with some rules changed."""
        check_rule_names(rules)
        if "area_ranges" in rules:
            ranges = _named_ranges(rules["area_ranges"])
            has_all = any(name == "all" for name, _, _ in ranges)
            rules["area_ranges"] = ranges if has_all else (self.area_ranges[0], *ranges)
        return dataclasses.replace(self, **rules) if rules else self


RULES = frozenset(field.name for field in dataclasses.fields(Protocol))


def check_rule_names(rules: Mapping[str, Any]) -> None:
    for rule in rules.keys() - RULES:
        from difflib import get_close_matches  # Slow to import, and needed only here.

        hint = "".join(f"; did you mean {name}?" for name in get_close_matches(rule, RULES, 1))
        raise InputError(f"{shown(rule)} is not a known option or rule{hint}")


def _numbers(values: Any, rule: str) -> tuple[float, ...]:
    single = np.isscalar(values) or getattr(values, "ndim", None) == 0
    return tuple(finite_array([values] if single else values, rule, 1).tolist())


def _fractions(values: Any, rule: str, most: int) -> tuple[float, ...]:
    numbers = _numbers(values, rule)
    if not 1 <= len(numbers) <= most:
        raise InputError(f"{rule} has {len(numbers):,} values; give from 1 to {most:,}")
    if min(numbers) < 0 or max(numbers) > 1:
        raise InputError(f"{rule} must lie between 0 and 1, but is {shown(numbers)}")
    return numbers


def _caps(values: Any, rule: str) -> tuple[int, ...]:
    numbers = _numbers(() if values is None else values, rule)
    if not all(number >= 0 and number.is_integer() for number in numbers):
        raise InputError(f"{rule} takes whole numbers from 0 up, not {shown(values)}")
    return tuple(sorted(map(int, numbers)))


def _number(value: Any, rule: str, lowest: float = 0.0) -> float:
    if not isinstance(value, Real) or not lowest <= _numbers(value, rule)[0]:
        raise InputError(f"{rule} must be a finite number from {lowest} up, not {shown(value)}")
    return float(value)


def _cap(value: Any, rule: str) -> int | None:
    return None if value is None else _caps(_number(value, rule), rule)[0]


def _switch(value: Any, rule: str) -> bool:
    if not isinstance(value, (int, np.bool_, np.integer)):
        raise InputError(f"{rule} must be True or False, not {shown(value)}")
    return bool(value)


def _sigmas(values: Any, rule: str) -> tuple[float, ...]:
    sigmas = _numbers(values, rule)
    if min(sigmas, default=1) <= 0:
        raise InputError(f"{rule} must all be above 0, but are {shown(sigmas)}")
    return sigmas


def _named_ranges(ranges: Any) -> tuple[AreaRange, ...]:
    try:
        rows = [(n, *pair) for n, pair in ranges.items()] if isinstance(ranges, Mapping) else ranges
        return tuple(
            (str(name), float(low), math.inf if high is None else float(high))
            for name, low, high in rows
        )
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            f"area_ranges must map names to (lowest, highest) areas, not {shown(ranges)}"
        ) from None


def _area_ranges(value: Any, rule: str) -> tuple[AreaRange, ...]:
    ranges = _named_ranges(value)
    if not 1 <= len(ranges) <= MOST_AREA_RANGES:
        raise InputError(f"{rule} has {len(ranges):,} ranges; give from 1 to {MOST_AREA_RANGES}")
    for place, (name, low, high) in enumerate(ranges):
        if any(name == earlier for earlier, _, _ in ranges[:place]):
            raise InputError(f"two area ranges are named {shown(name)}")
        if not low <= high:
            raise InputError(f"area range {shown(name)} runs backwards, from {low} to {high}")
    return ranges


_NORMALISERS: dict[str, Any] = {
    **{field.name: _switch for field in dataclasses.fields(Protocol) if field.type is bool},
    "max_detections": _caps,
    "max_per_image": _cap,
    "max_per_class": _cap,
    "score_above": lambda value, rule: None if value is None else _number(value, rule, -math.inf),
    "area_ranges": _area_ranges,
    "keypoint_sigmas": _sigmas,
    "box_area_factor": lambda value, rule: None if value is None else _number(value, rule),
    "iou_thresholds": lambda values, rule: _fractions(values, rule, MOST_IOU_THRESHOLDS),
    "group_weight": lambda value, rule: _fractions(_number(value, rule), rule, 1)[0],
    "recall_thresholds": lambda values, rule: tuple(
        sorted(_fractions(values, rule, MOST_RECALL_THRESHOLDS))
    ),
    "precision_epsilon": _number,
}
