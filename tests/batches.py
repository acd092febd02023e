"""COCO data as the per-image dicts that the metric takes."""

from collections import defaultdict

import numpy as np

import fastmap

_COLUMNS = {
    "bbox": "boxes",
    "category_id": "labels",
    "score": "scores",
    "segmentation": "masks",
    **{key: key for key in ("area", "iscrowd", "difficult", "ignore")},
    **{key: key for key in ("keypoints", "num_keypoints")},
}
_IMAGE_KEYS = {
    "id": "image_id",
    "crowdIndex": "crowd_index",
    **{key: key for key in ("neg_category_ids", "not_exhaustive_category_ids")},
}


def _by_image(records, convert):
    keys = {key: name for key, name in _COLUMNS.items() if records and key in records[0]}
    images = defaultdict(lambda: {name: [] for name in keys.values()})
    for record in records:
        for key, name in keys.items():
            images[record["image_id"]][name].append(record[key])
    return lambda id_: {name: convert(values) for name, values in images[id_].items()}


def per_image(truth, results, convert=np.array):
    """A (prediction, target) pair for each listed image, with boxes as xywh."""
    predictions, targets = _by_image(results, convert), _by_image(truth["annotations"], convert)
    return [
        (
            predictions(image["id"]),
            targets(image["id"])
            | {n: image[key] for key, n in _IMAGE_KEYS.items() if key in image},
        )
        for image in truth["images"]
    ]


def metric_for(truth, *arguments, **options):
    names = {category["id"]: category["name"] for category in truth["categories"]}
    options = {"box_format": "xywh", "class_names": names, **options}
    return fastmap.MeanAveragePrecision(*arguments, **options)


def feed(metric, pairs, size=None):
    size = size or max(1, len(pairs))
    for start in range(0, len(pairs), size):
        metric.update(*map(list, zip(*pairs[start : start + size], strict=True)))
    return metric


def in_id_order(results):
    """Where equal scores go by input order, the metric's input order is that of the ids."""
    return sorted(results, key=lambda r: (isinstance(r["image_id"], str), r["image_id"]))


def assert_identical(result, expected):
    assert result.to_dict() | {"warnings": []} == expected.to_dict() | {"warnings": []}
    for name in ("precision", "recall", "scores"):
        assert np.array_equal(getattr(result, name), getattr(expected, name), equal_nan=True), name
