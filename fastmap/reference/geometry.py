"""How alike two boxes, two masks or two poses are.

A mask is a set of pixels, held as the bits of one integer: `&` intersects, `|` unites, and
`bit_count` is the area. Pixels are numbered down each column, from the left column to the right.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

Record = dict[str, Any]
Numbers = Sequence[float]

EPSILON = 2.0**-52
SUBPIXELS = 5


def box_iou(found: Numbers, truth: Numbers, is_crowd: bool = False) -> float:
    """Boxes are x, y, width, height. Against a crowd, only the detection's own area counts."""
    width = min(found[0] + found[2], truth[0] + truth[2]) - max(found[0], truth[0])
    height = min(found[1] + found[3], truth[1] + truth[3]) - max(found[1], truth[1])
    if width <= 0 or height <= 0:
        return 0.0
    return iou(width * height, found[2] * found[3], truth[2] * truth[3], is_crowd)


def mask_iou(found: int, truth: int, is_crowd: bool = False) -> float:
    shared = (found & truth).bit_count()
    return iou(shared, found.bit_count(), truth.bit_count(), is_crowd) if shared else 0.0


def iou(shared: float, found_area: float, truth_area: float, is_crowd: bool) -> float:
    return shared / (found_area if is_crowd else found_area + truth_area - shared)


def keypoint_similarity(found: Numbers, truth: Record, sigmas: Numbers) -> float:
    """Average a Gaussian of each labelled keypoint's error, scaled by the object's area."""
    points = truth["keypoints"]
    errors = {
        k: (found[3 * k] - points[3 * k], found[3 * k + 1] - points[3 * k + 1])
        for k in range(len(sigmas))
        if points[3 * k + 2] > 0
    }
    if not errors:  # With nothing labelled, the error is the distance from the tripled box.
        x, y, width, height = truth["bbox"]
        errors = {
            k: (
                max(x - width - found[3 * k], found[3 * k] - (x + 2 * width), 0),
                max(y - height - found[3 * k + 1], found[3 * k + 1] - (y + 2 * height), 0),
            )
            for k in range(len(sigmas))
        }
    return sum(
        math.exp(-(dx**2 + dy**2) / (2 * sigmas[k]) ** 2 / (truth["area"] + EPSILON) / 2)
        for k, (dx, dy) in errors.items()
    ) / len(errors)


def pixels(segmentation: Record | list[Numbers], image: Record) -> int:
    """Return the mask of polygons, a list of run lengths, or a compressed string."""
    if isinstance(segmentation, dict):
        counts = segmentation["counts"]
        return from_runs(decompress(counts) if isinstance(counts, str | bytes) else counts)
    mask = 0
    for polygon in segmentation:
        mask |= from_polygon(polygon, image["width"], image["height"])
    return mask


def from_runs(runs: Sequence[int]) -> int:
    """Runs alternate between background and object, starting with background."""
    digits = "".join("01"[position % 2] * length for position, length in enumerate(runs))
    return int(digits[::-1] or "0", 2)


def decompress(text: str | bytes) -> list[int]:
    """Read run lengths stored as signed numbers, five bits to a character, low bits first.

    From the fourth on, each number is the change from the run two places earlier.
    """
    runs: list[int] = []
    number = bits = 0
    for character in text.encode() if isinstance(text, str) else text:
        continues, digit = divmod(character - ord("0"), 32)
        number += digit << bits
        bits += 5
        if not continues:
            if digit >= 16:
                number -= 1 << bits
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            number = bits = 0
    return runs


def from_polygon(polygon: Numbers, width: int, height: int) -> int:
    """Trace the outline on a finer grid. Each crossing of a column's centre flips what follows."""
    fine = [int(SUBPIXELS * value + 0.5) for value in polygon]
    corners = list(zip(fine[0::2], fine[1::2], strict=True))
    outline = [point for ends in pairwise([*corners, corners[0]]) for point in line(*ends)]
    flips = []
    for (x0, y0), (x1, y1) in pairwise(outline):
        column, offset = divmod(min(x0, x1), SUBPIXELS)
        if x0 != x1 and offset == SUBPIXELS // 2 and 0 <= column < width:
            row = math.ceil((min(y0, y1) + 0.5) / SUBPIXELS - 0.5)
            flips.append(column * height + min(max(row, 0), height))
    return from_runs([b - a for a, b in pairwise([0, *sorted(flips), width * height])])


def line(start: tuple[int, int], end: tuple[int, int]) -> list[tuple[int, int]]:
    """Return a grid point per step along the longer axis, rounded alike in either direction."""
    (x0, y0), (x1, y1) = start, end
    if abs(y1 - y0) > abs(x1 - x0):
        return [(x, y) for y, x in line((y0, x0), (y1, x1))]
    if x0 > x1:
        return line(end, start)[::-1]
    slope = (y1 - y0) / max(x1 - x0, 1)
    return [(x0 + step, int(y0 + slope * step + 0.5)) for step in range(x1 - x0 + 1)]
