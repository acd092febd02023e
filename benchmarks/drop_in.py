"""Time the drop-in in the ways that frameworks use it: `python -m benchmarks.drop_in [NAME ...]`.

The five usual calls from files are `python -m benchmarks --interfaces drop-in`.
"""

import argparse
import copy
import json
import pickle
from collections import defaultdict
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks import workloads
from benchmarks.harness import HEADER, race, rows, table

BATCH = 8
CLASSES = {
    "fastmap": ("fastmap.COCO", "fastmap.COCOeval"),
    "hotcoco": ("hotcoco.COCO", "hotcoco.COCOeval"),
    "ultrafast-pycocotools": ("ultrafast_pycocotools.COCO", "ultrafast_pycocotools.COCOeval"),
    "vernier": ("pycocotools.coco.COCO", "vernier.COCOeval"),
    "pycocotools": ("pycocotools.coco.COCO", "pycocotools.cocoeval.COCOeval"),
}


def classes(tool: str, with_entries: bool = False) -> list:
    import_module("numpy.ma")  # NumPy would load this on first use, once the clock runs.
    homes = (name.rpartition(".") for name in CLASSES[tool])
    coco, coco_eval = (getattr(import_module(module), name) for module, _, name in homes)
    if with_entries and tool == "ultrafast-pycocotools":  # By default it leaves `evalImgs` empty.
        coco_eval = partial(coco_eval, store_eval_imgs=True)
    return [coco, coco_eval]


def stats(evaluator) -> list[float]:
    evaluator.accumulate()
    evaluator.summarize()
    return [round(float(figure), 10) for figure in evaluator.stats]


def evaluated(coco, coco_eval, truth: str, results):
    known = coco(truth)
    evaluator = coco_eval(known, known.loadRes(results), "bbox")
    evaluator.evaluate()
    return evaluator


def from_list(tool: str, truth: str, results: str):
    """The usual calls, with the results as a list of dicts."""
    (coco, coco_eval), records = classes(tool), json.loads(Path(results).read_bytes())
    return lambda: stats(evaluated(coco, coco_eval, truth, records))


def from_array(tool: str, truth: str, results: str):
    """The usual calls, with the results as an N x 7 array."""
    import numpy as np

    (coco, coco_eval), records = classes(tool), json.loads(Path(results).read_bytes())
    lines = np.array([(r["image_id"], *r["bbox"], r["score"], r["category_id"]) for r in records])
    del records
    return lambda: stats(evaluated(coco, coco_eval, truth, lines))


def per_class(tool: str, truth: str, results: str):
    """The usual calls from files, and each class's AP from `eval`, as mmdetection takes it."""
    coco, coco_eval = classes(tool)

    def call():
        figures = stats(evaluator := evaluated(coco, coco_eval, truth, results))
        precision = evaluator.eval["precision"]
        planes = (precision[:, :, place, 0, -1] for place in range(precision.shape[2]))
        return figures, round(sum(plane[plane > -1].sum() for plane in planes), 6)

    return call


def data_loader(tool: str, truth: str, _results: str):
    """Load the ground truth, and read each image's annotations."""
    coco = classes(tool)[0]

    def call():
        known = coco(truth)
        found = [known.loadAnns(known.getAnnIds([image])) for image in sorted(known.getImgIds())]
        return sum(map(len, found))

    return call


def mask_loader(tool: str, truth: str, _results: str):
    """The same, with each image's record and its annotations' dense masks, for 500 images."""
    coco = classes(tool)[0]

    def call():
        known, rows = coco(truth), 0
        for image in sorted(known.getImgIds())[:500]:
            rows += known.loadImgs([image])[0]["height"]
            for annotation in known.loadAnns(known.getAnnIds(imgIds=[image])):
                rows += len(known.annToMask(annotation))
        return rows

    return call


def evaluate_by_hand(evaluator) -> list:
    p = evaluator.params
    evaluator._prepare()
    evaluator.ious = {(i, c): evaluator.computeIoU(i, c) for i in p.imgIds for c in p.catIds}
    match, cap = evaluator.evaluateImg, p.maxDets[-1]
    return [match(i, c, area, cap) for c in p.catIds for area in p.areaRng for i in p.imgIds]


