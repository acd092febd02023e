from fastmap.tables import Array

class PairFinder:
    def __init__(
        self,
        starts: Array,
        rows: Array,
        categories: Array,
        crowd: Array,
        boxes: Array,
        padding: float,
    ) -> None: ...
    def find(
        self,
        starts: Array,
        rows: Array,
        categories: Array,
        boxes: Array,
        floor: float,
        limit: int,
        detections: Array,
        objects: Array,
        ious: Array,
    ) -> int: ...
