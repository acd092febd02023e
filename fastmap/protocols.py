"""The named protocols."""

import math
import sys
from types import MappingProxyType
from typing import Any

from fastmap.errors import InputError, printable, shown
from fastmap.rules import RULES, Protocol, evenly_spaced

# Divided here, as the reference tools do, since the last bit of a sigma reaches the similarity.
_BODY = (0.79, 0.79, 0.72, 0.72, 0.62, 0.62, 1.07, 1.07, 0.87, 0.87, 0.89, 0.89)
COCO_SIGMAS = tuple(sigma / 10 for sigma in (0.26, 0.25, 0.25, 0.35, 0.35, *_BODY))
CROWDPOSE_SIGMAS = tuple(sigma / 10 for sigma in (*_BODY, 0.79, 0.79))

_ALL, _SMALL = ("all", 0, 1e10), ("small", 0, 32**2)
_MEDIUM, _LARGE = ("medium", 32**2, 96**2), ("large", 96**2, 1e10)
_NO_SIZES = (_ALL, *((name, math.inf, math.inf) for name, _, _ in (_SMALL, _MEDIUM, _LARGE)))

COCO = Protocol(
    "coco",
    max_detections=(1, 10, 100),
    area_ranges=(_ALL, _SMALL, _MEDIUM, _LARGE),
    crowds="ignore",
    iou_thresholds=evenly_spaced(0.5, 0.95, 10),
    object_ties="last",
    score_ties="image",
    interpolation="sampled",
    precision_epsilon=sys.float_info.epsilon,
    figures="coco",
)
LVIS = COCO.replace(
    name="lvis",
    max_detections=(),
    max_per_image=300,
    drop_empty_detections=True,
    drop_empty_objects=True,
    verified_only=True,
    crowds="regular",
    honour_ignore=True,
    figures="lvis",
)
CROWDPOSE = COCO.replace(
    name="crowdpose",
    iou_type="keypoints",
    max_detections=20,
    drop_empty_detections=True,
    area_ranges=(_ALL,),
    keypoint_sigmas=CROWDPOSE_SIGMAS,
    box_area_factor=0.53,
    figures="crowdpose",
)
TEXTBOOK = Protocol(
    "textbook", iou_thresholds=(0.5, 0.6, 0.7, 0.8, 0.9), strict=True, figures="mmap"
)
VOC = Protocol(
    "voc", crowds="difficult", difficult="ignore", inclusive_corners=True, second_choice=False
)
# MATLAB's 0:0.1:1 counts in from both ends, so only its fourth value is off its decimal.
VOC07 = VOC.replace(
    name="voc07",
    interpolation="sampled",
    recall_thresholds=(0, 0.1, 0.2, 3 * 0.1, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1),
)
OPEN_IMAGES = Protocol(
    "openimages",
    max_detections=(10_000,),
    score_above=-10,
    drop_empty_detections=True,
    verified_only=True,
    expand_hierarchy=True,
    crowds="group",
    second_choice=False,
)
ULTRALYTICS = Protocol(
    "ultralytics",
    drop_duplicate_objects=True,
    crowds="drop",
    single_precision=True,
    iou_thresholds=COCO.iou_thresholds,
    interpolation="trapezoid",
    figures="ultralytics",
)

PROTOCOLS = MappingProxyType(
    {
        protocol.name: protocol
        for protocol in (
            COCO,
            TEXTBOOK,
            TEXTBOOK.replace(name="textbook-uninterpolated", interpolation="none"),
            VOC,
            VOC07,
            VOC.replace(name="voc-python", strict=True),
            VOC07.replace(
                name="voc07-python", strict=True, recall_thresholds=evenly_spaced(0, 1, 11)
            ),
            LVIS,
            LVIS.replace(name="lvis-fixed", max_per_image=None, max_per_class=10_000),
            OPEN_IMAGES,
            CROWDPOSE,
            ULTRALYTICS,
            ULTRALYTICS.replace(
                name="ultralytics-8.4.0", second_choice=False, interpolation="trapezoid-sloped"
            ),
        )
    }
)


def resolve(protocol: str | Protocol, iou_type: str | None = None, **rules: Any) -> Protocol:
    """A protocol, or the one of that name, for a kind of shape and with some rules changed."""
    if not isinstance(protocol, Protocol):
        if not isinstance(protocol, str) or protocol.lower() not in PROTOCOLS:
            raise InputError(f"protocol is {shown(protocol)}; use one of {', '.join(PROTOCOLS)}")
        protocol = PROTOCOLS[protocol.lower()]
    if iou_type is not None and iou_type != protocol.iou_type:
        protocol = protocol.replace(iou_type=iou_type)
        if iou_type == "keypoints":
            protocol = _with_pose_defaults(protocol)
    return protocol.replace(**rules)


def _with_pose_defaults(protocol: Protocol) -> Protocol:
    """COCO has other caps and ranges for poses. Rules that the user changed stay changed."""
    rules: dict[str, Any] = {"keypoint_sigmas": protocol.keypoint_sigmas or COCO_SIGMAS}
    if protocol.max_detections == COCO.max_detections:
        rules["max_detections"] = 20
    if protocol.area_ranges == COCO.area_ranges:
        rules["area_ranges"] = (_ALL, _MEDIUM, _LARGE)
    return protocol.replace(**rules)


def without_sizes(protocol: Protocol) -> Protocol:
    """COCO's size ranges count pixels. For boxes in fractions they hold nothing, and give NaN."""
    is_usual = protocol.area_ranges == COCO.area_ranges
    return protocol.replace(area_ranges=_NO_SIZES) if is_usual else protocol


def differing_rules(a: Protocol, b: Protocol) -> list[str]:
    return [rule for rule in sorted(RULES) if getattr(a, rule) != getattr(b, rule)]


def describe(protocol: Protocol) -> str:
    """The name and kind of shape, with the rules that differ from the built-in of that name."""
    usual = resolve(protocol.name, protocol.iou_type) if protocol.name in PROTOCOLS else protocol
    if protocol.area_ranges == _NO_SIZES:
        usual = without_sizes(usual)
    changed = differing_rules(protocol, usual)
    title = f"{printable(str(protocol.name))} protocol, {protocol.iou_type}"
    return f"{title} (changed: {', '.join(changed)})" if changed else title
