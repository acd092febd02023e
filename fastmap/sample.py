"""Seeded COCO ground truth, with results that look like a detector's.

A few classes are common and most are rare, and the objects of an image share a handful of them.
The results hold hits of varying quality, duplicates, confused classes and background boxes, with
scores that follow quality only loosely.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

Record = dict[str, Any]

PHOTO_SIZES = ((640, 480), (640, 427), (480, 640), (500, 375), (427, 640), (640, 360), (612, 612))
CLASSES_PER_IMAGE = 8
CROWD_SHARE = 0.012
HARMONICS = np.arange(2, 8)


@dataclass(frozen=True)
class Scene:
    """A sample as arrays. `*_image` and `*_class` hold positions, not ids; boxes are xywh."""

    seed: int
    image_ids: np.ndarray
    image_sizes: np.ndarray
    class_ids: np.ndarray
    object_image: np.ndarray
    object_class: np.ndarray
    object_box: np.ndarray
    object_shape: np.ndarray
    object_is_crowd: np.ndarray
    detection_image: np.ndarray
    detection_class: np.ndarray
    detection_box: np.ndarray
    detection_score: np.ndarray
    detection_source: np.ndarray  # The object that a detection was aimed at, or -1.
    detection_error: np.ndarray  # How far off it is, as a share of that object's size.


def sample(images: int = 100, seed: int = 0, **options: Any) -> tuple[Record, list[Record]]:
    """Return a COCO ground truth and a list of box results. The options are those of `scene`."""
    drawn = scene(images, seed, **options)
    return ground_truth(drawn), results(drawn)


def scene(
    images: int = 100,
    seed: int = 0,
    *,
    classes: int = 80,
    objects_per_image: float = 7.4,
    detections_per_image: int = 100,
    image_size: tuple[int, int] | None = None,
    dense: bool = False,
) -> Scene:
    """Draw a sample. `dense` gives every image the same number of small objects, as on a shelf."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice(np.array([image_size] if image_size else PHOTO_SIZES), images)
    popularity = rng.permutation(np.arange(1, classes + 1) ** -0.9)
    popularity /= popularity.sum()
    themes = rng.choice(classes, (images, CLASSES_PER_IMAGE), p=popularity)

    def likely_class(image: np.ndarray) -> np.ndarray:
        return themes[image, (rng.geometric(0.4, len(image)) - 1) % CLASSES_PER_IMAGE]

    def random_box(image: np.ndarray) -> np.ndarray:
        side, spread = (0.6 / objects_per_image**0.5, 0.3) if dense else (0.13, 0.95)
        share = side * rng.lognormal(0, spread, (len(image), 1))
        share = share * rng.lognormal(0, 0.3, (len(image), 2))
        extent = share.clip(0.008, 0.98) * sizes[image]
        return np.hstack([rng.random(extent.shape) * (sizes[image] - extent), extent])

    if dense:
        counts = np.full(images, round(objects_per_image))
    else:
        clutter = rng.gamma(1.3, size=images)
        counts = rng.multinomial(round(images * objects_per_image), clutter / clutter.sum())
    object_image = np.repeat(np.arange(images), counts)
    object_class = likely_class(object_image)
    object_box = random_box(object_image).round(2)

    # Every detection starts as background. An image's first ones then aim at one object each, and
    # some of the rest at any of its objects, as duplicates.
    image, slot = np.divmod(np.arange(images * detections_per_image), detections_per_image or 1)
    stray_class = rng.choice(classes, len(image), p=popularity)
    label = np.where(rng.random(len(image)) < 0.5, likely_class(image), stray_class)
    box = random_box(image)
    logit = rng.normal(-3.2, 1.1, len(image))

    is_first = slot < counts[image]
    aim_chance = np.where(is_first, 0.88, np.minimum(0.45, 0.06 * counts[image]))
    aimed = np.flatnonzero(rng.random(len(image)) < aim_chance)
    nth = np.where(is_first, slot, rng.integers(np.maximum(counts[image], 1)))[aimed]
    target = (counts.cumsum() - counts)[image[aimed]] + nth
    extent = object_box[target, 2:]
    error = np.where(is_first[aimed], 0.05, 0.17) * rng.lognormal(0, 0.6, len(aimed))
    error *= (60 / extent.mean(axis=1)) ** 0.2
    corners = object_box[target] + np.hstack([np.zeros_like(extent), object_box[target, :2]])
    corners += rng.normal(size=corners.shape) * error[:, None] * np.tile(extent, 2)
    corners = corners.clip(0, np.tile(sizes[image[aimed]], 2))
    low, high = corners[:, :2], corners[:, 2:]
    box[aimed] = np.hstack([np.minimum(low, high), np.abs(high - low)])
    is_confused = rng.random(len(aimed)) < np.where(is_first[aimed], 0.08, 0.35)
    label[aimed] = np.where(is_confused, stray_class[aimed], object_class[target])
    confidence = np.where(is_first[aimed], 0.6, -2.6) - 0.9 * np.log(error / 0.08) - is_confused
    logit[aimed] = rng.normal(confidence, 1.3)
    source, errors = np.full(len(image), -1), np.ones(len(image))
    source[aimed], errors[aimed] = target, error

    best_first = np.lexsort((-logit, image))
    return Scene(
        seed=seed,
        image_ids=rng.choice(max(580_000, 4 * images), images, replace=False) + 1,
        image_sizes=sizes,
        class_ids=np.arange(classes) * 9 // 8 + 1,
        object_image=object_image,
        object_class=object_class,
        object_box=object_box,
        object_shape=rng.normal(0, 0.3, (len(object_image), 2, len(HARMONICS))) / HARMONICS,
        object_is_crowd=rng.random(len(object_image)) < CROWD_SHARE,
        detection_image=image,
        detection_class=label[best_first],
        detection_box=box[best_first].astype(np.float32),
        detection_score=(1 / (1 + np.exp(-logit[best_first]))).astype(np.float32),
        detection_source=source[best_first],
        detection_error=errors[best_first],
    )


