"""Real frameworks on two files: `python coco_clients.py CLIENT GT DT` prints figures."""

import contextlib
import io
import json
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from unittest import mock

import numpy as np


def stand_in(name, **members):
    sys.modules[name] = mock.MagicMock(__spec__=ModuleSpec(name, None), **members)


def sahi(truth, results, iou_type):
    from sahi.scripts.coco_evaluation import evaluate

    options = {"type": iou_type, "classwise": True, "return_dict": True}
    return evaluate(truth, results, **options)["eval_results"]


def by_image(path, ids):
    records = json.loads(Path(path).read_text())
    records = records["annotations"] if isinstance(records, dict) else records
    return [[record for record in records if record["image_id"] == id_] for id_ in ids]


def corners(records):
    boxes = np.array([record["bbox"] for record in records]).reshape(-1, 4)
    return np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]


def mmeval(truth, results, iou_type):
    stand_in("cv2")  # It serves other metrics, and needs system libraries.
    for framework in ("torch", "tensorflow", "jax"):  # Importing them only takes time.
        sys.modules[framework] = None
    from mmeval import COCODetection

    listed = json.loads(Path(truth).read_text())
    ids, classes = ([item["id"] for item in listed[key]] for key in ("images", "categories"))
    names = [category["name"] for category in listed["categories"]]
    metric = COCODetection(
        truth, sorted({"bbox", iou_type}), classwise=True, dataset_meta={"classes": names}
    )
    for id_, records in zip(ids, by_image(results, ids), strict=True):
        prediction = {
            "img_id": id_,
            "bboxes": corners(records),
            "scores": np.array([record["score"] for record in records]),
            "labels": np.array([classes.index(record["category_id"]) for record in records]),
        }
        if iou_type == "segm":
            prediction["masks"] = [record["segmentation"] for record in records]
        metric.add_predictions([prediction])
    return metric.compute()


def torchmetrics(truth, results, iou_type):
    import torch
    from pycocotools.coco import COCO
    from torchmetrics.detection import mean_ap

    def box_convert(boxes, in_fmt, out_fmt):
        assert in_fmt == out_fmt == "xywh"
        return boxes

    mean_ap._TORCHVISION_AVAILABLE = True
    stand_in("torchvision")
    stand_in("torchvision.ops", box_convert=box_convert)
    coco = COCO(truth)

    def tensors(records, **keys):
        keys |= {"boxes": "bbox", "labels": "category_id"}
        made = {name: torch.tensor([r[key] for r in records]) for name, key in keys.items()}
        masks = np.array([coco.annToMask(r) for r in records if iou_type == "segm"], bool)
        return made | {"labels": made["labels"].long(), "masks": torch.from_numpy(masks)}

    kinds = tuple(sorted({"bbox", iou_type}))
    metric = mean_ap.MeanAveragePrecision("xywh", kinds, class_metrics=True, extended_summary=True)
    found = [tensors(own, scores="score") for own in by_image(results, coco.imgs)]
    metric.update(found, [tensors(own, iscrowd="iscrowd") for own in by_image(truth, coco.imgs)])
    figures = metric.compute()
    ious = {key: [*map(str, v), *v.values()] for key, v in figures.items() if isinstance(v, dict)}
    return figures | ious


if __name__ == "__main__":
    with contextlib.redirect_stdout(io.StringIO()):
        figures = [globals()[sys.argv[1]](*sys.argv[2:], iou_type) for iou_type in ("bbox", "segm")]
    print(json.dumps(figures, default=lambda array: array.tolist()))
    print(sys.modules["pycocotools.coco"].COCO.__module__)
