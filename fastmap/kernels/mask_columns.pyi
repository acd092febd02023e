from collections.abc import Callable

from fastmap.tables import Array, Masks

class MaskColumns:
    extents: Array
    def __init__(
        self, masks: Masks, image_sizes: Array, error: Callable[[int, str], Exception]
    ) -> None: ...
    def measure(self, start: int, stop: int, exact: bool) -> None: ...

def pair_ious(
    detections: MaskColumns,
    objects: MaskColumns,
    detection_rows: Array,
    object_rows: Array,
    slots: Array,
    uses: Array,
    crowd: Array,
    floor: float,
) -> Array: ...
