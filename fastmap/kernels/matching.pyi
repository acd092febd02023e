from enum import IntEnum

from fastmap.tables import Array

class Kind(IntEnum):
    SINGLE = 0
    REUSABLE = 1
    CROWD = 2
    GROUP = 3

def match_pairs(
    detections: Array,
    objects: Array,
    similarities: Array,
    scores: Array,
    kinds: Array,
    bands: Array,
    edges: Array,
    reached_lanes: Array,
    uncounted_lanes: Array,
    second_choice: bool,
    last_wins: bool,
    true: Array,
    absorbed: Array,
) -> int: ...
