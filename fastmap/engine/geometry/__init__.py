"""What matching needs to know about boxes, masks or poses."""

import sys
from collections.abc import Callable
from dataclasses import dataclass

from fastmap.tables import Array


@dataclass(frozen=True, eq=False, repr=False)
class Shapes:
    """Columns by input row. Boxes pick the candidate pairs, and `compare` may score them anew."""

    object_boxes: Array
    object_areas: Array
    detection_boxes: Array
    detection_areas: Array | None  # None after a survey, which has sized the detections.
    # (detection rows, object rows, crowd flags, floor) -> similarities, exact from the floor up.
    compare: Callable[[Array, Array, Array, float], Array] | None = None
    needs_overlap: bool = True  # Whether shapes whose boxes are apart have similarity 0.
    unlabelled_objects: Array | None = None  # Ignored, but matched once.
    empty_detections: Array | None = None  # By default, those without area.
    records_per_task: int = 60_000

    def box_floor(self, floor: float) -> float:
        """The box IoU that a pair needs if its similarity is to reach `floor`."""
        if self.compare is None:
            return floor
        return sys.float_info.min if self.needs_overlap and floor > 0 else 0.0
