from fastmap.tables import Array

def pose_boxes(poses: Array, boxes: Array) -> bool: ...
def pose_similarities(
    detections: Array,
    objects: Array,
    boxes: Array,
    areas: Array,
    variances: Array,
    detection_rows: Array,
    object_rows: Array,
    floor: float,
    similarities: Array,
) -> None: ...
