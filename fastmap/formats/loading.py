"""Reads the two inputs of an evaluation, whatever their formats."""

from dataclasses import dataclass, replace
from typing import Any

from fastmap.boxes import to_xywh
from fastmap.formats import coco
from fastmap.tables import GroundTruth, Records


@dataclass(frozen=True)
class InputOptions:
    """What the inputs do not say about themselves."""

    box_format: str | None = None
    ground_truth_box_format: str | None = None
    ground_truth_format: str | None = None
    detection_format: str | None = None


def load(
    ground_truth: Any, detections: Any, iou_type: str, options: InputOptions, threads: int
) -> tuple[GroundTruth, Records]:
    """Both inputs, with the ground truth's ids and with boxes as x, y, width, height."""
    truth = coco.read_ground_truth(ground_truth, iou_type, threads)
    found = coco.read_detections(detections, iou_type, threads)
    truth = replace(truth, objects=_with_xywh(truth.objects, options.ground_truth_box_format))
    return truth, _with_xywh(found, options.box_format)


def _with_xywh(records: Records, box_format: str | None) -> Records:
    if box_format is None or records.boxes is None:
        return records
    return replace(records, boxes=to_xywh(records.boxes, box_format))
