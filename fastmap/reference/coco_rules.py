"""The COCO protocol: a curve for each class, area range, detection cap and IoU threshold."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, product
from typing import Any, NamedTuple

from fastmap.reference import geometry
from fastmap.reference.curves import best_first, envelope, evenly_spaced, mean
from fastmap.reference.geometry import Numbers, Record

IOU_THRESHOLDS = evenly_spaced(0.5, 0.95, 10)
RECALL_THRESHOLDS = evenly_spaced(0, 1, 101)
AREA_RANGES = {
    "all": (0, 1e10),
    "small": (0, 32**2),
    "medium": (32**2, 96**2),
    "large": (96**2, 1e10),
}
# The nose; then left and right eyes, ears, shoulders, elbows, wrists, hips, knees and ankles.
PERSON_SIGMAS = [0.26 / 10] + [
    sigma / 10 for sigma in (0.25, 0.35, 0.79, 0.72, 0.62, 1.07, 0.87, 0.89) for _side in "lr"
]


class Cell(NamedTuple):
    """One image's objects and best results of one class, and `similarity[result][object]`."""

    objects: list[Record]
    results: list[Record]
    similarity: list[list[float]]


class Curve(NamedTuple):
    """The precision and the score at each recall threshold, and the recall at the end."""

    precision: list[float]
    scores: list[float]
    recall: float


@dataclass
class CocoCurves:
    """`curves[class id, area range, cap, IoU threshold]` exists wherever there are objects."""

    curves: dict[tuple[Any, str, int, float], Curve]
    summary: dict[str, float]


def coco(
    ground_truth: Record,
    results: Iterable[Record],
    *,
    iou_type: str = "bbox",
    iou_thresholds: Numbers = IOU_THRESHOLDS,
    recall_thresholds: Numbers = RECALL_THRESHOLDS,
    max_detections: Sequence[int] | None = None,
    area_ranges: Mapping[str, Numbers] | None = None,
    keypoint_sigmas: Numbers = PERSON_SIGMAS,
    image_ids: Iterable[Any] | None = None,
    category_ids: Iterable[Any] | None = None,
    class_agnostic: bool = False,
) -> CocoCurves:
    """Evaluate boxes, masks or keypoints. The first area range is the one for headline figures."""
    is_pose = iou_type == "keypoints"
    caps = sorted(max_detections or ([20] if is_pose else [1, 10, 100]))
    ranges = area_ranges or {k: v for k, v in AREA_RANGES.items() if k != "small" or not is_pose}
    images = {image["id"]: image for image in ground_truth["images"]}
    chosen_images = sorted(set(images if image_ids is None else image_ids))
    classes = sorted(c["id"] for c in ground_truth["categories"])
    classes = classes if category_ids is None else list(category_ids)

    objects, found = defaultdict(list), defaultdict(list)
    for record in ground_truth["annotations"]:
        ignored = record.get("iscrowd") or (is_pose and not record["num_keypoints"])
        objects[record["image_id"], record["category_id"]].append({**record, "ignored": ignored})
    for record in results:
        area = result_area(record, images[record["image_id"]])
        found[record["image_id"], record["category_id"]].append({**record, "area": area})

    curves = {}
    for name, members in {None: classes}.items() if class_agnostic else ((c, [c]) for c in classes):
        cells = []
        for image in chosen_images:
            truths = [record for c in members for record in objects.get((image, c), [])]
            best = best_first(r for c in members for r in found.get((image, c), []))[: caps[-1]]
            if truths or best:
                table = similarities(best, truths, images[image], iou_type, keypoint_sigmas)
                cells.append(Cell(truths, best, table))
        for (area_name, bounds), threshold in product(ranges.items(), iou_thresholds):
            wanted = sum(counts(record, bounds) for cell in cells for record in cell.objects)
            if wanted:
                judged = [match(cell, threshold, bounds) for cell in cells]
                for cap in caps:
                    ranking = best_first(result for each in judged for result in each[:cap])
                    curve = sample_curve(ranking, wanted, recall_thresholds)
                    curves[name, area_name, cap, threshold] = curve
    return CocoCurves(curves, summarize(curves, list(ranges), caps, is_pose))


