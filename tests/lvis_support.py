"""Random LVIS data sets, and the lvis package."""

import contextlib
import sys
from types import ModuleType
from unittest import mock

import numpy as np

from tests.drop_in_support import Scene, with_masks
from tests.scenes import awkward_scene
from tests.support import require


@contextlib.contextmanager
def real_lvis():
    """It imports OpenCV only to draw, which needs system libraries, and it uses `np.float`."""
    has_opencv = "cv2" in sys.modules
    sys.modules.setdefault("cv2", ModuleType("cv2"))
    try:
        with mock.patch("logging.basicConfig"):
            package = require("lvis")
    finally:
        if not has_opencv:
            del sys.modules["cv2"]
    with mock.patch.object(np, "float", float, create=True):
        yield package


def lvis_scene(folder, seed, iou_type="bbox", awkward=True):
    """With `awkward`, some records are empty or flagged, which only the lvis package heeds."""
    rng = np.random.default_rng(seed)
    truth, results = awkward_scene(seed, images=5, classes=6, objects=30, detections=160)
    classes = [category["id"] for category in truth["categories"]]
    for category in truth["categories"]:
        category["frequency"] = "rcf"[rng.integers(3)]
    for image in truth["images"]:
        for key in ("neg_category_ids", "not_exhaustive_category_ids"):
            image[key] = [id_ for id_ in classes if rng.random() < 0.35]
    for annotation in truth["annotations"]:
        annotation["iscrowd"] *= awkward
        if awkward and rng.random() < 0.2:
            annotation.update({"ignore": 1} if rng.random() < 0.6 else {"area": 0})
    for result in results:
        if awkward and rng.random() < 0.05:
            result["bbox"][2] = 0.0
    if seed % 4 < 2:
        results.sort(key=lambda result: -result["image_id"])
    if iou_type == "segm":
        truth, results = with_masks(truth, results, seed)
    return Scene(folder, truth, results, iou_type)
