"""Tables as plain Python values, so that two readings can be compared."""

import json
import math

from fastmap.formats.coco import JsonBytes
from fastmap.tables import Masks


def text(value, **options):
    return JsonBytes("input.json", json.dumps(value, **options).encode())


def listed(array):
    def without_nan(value):
        if isinstance(value, list):
            return [without_nan(item) for item in value]
        return None if math.isnan(value) else value

    return None if array is None else without_nan(array.tolist())


def segmentations(masks):
    def segmentation(kind, size, start, stop):
        if kind == Masks.POLYGONS:
            return [listed(masks.numbers[a:b]) for a, b in masks.parts[start:stop]]
        if kind == Masks.RUNS:
            return {"size": size, "counts": listed(masks.numbers[start:stop])}
        if kind == Masks.TEXT:
            return {"size": size, "counts": masks.text[start:stop].tobytes().decode()}
        return None

    rows = zip(masks.kinds, masks.sizes.tolist(), *masks.spans.T, strict=True)
    return [segmentation(*row) for row in rows]


def plain_records(records):
    names = ["boxes", "scores", "areas", "crowd", "difficult", "ignore"]
    names += ["keypoints", "keypoint_counts"]
    return {
        "image_ids": records.image_ids.tolist(),
        "category_ids": records.category_ids.tolist(),
        "masks": records.masks and segmentations(records.masks),
        "names": [records.locate(row) for row in range(len(records))],
        **{name: listed(getattr(records, name)) for name in names},
    }


def plain_truth(truth):
    def pairs(labels):
        if labels is None:
            return None
        return list(zip(labels.image_ids.tolist(), labels.category_ids.tolist(), strict=True))

    return {
        "images": truth.images.ids.tolist(),
        "file_names": truth.images.names and list(truth.images.names),
        "sizes": listed(truth.images.sizes),
        "crowd_index": listed(truth.images.crowd_index),
        "categories": truth.categories.ids.tolist(),
        "category_names": truth.categories.names,
        "frequencies": truth.categories.frequencies,
        "absent": pairs(truth.absent),
        "not_exhaustive": pairs(truth.not_exhaustive),
        **plain_records(truth.objects),
    }