def evaluate_as_usual(evaluator) -> list:
    evaluator.evaluate()
    return evaluator.evalImgs


def in_batches(tool: str, truth: str, results: str, step=evaluate_as_usual, pickled=False):
    """torchvision's way: evaluate each batch, gather `evalImgs`, and accumulate."""
    import numpy as np

    coco, coco_eval = classes(tool, with_entries=True)
    known, by_image = coco(truth), defaultdict(list)
    images = [image for image in known.getImgIds() if known.getAnnIds([image]) is not None]
    for record in json.loads(Path(results).read_bytes()):
        by_image[record["image_id"]].append(record)

    def call():
        evaluator, parts, seen = coco_eval(known, coco(), "bbox"), [], []
        for start in range(0, len(images), BATCH):
            batch = list(np.unique(images[start : start + BATCH]))
            records = [record for image in batch for record in by_image[image]]
            evaluator.cocoDt = coco.loadRes(known, records)
            evaluator.params.imgIds = batch
            parts.append(np.asarray(step(evaluator)).reshape(-1, 4, len(batch)))
            seen += batch
        merged = np.concatenate(parts, 2)
        merged = pickle.loads(pickle.dumps(merged)) if pickled else merged
        distinct, places = np.unique(seen, return_index=True)
        evaluator.evalImgs = list(merged[..., places].flatten())
        evaluator.params.imgIds = list(distinct)
        evaluator._paramsEval = copy.deepcopy(evaluator.params)
        return stats(evaluator)

    return call


def across_ranks(tool: str, truth: str, results: str):
    """The same, with the gathered entries pickled once, as between GPUs."""
    return in_batches(tool, truth, results, pickled=True)


def by_hand(tool: str, truth: str, results: str):
    """DETR's way: the same, but the client calls the steps of `evaluate` itself."""
    return in_batches(tool, truth, results, evaluate_by_hand)


def reading_entries(tool: str, truth: str, results: str):
    """The usual calls from files, and then a look into every entry of `evalImgs`."""
    coco, coco_eval = classes(tool, with_entries=True)

    def call():
        evaluator = evaluated(coco, coco_eval, truth, results)
        return stats(evaluator), sum(len(e["dtIds"]) for e in evaluator.evalImgs if e is not None)

    return call


def lvis_classes(tool: str, truth: str, results: str):
    """LVIS, LVISResults and LVISEval from files."""
    from benchmarks import tools

    if tool != "fastmap":
        job = {"interface": "files", "truth": truth, "results": results, "string_ids": False}
        evaluate = tools.contender(tool, {**job, "options": {"protocol": "lvis"}})
        return lambda: round(evaluate()[0], 10)
    from fastmap import LVISEval

    def call():
        evaluator = LVISEval(truth, results, "bbox")
        evaluator.run()
        return round(evaluator.get_results()["AP"], 10)

    return call


PATTERNS = {
    "list": from_list,
    "array": from_array,
    "per-class": per_class,
    "loader": data_loader,
    "mask-loader": mask_loader,
    "torchvision": in_batches,
    "torchvision-ranks": across_ranks,
    "detr": by_hand,
    "entries": reading_entries,
    "lvis": lvis_classes,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.drop_in", description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="NAME", help=f"of {', '.join(PATTERNS)}")
    parser.add_argument("--tools", nargs="+", choices=CLASSES, default=list(CLASSES))
    parser.add_argument("--workload", default="coco", help="one of boxes (default: coco)")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.patterns) - PATTERNS.keys():
        parser.error(f"there is no pattern {', '.join(unknown)}")
    for name in options.patterns or PATTERNS:
        files = workloads.files("lvis" if name == "lvis" else options.workload)
        tools = [tool for tool in options.tools if (name, tool) != ("lvis", "pycocotools")]
        figures = race({tool: (PATTERNS[name], tool, *files) for tool in tools}, options.repeats)
        expected = next(iter(figures.values())).answer
        body = [
            [
                *row,
                own.failure[:60]
                if own.failure
                else "agrees"
                if own.answer == expected
                else "differs",
            ]
            for row, own in zip(rows(figures), figures.values(), strict=True)
        ]
        print(f"## {name}\n\n{PATTERNS[name].__doc__}\n\n{table((*HEADER, 'answer'), body)}\n")


if __name__ == "__main__":
    main()
