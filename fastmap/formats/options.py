"""What the inputs of an evaluation do not say about themselves."""

from dataclasses import dataclass
from typing import Any

from fastmap.boxes import BOX_FORMATS
from fastmap.errors import check_option

FORMATS = ("coco", "voc", "yolo", "text", "openimages", "table", "cvat", "labelme")
DETECTION_FORMATS = (*FORMATS, "ultralytics")

_CHOICES = {
    "box_format": BOX_FORMATS,
    "ground_truth_box_format": BOX_FORMATS,
    "ground_truth_format": FORMATS,
    "detection_format": DETECTION_FORMATS,
    "first_class_id": (0, 1),
}


@dataclass(frozen=True)
class InputOptions:
    """docs/formats.md explains each."""

    # For COCO results, and for any input that does not state it: text files, x, y, w, h tables,
    # and ground truth given as columns.
    box_format: str | None = None
    ground_truth_box_format: str | None = None  # Where it differs from the detections'.
    ground_truth_format: str | None = None
    detection_format: str | None = None
    class_names: Any = None  # A list, a mapping or a file, for the class numbers of both inputs.
    detection_class_names: Any = None  # Where they differ from the ground truth's.
    first_class_id: int | None = None  # The `category_id` of the first name in a list.
    image_folder: Any = None  # For sizes and for the images without annotations.
    image_list: Any = None  # A file or list of the images to evaluate.
    image_labels: Any = None  # Open Images' CSV file of verified labels.
    class_hierarchy: Any = None  # Open Images' JSON file, or its parsed content.

    def __post_init__(self) -> None:
        for option, choices in _CHOICES.items():
            if (value := getattr(self, option)) is not None:
                check_option(option, value, choices)
