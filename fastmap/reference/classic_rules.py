"""The textbook and PASCAL VOC protocols: one ranking per class, at one IoU threshold.

Each function returns the AP of every class that has an object to find, by class id.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from fastmap.reference.curves import best_first, envelope, evenly_spaced, mean
from fastmap.reference.geometry import Numbers, Record, box_iou

# The MATLAB devkit's 0:0.1:1, which counts up from 0 and down from 1 towards the middle.
DEVKIT_RECALLS = [k * 0.1 if k <= 5 else 1 - (10 - k) * 0.1 for k in range(11)]
PYTHON_PORT_RECALLS = evenly_spaced(0, 1, 11)


def mean_ap(per_class: dict[Any, float]) -> float:
    return mean(per_class.values())


def textbook(
    ground_truth: Record,
    results: Sequence[Record],
    threshold: float = 0.5,
    interpolate: bool = True,
) -> dict[Any, float]:
    """A result takes the unmatched object it overlaps most, if IoU is above the threshold."""
    per_class = {}
    for class_id, unmatched, ranking in by_class(ground_truth, results):
        objects = sum(map(len, unmatched.values()))
        hits = []
        for result in ranking:
            overlap, position = closest(result, unmatched[result["image_id"]], box_iou)
            hits.append(overlap > threshold)
            if overlap > threshold:
                del unmatched[result["image_id"]][position]
        per_class[class_id] = area_under(hits, objects, interpolate)
    return per_class


def textbook_mmap(
    ground_truth: Record, results: Sequence[Record], interpolate: bool = True
) -> float:
    thresholds = (0.5, 0.6, 0.7, 0.8, 0.9)
    return mean(mean_ap(textbook(ground_truth, results, t, interpolate)) for t in thresholds)


def voc(
    ground_truth: Record,
    results: Sequence[Record],
    threshold: float = 0.5,
    python_port: bool = False,
) -> dict[Any, float]:
    """VOC from 2010 on: the area under the envelope."""
    judged = voc_hits(ground_truth, results, threshold, python_port)
    return {class_id: area_under(hits, objects) for class_id, hits, objects in judged}


def voc07(
    ground_truth: Record,
    results: Sequence[Record],
    threshold: float = 0.5,
    python_port: bool = False,
) -> dict[Any, float]:
    """VOC 2007: the mean, over 11 recalls, of the best precision at that recall or more."""
    per_class = {}
    for class_id, hits, objects in voc_hits(ground_truth, results, threshold, python_port):
        points = [(found / rank, found / objects) for rank, found in enumerate(accumulate(hits), 1)]
        per_class[class_id] = mean(
            max((precision for precision, recall in points if recall >= wanted), default=0)
            for wanted in (PYTHON_PORT_RECALLS if python_port else DEVKIT_RECALLS)
        )
    return per_class


def voc_hits(
    ground_truth: Record, results: Sequence[Record], threshold: float, python_port: bool
) -> Iterator[tuple[Any, list[bool], int]]:
    """Yield each class with its ranked hits and misses, and its number of objects.

    A result gets no second choice: it tries the object it overlaps most, even if that is taken.
    Objects marked `difficult` need not be found, and results on them are left out. The devkit
    accepts an IoU equal to the threshold, and its Python ports do not.
    """
    for class_id, in_image, ranking in by_class(ground_truth, results):
        objects = sum(not truth.get("difficult") for each in in_image.values() for truth in each)
        hits, taken = [], set()
        for result in ranking:
            image = result["image_id"]
            overlap, position = closest(result, in_image[image], inclusive_iou)
            if overlap < threshold or (python_port and overlap == threshold):
                hits.append(False)
            elif not in_image[image][position].get("difficult"):
                hits.append((image, position) not in taken)
                taken.add((image, position))
        if objects:
            yield class_id, hits, objects


def inclusive_iou(found: Numbers, truth: Numbers) -> float:
    """VOC's corners are pixels inside the box, which makes each side one longer."""
    found, truth = ([x, y, width + 1, height + 1] for x, y, width, height in (found, truth))
    return box_iou(found, truth)


def by_class(
    ground_truth: Record, results: Sequence[Record]
) -> Iterator[tuple[Any, dict[Any, list[Record]], list[Record]]]:
    """Yield each class that has objects, with those objects by image and its ranked results."""
    for category in ground_truth["categories"]:
        in_image = defaultdict(list)
        for truth in ground_truth["annotations"]:
            if truth["category_id"] == category["id"]:
                in_image[truth["image_id"]].append(truth)
        if in_image:
            ranking = best_first(r for r in results if r["category_id"] == category["id"])
            yield category["id"], in_image, ranking


def closest(
    result: Record, objects: list[Record], iou: Callable[[Numbers, Numbers], float]
) -> tuple[float, int]:
    """Return the highest IoU with any of the objects, and the first position that has it."""
    overlaps = [iou(result["bbox"], truth["bbox"]) for truth in objects]
    return (max(overlaps), overlaps.index(max(overlaps))) if overlaps else (-1, -1)


def area_under(hits: list[bool], objects: int, interpolate: bool = True) -> float:
    """Each hit raises recall by 1 / objects, at the precision of its rank."""
    precisions = [found / rank for rank, found in enumerate(accumulate(hits), 1)]
    if interpolate:
        precisions = envelope(precisions)
    return sum(precision for precision, hit in zip(precisions, hits, strict=True) if hit) / objects
