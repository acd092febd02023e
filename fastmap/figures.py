"""Which figures a protocol reports, under which names."""

import math
from dataclasses import dataclass

from fastmap.rules import Protocol

_SIZE_LETTERS = {"small": "s", "medium": "m", "large": "l"}
THRESHOLD_TOLERANCE = 1e-6  # Thresholds often arrive through float32.
CROWD_LEVELS = {"easy": (-math.inf, 0.2), "medium": (0.2, 0.8), "hard": (0.8, math.inf)}


@dataclass(frozen=True)
class Figure:
    """A mean of average precisions or recalls. None means all, or no cap."""

    measure: str  # "AP" or "AR"
    area: int
    cap: int | None
    threshold: float | None = None
    frequency: str | None = None  # Only the classes with this LVIS frequency.
    crowd_index: tuple[float, float] | None = None  # Only the images in this CrowdPose interval.

    def threshold_rows(self, protocol: Protocol) -> list[int] | slice:
        if self.threshold is None:
            return slice(None)
        gaps = (abs(threshold - self.threshold) for threshold in protocol.iou_thresholds)
        return [row for row, gap in enumerate(gaps) if gap < THRESHOLD_TOLERANCE]


def headline(protocol: Protocol, threshold: float | None = None, measure: str = "AP") -> Figure:
    """The figure over all sizes, at the largest cap."""
    names = [name for name, _, _ in protocol.area_ranges]
    area = names.index("all") if "all" in names else 0
    return Figure(measure, area, max(protocol.max_detections, default=None), threshold)


def _usual_three(protocol: Protocol, measure: str) -> dict[str, Figure]:
    thresholds = {"": None, "50": 0.5, "75": 0.75}
    return {measure + end: headline(protocol, value, measure) for end, value in thresholds.items()}


def _by_size(protocol: Protocol, measure: str, ending: str = "") -> dict[str, Figure]:
    whole = headline(protocol)
    return {
        measure + _SIZE_LETTERS.get(name, f"_{name}") + ending: Figure(measure, area, whole.cap)
        for area, (name, _, _) in enumerate(protocol.area_ranges)
        if area != whole.area
    }


def _coco(protocol: Protocol) -> dict[str, Figure]:
    area, caps = headline(protocol).area, protocol.max_detections
    recalls = {
        f"AR{cap or 0}" if caps else "AR": Figure("AR", area, cap) for cap in caps or (None,)
    }
    if protocol.iou_type == "keypoints":
        recalls = _usual_three(protocol, "AR")
    precisions = _usual_three(protocol, "AP") | _by_size(protocol, "AP")
    return precisions | recalls | _by_size(protocol, "AR")


def _lvis(protocol: Protocol) -> dict[str, Figure]:
    whole = headline(protocol)
    ending = "" if protocol.max_per_image is None else f"@{protocol.max_per_image}"
    return {
        **_usual_three(protocol, "AP"),
        **_by_size(protocol, "AP"),
        **{f"AP{group}": Figure("AP", whole.area, whole.cap, frequency=group) for group in "rcf"},
        f"AR{ending}": headline(protocol, measure="AR"),
        **_by_size(protocol, "AR", ending),
    }


def _crowdpose(protocol: Protocol) -> dict[str, Figure]:
    whole = headline(protocol)
    return {
        **_usual_three(protocol, "AP"),
        **_usual_three(protocol, "AR"),
        **{
            f"AP_{level}": Figure("AP", whole.area, whole.cap, crowd_index=interval)
            for level, interval in CROWD_LEVELS.items()
        },
    }


def summary_figures(protocol: Protocol) -> dict[str, Figure]:
    """The figures in the reference tool's order. The first is the headline."""
    style, whole = protocol.figures, headline(protocol)
    if style in ("coco", "lvis", "crowdpose"):
        return {"coco": _coco, "lvis": _lvis, "crowdpose": _crowdpose}[style](protocol)
    if style == "ultralytics":
        usual = (round(min(protocol.iou_thresholds), 4), round(max(protocol.iou_thresholds), 4))
        figures = {"mAP50-95" if usual == (0.5, 0.95) else "mAP": whole}
        figures |= {"mAP50": headline(protocol, 0.5), "mAP75": headline(protocol, 0.75)}
    else:
        figures = {"mmAP" if style == "mmap" else "mAP": whole}
        figures |= {
            f"mAP@{value:g}": headline(protocol, value) for value in protocol.iou_thresholds
        }
    return figures | _by_size(protocol, "AP")