def outlines(boxes: np.ndarray, shapes: np.ndarray) -> tuple[list[list[float]], np.ndarray]:
    """Return a lobed polygon that fills each box, and its area. Larger boxes get more vertices."""
    counts = (6 + 2.1 * boxes[:, 2:].mean(axis=1) ** 0.5).astype(int)
    starts = counts.cumsum() - counts
    owner = np.repeat(np.arange(len(boxes)), counts)
    step = np.arange(len(owner)) - starts[owner]
    angle = 2 * np.pi * step / counts[owner]
    log_radius = np.zeros(len(owner))
    for harmonic, (along, across) in zip(HARMONICS, shapes.transpose(2, 1, 0), strict=True):
        log_radius += along[owner] * np.cos(harmonic * angle)
        log_radius += across[owner] * np.sin(harmonic * angle)
    points = np.exp(log_radius)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
    points = (points - low[owner]) / (high - low)[owner] * boxes[owner, 2:] + boxes[owner, :2]
    points = points.round(2)

    following = points[starts[owner] + (step + 1) % counts[owner]]
    cross = points[:, 0] * following[:, 1] - points[:, 1] * following[:, 0]
    numbers = points.ravel().tolist()
    bounds = [*(2 * starts).tolist(), len(numbers)]
    return [numbers[a:b] for a, b in pairwise(bounds)], np.abs(np.add.reduceat(cross, starts)) / 2


def crowd_mask(box: list[float], width: int, height: int) -> tuple[Record, int]:
    """Return the ellipse in a box as plain run lengths, which crowds use, and its area."""
    x, y, w, h = box
    columns = np.arange(int(x), int(x + w))
    reach = h / 2 * np.sqrt((1 - ((columns + 0.5 - x) / w * 2 - 1) ** 2).clip(0))
    rows = np.column_stack([y + h / 2 - reach, y + h / 2 + reach + 1]).astype(int).clip(0, height)
    edges = (rows + height * columns[:, None]).ravel()
    runs = np.diff(edges, prepend=0, append=width * height)
    return {"counts": runs.tolist(), "size": [height, width]}, int(runs[1::2].sum())


def annotations(drawn: Scene) -> list[Record]:
    """Return one COCO annotation per object, in the scene's order."""
    polygons, areas = outlines(drawn.object_box, drawn.object_shape)
    records: list[Record] = [
        {
            "segmentation": [polygon],
            "area": area,
            "iscrowd": 0,
            "image_id": image_id,
            "bbox": box,
            "category_id": class_id,
            "id": position + 1,
        }
        for position, (polygon, area, image_id, box, class_id) in enumerate(
            zip(
                polygons,
                areas.tolist(),
                drawn.image_ids[drawn.object_image].tolist(),
                drawn.object_box.tolist(),
                drawn.class_ids[drawn.object_class].tolist(),
                strict=True,
            )
        )
    ]
    for position in np.flatnonzero(drawn.object_is_crowd):
        width, height = drawn.image_sizes[drawn.object_image[position]].tolist()
        mask, area = crowd_mask(records[position]["bbox"], width, height)
        records[position].update(segmentation=mask, area=area, iscrowd=1)
    return records


def ground_truth(drawn: Scene, records: list[Record] | None = None) -> Record:
    """Return the ground truth of a scene, with `records` in place of its annotations if given."""
    records = annotations(drawn) if records is None else records
    images = [
        {
            "license": 1,
            "file_name": f"{image_id:012}.jpg",
            "coco_url": f"http://images.example.org/val2017/{image_id:012}.jpg",
            "height": height,
            "width": width,
            "date_captured": f"2013-11-{14 + image_id % 11} 17:02:{image_id % 60:02}",
            "flickr_url": f"http://farm4.example.org/3775/{image_id * 7919}_{image_id:010x}_z.jpg",
            "id": image_id,
        }
        for image_id, (width, height) in zip(
            drawn.image_ids.tolist(), drawn.image_sizes.tolist(), strict=True
        )
    ]
    # COCO's own annotations are not grouped by image either.
    order = np.random.default_rng(drawn.seed).permutation(len(records))
    return {
        "info": {"description": "A generated sample", "version": f"seed {drawn.seed}"},
        "licenses": [{"url": "https://opensource.org/license/mit", "id": 1, "name": "MIT"}],
        "images": images,
        "annotations": [records[position] for position in order.tolist()],
        "categories": [
            {
                "supercategory": f"group {class_id // 10}",
                "id": class_id,
                "name": f"class {class_id}",
            }
            for class_id in drawn.class_ids.tolist()
        ],
    }


def results(drawn: Scene, rows: slice = slice(None)) -> list[Record]:
    """Return the detections of a scene as COCO box results, each image's best first."""
    return [
        {"image_id": image_id, "category_id": class_id, "bbox": box, "score": score}
        for image_id, class_id, box, score in zip(
            drawn.image_ids[drawn.detection_image[rows]].tolist(),
            drawn.class_ids[drawn.detection_class[rows]].tolist(),
            drawn.detection_box[rows].tolist(),
            drawn.detection_score[rows].tolist(),
            strict=True,
        )
    ]
