"""Seeded ground truth and results for each kind of workload, built on `fastmap.sample`.

Results come as iterators, so that millions of records never sit in memory at once.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from fastmap import sample
from fastmap.sample import Record, Scene

Data = tuple[Record, Iterator[Record]]

CHUNK = 20_000

# An upright person inside a unit box: COCO's 17 keypoints, as name, x and y.
POSE = [("nose", 0.5, 0.1)] + [
    (f"{side}_{joint}", 0.5 + sign * reach, y)
    for joint, reach, y in [
        ("eye", 0.04, 0.08),
        ("ear", 0.09, 0.09),
        ("shoulder", 0.22, 0.23),
        ("elbow", 0.32, 0.39),
        ("wrist", 0.33, 0.52),
        ("hip", 0.14, 0.54),
        ("knee", 0.15, 0.73),
        ("ankle", 0.15, 0.92),
    ]
    for side, sign in [("left", 1), ("right", -1)]
]


def in_chunks(scene: Scene, records: Callable[[Scene, slice], list[Record]]) -> Iterator[Record]:
    starts = range(0, len(scene.detection_score), CHUNK)
    return chain.from_iterable(records(scene, slice(start, start + CHUNK)) for start in starts)


def boxes(edit: Callable[[Scene], Scene] = lambda scene: scene, **options) -> Data:
    scene = edit(sample.scene(**options))
    return sample.ground_truth(scene), in_chunks(scene, sample.results)


def rounded(scene: Scene) -> Scene:
    """Keep three decimals, which ties many scores."""
    return replace(
        scene,
        detection_box=scene.detection_box.astype(float).round(3),
        detection_score=scene.detection_score.astype(float).round(3),
    )


def shaped(result: Record, with_box: bool, **shape) -> Record:
    """Give a box result a mask or keypoints. COCO's format drops the box; frameworks keep it."""
    if not with_box:
        del result["bbox"]
    score = result.pop("score")
    return {**result, **shape, "score": score}


def masks(with_boxes: bool = False, **options) -> Data:
    from pycocotools.mask import frPyObjects

    scene = sample.scene(**options)
    width, height = options["image_size"]
    rng = np.random.default_rng(scene.seed)
    # Background detections, whose source is -1, borrow the last object's shape and blur it most.
    shapes = scene.object_shape[scene.detection_source]
    blur = np.minimum(0.4 * scene.detection_error, 0.1)
    shapes = shapes + rng.normal(size=shapes.shape) * blur[:, None, None]

    def records(scene: Scene, rows: slice) -> list[Record]:
        polygons, _ = sample.outlines(scene.detection_box[rows].astype(float), shapes[rows])
        return [
            shaped(result, with_boxes, segmentation={**mask, "counts": mask["counts"].decode()})
            for result, mask in zip(
                sample.results(scene, rows), frPyObjects(polygons, height, width), strict=True
            )
        ]

    return sample.ground_truth(scene), in_chunks(scene, records)


def keypoints(with_boxes: bool = False, **options) -> Data:
    scene = sample.scene(classes=1, **options)
    rng = np.random.default_rng(scene.seed)
    upright = np.array([point for _, *point in POSE])

    def placed(poses: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        return boxes[:, None, :2] + poses * boxes[:, None, 2:]

    poses = rng.normal(upright, 0.07, (len(scene.object_box), *upright.shape)).clip(0, 1)
    # As in COCO, crowds and small people have no keypoints, and the others lack some.
    has_pose = ~scene.object_is_crowd & (scene.object_box[:, 2:].prod(axis=1) > 50**2)
    visibility = rng.choice(3, (*poses.shape[:2], 1), p=[0.3, 0.1, 0.6]) * has_pose[:, None, None]
    labelled = np.dstack([placed(poses, scene.object_box) * (visibility > 0), visibility])
    annotations = sample.annotations(scene)
    for annotation, points in zip(annotations, labelled.astype(int), strict=True):
        annotation["num_keypoints"] = int(np.count_nonzero(points[:, 2]))
        annotation["keypoints"] = points.ravel().tolist()
    truth = sample.ground_truth(scene, annotations)
    truth["categories"][0].update(name="person", keypoints=[name for name, *_ in POSE], skeleton=[])

    source = scene.detection_source
    guessed = np.where((source >= 0)[:, None, None], poses[source], upright)
    guessed = rng.normal(guessed, np.minimum(0.4 * scene.detection_error, 0.1)[:, None, None])
    predicted = np.dstack([placed(guessed, scene.detection_box), rng.random(guessed.shape[:2])])

    def records(scene: Scene, rows: slice) -> list[Record]:
        points = predicted[rows].astype(np.float32).reshape(-1, 3 * len(POSE)).tolist()
        return [
            shaped(result, with_boxes, keypoints=numbers)
            for result, numbers in zip(sample.results(scene, rows), points, strict=True)
        ]

    return truth, in_chunks(scene, records)


def lvis(**options) -> Data:
    """Federated labels: each image lists a few absent classes and a few incomplete ones."""
    scene = sample.scene(**options)
    scene = replace(
        scene,
        class_ids=np.arange(len(scene.class_ids)) + 1,
        object_is_crowd=np.zeros_like(scene.object_is_crowd),
    )
    rng = np.random.default_rng(scene.seed)
    truth = sample.ground_truth(scene)

    present: dict[int, set[int]] = {image["id"]: set() for image in truth["images"]}
    for annotation in truth["annotations"]:
        del annotation["iscrowd"]
        present[annotation["image_id"]].add(annotation["category_id"])
    for image in truth["images"]:
        shown = present[image["id"]]
        checked = rng.choice(scene.class_ids, rng.poisson(11)).tolist()
        image["neg_category_ids"] = sorted(set(checked) - shown)
        image["not_exhaustive_category_ids"] = [c for c in sorted(shown) if rng.random() < 0.08]

    # LVIS has 337 rare, 461 common and 405 frequent classes.
    instances = np.bincount(scene.object_class, minlength=len(scene.class_ids))
    rarity = instances.argsort(kind="stable").argsort() / len(instances)
    for category, count, rank in zip(truth["categories"], instances.tolist(), rarity, strict=True):
        frequency = "r" if rank < 337 / 1203 else "c" if rank < 798 / 1203 else "f"
        category.update(frequency=frequency, instance_count=count)
    return truth, in_chunks(scene, sample.results)