def result_area(result: Record, image: Record) -> float:
    """A box decides, even where masks are scored; then a mask; then the keypoints' extent."""
    if result.get("bbox"):
        return result["bbox"][2] * result["bbox"][3]
    if "segmentation" in result:
        return geometry.pixels(result["segmentation"], image).bit_count()
    xs, ys = result["keypoints"][0::3], result["keypoints"][1::3]
    return (max(xs) - min(xs)) * (max(ys) - min(ys))


def similarities(
    results: list[Record], objects: list[Record], image: Record, iou_type: str, sigmas: Numbers
) -> list[list[float]]:
    if iou_type == "keypoints":
        return [
            [geometry.keypoint_similarity(result["keypoints"], truth, sigmas) for truth in objects]
            for result in results
        ]

    def shape(record: Record) -> Any:
        is_box = iou_type == "bbox"
        return record["bbox"] if is_box else geometry.pixels(record["segmentation"], image)

    iou: Any = geometry.box_iou if iou_type == "bbox" else geometry.mask_iou
    truths = [(shape(truth), truth.get("iscrowd")) for truth in objects]
    return [[iou(found, *truth) for truth in truths] for found in map(shape, results)]


def counts(truth: Record, bounds: Numbers) -> bool:
    """Say whether an object has to be found. The others are ignored."""
    return not truth["ignored"] and bounds[0] <= truth["area"] <= bounds[1]


def match(cell: Cell, threshold: float, bounds: Numbers) -> list[Record]:
    """Let each result, best first, claim an object, and say whether that is a hit or a miss.

    Among free objects that are similar enough, it prefers one that counts, then the most similar,
    then the last. Crowds stay free. A result is neither hit nor miss if its object is ignored, or
    if it has none and lies outside the area range.
    """
    free = set(range(len(cell.objects)))
    judged = []
    for result, row in zip(cell.results, cell.similarity, strict=True):
        candidates = [
            (counts(cell.objects[position], bounds), row[position], position)
            for position in free
            if row[position] >= min(threshold, 1 - 1e-10)
        ]
        if candidates:
            hit, _, position = max(candidates)
            miss = False
            if not cell.objects[position].get("iscrowd"):
                free.remove(position)
        else:
            hit, miss = False, bounds[0] <= result["area"] <= bounds[1]
        judged.append({"score": result["score"], "hit": hit, "miss": miss})
    return judged


def sample_curve(ranking: list[Record], objects: int, recall_thresholds: Numbers) -> Curve:
    """Read the envelope at the first rank that reaches each recall, or 0 if none does."""
    hits = list(accumulate(result["hit"] for result in ranking))
    misses = accumulate(result["miss"] for result in ranking)
    recalls = [hit / objects for hit in hits]
    precisions = [h / (m + h + geometry.EPSILON) for h, m in zip(hits, misses, strict=True)]
    precisions = [*envelope(precisions), 0.0]
    scores = [*(result["score"] for result in ranking), 0.0]
    ranks = [bisect_left(recalls, recall) for recall in recall_thresholds]
    return Curve(
        [precisions[rank] for rank in ranks],
        [scores[rank] for rank in ranks],
        max(recalls, default=0.0),
    )


def summarize(
    curves: dict[tuple[Any, str, int, float], Curve],
    areas: list[str],
    caps: list[int],
    is_pose: bool,
) -> dict[str, float]:
    def average(kind: str, area: str = areas[0], cap: int = caps[-1], iou: Any = None) -> float:
        return mean(
            mean(curve.precision) if kind == "AP" else curve.recall
            for (_, *setting, threshold), curve in curves.items()
            if setting == [area, cap] and (iou is None or math.isclose(threshold, iou))
        )

    summary: dict[str, float] = {}
    for kind in ("AP", "AR"):
        if kind == "AR" and not is_pose:
            summary |= {f"AR{cap}": average(kind, cap=cap) for cap in caps}
        else:
            summary[kind] = average(kind, cap=100 if 100 in caps and not is_pose else caps[-1])
            summary |= {
                f"{kind}{percent}": average(kind, iou=percent / 100) for percent in (50, 75)
            }
        for area in areas[1:]:
            summary[kind + (area[0] if area in AREA_RANGES else f"_{area}")] = average(kind, area)
    return summary
