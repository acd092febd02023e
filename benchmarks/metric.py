"""Times the training-loop metric from the first update to the result, and measures its memory.

    python -m benchmarks.metric [boxes] [small] [masks] [keypoints] [memory] [--slow]

`--slow` adds torchmetrics, which takes a minute or so. Each tool gets ready-made batches in its own
quickest form: hotcoco takes detections as one N x 7 array, or as dicts if they have keypoints.
"""

import ctypes
import gc
import json
import pickle
import sys
import tracemalloc
from collections import defaultdict
from itertools import chain
from types import ModuleType

import numpy as np

from benchmarks.harness import HEADER, measure, race, rows, table
from benchmarks.workloads import files, folder

MASK_IMAGES = 64
IOU_TYPES = {"segm": "segm", "keypoints": "keypoints"}  # By workload. The others have boxes.


def torchmetrics_own():
    """torchmetrics' class, with a stand-in for the one function that it takes from torchvision."""
    import torch
    from torchmetrics.detection import mean_ap

    def box_convert(boxes, in_fmt, out_fmt):
        first, second = boxes[:, :2], boxes[:, 2:]
        halves = {"xyxy": (first, second - first), "cxcywh": (first - second / 2, second)}
        return torch.cat(halves.get(in_fmt, (first, second)), dim=1)

    if not mean_ap._TORCHVISION_AVAILABLE:
        sys.modules["torchvision.ops"] = operations = ModuleType("torchvision.ops")
        operations.box_convert, mean_ap._TORCHVISION_AVAILABLE = box_convert, True
    return mean_ap.MeanAveragePrecision


def images_of(workload: str) -> tuple[list, list]:
    """The classes, and each image with its annotations, N x 7 results and their masks or poses."""
    kept = folder() / workload / "images.pickle"
    if not kept.exists():
        truth, results = (json.loads(path.read_bytes()) for path in files(workload))
        drawn, found = defaultdict(list), defaultdict(list)
        for records, by_image in (truth["annotations"], drawn), (results, found):
            for record in records:
                by_image[record["image_id"]].append(record)
        images = []
        for image in truth["images"][: MASK_IMAGES if workload == "segm" else None]:
            id_, own = image["id"], found[image["id"]]
            lines = [(id_, *r.get("bbox", [0] * 4), r["score"], r["category_id"]) for r in own]
            shapes = [r[key] for r in own for key in ("segmentation", "keypoints") if key in r]
            for annotation in drawn[id_] if workload != "segm" else ():
                annotation.pop("segmentation", None)
            images.append((image, drawn[id_], np.reshape(lines, (-1, 7)), shapes))
        kept.write_bytes(pickle.dumps((truth["categories"], images)))
    return pickle.loads(kept.read_bytes())


def dense(segmentations: list, image: dict) -> np.ndarray:
    from pycocotools import mask

    size = image["height"], image["width"]
    stack = np.zeros((len(segmentations), *size), bool)
    for layer, shape in zip(stack, segmentations, strict=True):
        if isinstance(shape, list):
            shape = mask.merge(mask.frPyObjects(shape, *size))
        elif isinstance(shape["counts"], list):
            shape = mask.frPyObjects(shape, *size)
        layer[:] = mask.decode(shape)
    return stack


def batches_of(workload: str, size: int, tensors: bool) -> list[tuple[list, list]]:
    predictions, targets = [], []
    for image, annotations, lines, shapes in images_of(workload)[1]:
        keys = {
            "labels": ("category_id", int),
            "iscrowd": ("iscrowd", int),
            "area": ("area", float),
        }
        target = {
            name: np.array([a[key] for a in annotations], t) for name, (key, t) in keys.items()
        }
        prediction = {"scores": lines[:, 5].astype(np.float32), "labels": lines[:, 6].astype(int)}
        if workload == "segm":
            prediction["masks"] = dense(shapes, image)
            target["masks"] = dense([each["segmentation"] for each in annotations], image)
        else:
            target["boxes"] = np.reshape([each["bbox"] for each in annotations], (-1, 4))
            if workload == "keypoints":
                prediction["keypoints"] = np.reshape(shapes, (-1, 17, 3)).astype(np.float32)
                target["keypoints"] = np.reshape([a["keypoints"] for a in annotations], (-1, 17, 3))
            else:
                prediction["boxes"] = lines[:, 1:5].astype(np.float32)
        if tensors:
            from torch import from_numpy

            for arrays in prediction, target:
                arrays.update({key: from_numpy(array) for key, array in arrays.items()})
        predictions.append(prediction)
        targets.append(target | {"image_id": image["id"]})
    return [
        (predictions[i : i + size], targets[i : i + size]) for i in range(0, len(targets), size)
    ]


def epoch(make, workload: str, size: int, tensors: bool, read):
    batches = batches_of(workload, size, tensors)

    def run() -> float:
        metric = make(box_format="xywh", iou_type=IOU_TYPES.get(workload, "bbox"))
        for batch in batches:
            metric.update(*batch)
        return read(metric.compute())

    gc.collect()
    return run


