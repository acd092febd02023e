from enum import IntEnum

from fastmap.tables import Array

class Blame(IntEnum):
    CLASS = 0
    LOCALISATION = 1
    BOTH = 2
    DUPLICATE = 3
    BACKGROUND = 4

def blame_detections(
    detections: Array,
    objects: Array,
    similarities: Array,
    detection_categories: Array,
    object_categories: Array,
    background: float,
    needed: float,
    blames: Array,
    targets: Array,
) -> None: ...
