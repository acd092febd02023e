"""Awkward inputs for every protocol and kind of shape, and helpers for the tests of analyses."""

import numpy as np

import fastmap
from fastmap.sample import sample
from tests.scenes import awkward_scene, with_poses

ODD_NAMES = [
    "</script>",
    "$\\oops{$",
    "=1+1",
    " @SUM(A1)",
    "\x1b[2J",
    "猫",
    'a, "b"',
    "{{ 7 * 7 }}",
]
CASES = {
    **{name: {"protocol": name} for name in fastmap.PROTOCOLS},
    "lvis": {"protocol": "lvis", "max_per_image": 12},
    "lvis-fixed": {"protocol": "lvis-fixed", "max_per_class": 15},
    "half-groups": {"protocol": "openimages", "group_weight": 0.5},
    "segm": {"iou_type": "segm"},
    "keypoints": {"iou_type": "keypoints"},
    "agnostic": {"class_agnostic": True},
    "low-caps": {"max_detections": [1, 2, 4]},
    "many-lanes": {"iou_thresholds": np.arange(4, 44) / 50},
}


def case(name, seed):
    """Ground truth, results grouped by image in id order, and the options of `evaluate`."""
    truth, results = awkward_scene(seed)
    rng, class_ids = np.random.default_rng(seed), [c["id"] for c in truth["categories"]]
    for result in results:
        if rng.random() < 0.2:
            result["category_id"] = int(rng.choice(class_ids))
    for image in truth["images"]:
        drawn = {a["category_id"] for a in truth["annotations"] if a["image_id"] == image["id"]}
        image["neg_category_ids"] = [c for c in class_ids if c not in drawn and rng.random() < 0.5]
        image["not_exhaustive_category_ids"] = [c for c in drawn if rng.random() < 0.2]
        image.update(crowdIndex=rng.random(), file_name=f"{image['id']}.jpg")
    for category, frequency in zip(truth["categories"], "rcf", strict=True):
        category["frequency"] = frequency
    if name in ("keypoints", "crowdpose"):
        with_poses(truth, results, seed, 14 if name == "crowdpose" else 17)
    if name == "segm":
        for record in (*truth["annotations"], *results):
            x, y, w, h = record["bbox"]
            record["segmentation"] = [[x, y, x + w, y, x + w, y + h, x, y + h / 2]]
    return truth, sorted(results, key=lambda result: result["image_id"]), CASES[name]


def evaluated(name, seed):
    truth, results, options = case(name, seed)
    return truth, results, fastmap.evaluate(truth, results, **options)


def from_the_metric(truth, results):
    """The result of the training-loop metric, which keeps no inputs."""

    def batch(records, **keys):
        images = sorted(image["id"] for image in truth["images"])
        own = ([r for r in records if r["image_id"] == image] for image in images)
        keys |= {"boxes": "bbox", "labels": "category_id"}
        return [
            {name: np.array([r[key] for r in rows]) for name, key in keys.items()} for rows in own
        ]

    names = {category["id"]: category["name"] for category in truth["categories"]}
    metric = fastmap.MeanAveragePrecision(box_format="xywh", class_names=names)
    metric.update(
        batch(results, scores="score"), batch(truth["annotations"], area="area", iscrowd="iscrowd")
    )
    return metric.compute()


def records(columns):
    lists = [column.tolist() for column in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def oddly_named():
    """A sample whose class and file names mean something to a page, plot, terminal or sheet."""
    truth, results = sample(20, classes=len(ODD_NAMES), objects_per_image=30)
    for category, name in zip(truth["categories"], ODD_NAMES, strict=True):
        category["name"] = name
    for image in truth["images"]:
        image["file_name"] = "<img src=x onerror=\"document.title='run'\">.jpg"
    return truth, results