def ours(workload: str, size: int, tensors: bool):
    from fastmap import MeanAveragePrecision

    return epoch(MeanAveragePrecision, workload, size, tensors, lambda result: result.map)


def adapter(workload: str, size: int):
    from fastmap.torchmetrics import MeanAveragePrecision

    return epoch(MeanAveragePrecision, workload, size, True, lambda result: result["map"].item())


def torchmetrics(workload: str, size: int):
    return epoch(torchmetrics_own(), workload, size, True, lambda result: result["map"].item())


def hotcoco(workload: str, size: int):
    from hotcoco import StreamingEval, mask

    categories, images = images_of(workload)
    masked = workload == "segm"
    stacks = batches_of(workload, size, False) if masked else None
    batches = []
    for start in range(0, len(images), size):
        listed, annotations, lines, shapes = zip(*images[start : start + size], strict=True)
        found = np.vstack(lines)
        if workload == "keypoints":
            found = [
                {"image_id": int(id_), "score": score, "category_id": int(label), "keypoints": pose}
                for (id_, *_, score, label), pose in zip(
                    found.tolist(), chain(*shapes), strict=True
                )
            ]
        batches.append((list(listed), list(chain(*annotations)), found))

    def encoded(images: list) -> list:
        stacks = (image["masks"].view(np.uint8).transpose(1, 2, 0) for image in images)
        return [each for stack in stacks if stack.size for each in mask.encode(stack)]

    def run() -> float:
        stream = StreamingEval(categories, IOU_TYPES.get(workload, "bbox"))
        for number, batch in enumerate(batches):
            if masked:
                for annotation, shape in zip(batch[1], encoded(stacks[number][1]), strict=True):
                    annotation["segmentation"] = shape
                stream.update(*batch, segmentation=encoded(stacks[number][0]))
            else:
                stream.update(*batch)
        evaluator = stream.finalize()
        evaluator.accumulate()
        evaluator.summarize()
        return evaluator.stats[0]

    gc.collect()
    return run


def memory_use(rounds: int):
    """Feed coco several times, under new ids. Answers with bytes: kept, and the peak's growth."""
    from fastmap import MeanAveragePrecision

    batches = batches_of("coco", 16, False)

    def fed() -> MeanAveragePrecision:
        metric = MeanAveragePrecision(box_format="xywh")
        for offset in range(0, rounds * 10**7, 10**7):
            for predictions, targets in batches:
                targets = [each | {"image_id": each["image_id"] + offset} for each in targets]
                metric.update(predictions, targets)
        return metric

    def run() -> list[int]:
        if hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
            libc.malloc_trim(0)  # Or the metric would live for free in what the set-up has freed.
        growth = -measure(lambda: None)[1] + measure(lambda: fed().compute().map)[1]
        tracemalloc.start()
        metric = fed()
        metric.compute()
        gc.collect()
        detections = rounds * sum(len(each["scores"]) for batch in batches for each in batch[0])
        return [detections, tracemalloc.get_traced_memory()[0], len(pickle.dumps(metric)), growth]

    return run


def report_times(workload: str, size: int, slow: bool) -> None:
    contenders = {
        "fastmap": (ours, workload, size, False),
        "fastmap, tensors": (ours, workload, size, True),
        "fastmap.torchmetrics": (adapter, workload, size),
        "hotcoco": (hotcoco, workload, size),
    }
    if workload == "keypoints":
        del contenders["fastmap.torchmetrics"]  # torchmetrics has no such type.
    figures = race(contenders, repeats=3 if workload == "segm" else 5)
    if slow:
        figures |= race({"torchmetrics": (torchmetrics, workload, size)}, repeats=1)
    # Whole-process memory would mostly show the ready-made batches and torch itself.
    body = [
        [*line[:3], own.failure or f"{own.answer:.6f}"]
        for line, own in zip(rows(figures), figures.values(), strict=True)
    ]
    print(f"\n{workload}, batches of {size}\n\n{table((*HEADER[:3], 'AP'), body)}")


def report_memory() -> None:
    figures = race({str(rounds): (memory_use, rounds) for rounds in (1, 10)}, repeats=1)
    small, large = (np.array(own.answer) for own in figures.values())
    body = [[f"{own[0]:,}", *(f"{n / 1e6:.1f} MB" for n in own[1:])] for own in (small, large)]
    growth = (large - small)[1:] / (large - small)[0]
    body.append(["each one more", *(f"{n:.1f} B" for n in growth)])
    print("\n" + table(("detections", "kept", "pickled", "peak through compute()"), body))


if __name__ == "__main__":
    chosen = {*sys.argv[1:]} - {"--slow"} or {"boxes", "small", "masks", "keypoints", "memory"}
    if "boxes" in chosen:
        report_times("coco", 16, "--slow" in sys.argv)
        report_times("coco", 1, False)
    if "small" in chosen:
        report_times("tiny", 16, "--slow" in sys.argv)
    if "masks" in chosen:
        report_times("segm", 16, "--slow" in sys.argv)
    if "keypoints" in chosen:
        report_times("keypoints", 16, False)
    if "memory" in chosen:
        report_memory()
