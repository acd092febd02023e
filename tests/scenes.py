"""Small random data sets, rich in what evaluators get wrong, and pycocotools' verdict on them."""

import contextlib
import copy
import io

import numpy as np

from tests.support import require


def awkward_scene(seed, images=6, classes=3, objects=40, detections=150):
    """Boxes on a coarse grid, so that IoUs, scores and areas tie and land on boundaries."""
    rng = np.random.default_rng(seed)
    image_ids = rng.choice(50, images, replace=False).tolist()
    class_ids = rng.choice(20, classes, replace=False).tolist()

    def record(i):
        # The last image has only objects and the first class only detections, or the other way.
        box = [*(rng.integers(0, 4, 2) * 16), *rng.choice([16, 32, 32, 48, 64, 96, 96, 128], 2)]
        return {
            "image_id": int(rng.choice(image_ids[: max(1, images - i % 2)])),
            "category_id": int(rng.choice(class_ids[min(i % 2, classes - 1) :])),
            "bbox": [float(number) for number in box],
        }

    annotations = [record(seed) for _ in range(rng.integers(1, objects))]
    for number, annotation in enumerate(annotations):
        area = annotation["bbox"][2] * annotation["bbox"][3] * rng.choice([1, 1, 0.5])
        annotation.update(id=number + 1, area=float(area), iscrowd=int(rng.random() < 0.15))
    results = [record(seed // 2) for _ in range(rng.integers(1, detections))]
    for result in results:
        if rng.random() < 0.5:
            target = annotations[rng.integers(len(annotations))]
            shift = rng.choice([0, 0, 0, 4, 8, rng.random()], 4)
            result.update({key: target[key] for key in ("image_id", "category_id")})
            result["bbox"] = (target["bbox"] + shift).tolist()
        result["score"] = float(rng.integers(1, 6) / 5 if seed % 3 else rng.normal())
    truth = {
        "info": {},
        "images": [{"id": id_, "width": 320, "height": 240} for id_ in image_ids],
        "categories": [{"id": id_, "name": f"class {id_}"} for id_ in class_ids],
        "annotations": annotations,
    }
    return truth, results


def with_poses(truth, results, seed, keypoints=17):
    rng = np.random.default_rng(seed)
    shape = rng.random((keypoints, 2))

    def pose(box, noise, visibility):
        points = box[:2] + shape * box[2:] + rng.normal(0, noise, shape.shape)
        return np.column_stack([points, visibility]).ravel().tolist()

    for annotation in truth["annotations"]:
        visibility = rng.integers(0, 3, keypoints) * (rng.random() < 0.8)
        annotation["keypoints"] = pose(annotation["bbox"], 0, visibility)
        annotation["num_keypoints"] = int(np.count_nonzero(visibility))
    for result in results:
        box = result["bbox"] if seed % 2 else result.pop("bbox")
        result["keypoints"] = pose(box, rng.choice([0.1, 2, 5]), rng.random(keypoints))
    return truth, results


def pycocotools_evaluation(truth, results, iou_type="bbox", **params):
    """A COCOeval that has accumulated, and summarised if its caps allow."""
    coco, cocoeval = require("pycocotools.coco"), require("pycocotools.cocoeval")
    with contextlib.redirect_stdout(io.StringIO()):
        known = coco.COCO()
        known.dataset = copy.deepcopy(truth)
        known.createIndex()
        evaluator = cocoeval.COCOeval(known, known.loadRes(copy.deepcopy(results)), iou_type)
        vars(evaluator.params).update(params)
        evaluator.evaluate()
        evaluator.accumulate()
        if "maxDets" not in params:
            evaluator.summarize()
    return evaluator


def minus_one_for_nan(values):
    return np.nan_to_num(np.asarray(values, float), nan=-1)


def assert_same_as_pycocotools(result, evaluator, summary=True):
    for name in ("precision", "recall", "scores"):
        assert np.array_equal(minus_one_for_nan(getattr(result, name)), evaluator.eval[name]), name
    if summary:
        assert minus_one_for_nan(list(result.summary.values())).tolist() == list(evaluator.stats)
