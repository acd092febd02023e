"""Each evaluator, called in its fastest documented way.

An adapter takes a job, does its imports, and returns `evaluate(truth, results) -> summary`. Only
that call is timed. Imports are local so that a tool's process holds that tool alone.

`python -m benchmarks.tools TOOL JOB` is the small script that stands in for a command line.
"""

import json
import os
import sys
from functools import partial
from importlib import import_module
from types import SimpleNamespace

from benchmarks import inputs

INTERFACES = ("files", "arrays", "dicts", "drop-in", "command")


class Job(SimpleNamespace):
    """What to evaluate: `interface`, the `truth` and `results` paths, the `options` of
    `fastmap.evaluate`, and whether the files have `string_ids`."""

    @property
    def iou_type(self) -> str:
        return self.options.get("iou_type", "bbox")

    @property
    def is_lvis(self) -> bool:
        return self.options.get("protocol") == "lvis"


def set_params(evaluator, job: Job) -> None:
    if "iou_thresholds" in job.options:
        evaluator.params.iouThrs = import_module("numpy").array(job.options["iou_thresholds"])
    if "max_detections" in job.options:
        evaluator.params.maxDets = job.options["max_detections"]


def coco_api(coco, coco_eval, job: Job, integer_ids_only: bool = False):
    """The five calls that pycocotools and its look-alikes share."""

    def evaluate(truth, results):
        if job.string_ids and integer_ids_only:
            truth, results = inputs.renumbered(truth, results)
        elif isinstance(results, str):
            results = inputs.plain_path(results)
        ground_truth = coco(truth)
        style = {"lvis_style": True} if job.is_lvis else {}
        evaluator = coco_eval(ground_truth, ground_truth.loadRes(results), job.iou_type, **style)
        set_params(evaluator, job)
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
        return list(evaluator.stats)

    return evaluate


def fastmap(job: Job):
    if job.interface == "drop-in":
        from fastmap import COCO, COCOeval

        return coco_api(COCO, COCOeval, job)
    from fastmap import evaluate

    return lambda truth, results: list(evaluate(truth, results, **job.options).summary.values())


def reference(job: Job):
    from fastmap.reference import coco

    if job.is_lvis or job.interface not in ("files", "dicts"):
        sys.exit("covers neither LVIS nor this interface")
    options = {name: value for name, value in job.options.items() if name != "threads"}
    return lambda *both: list(coco(*map(inputs.parsed, both), **options).summary.values())


def pycocotools_loader():
    from pycocotools.coco import COCO

    def load(truth):
        if isinstance(truth, str):
            return COCO(truth)
        loaded = COCO()
        loaded.dataset = truth
        loaded.createIndex()
        return loaded

    return load


def pycocotools(job: Job):
    from pycocotools.cocoeval import COCOeval

    return coco_api(pycocotools_loader(), COCOeval, job)


def faster_coco_eval(job: Job):
    from faster_coco_eval import COCO, COCOeval_faster

    if job.is_lvis:
        sys.exit("its LVIS mode caps detections by class, and reports other figures")
    return coco_api(COCO, COCOeval_faster, job)


def ultrafast(job: Job):
    from ultrafast_pycocotools import COCO, COCOeval

    return coco_api(partial(COCO, verbose=False), COCOeval, job, integer_ids_only=True)


def hotcoco(job: Job):
    from hotcoco import COCO, COCOeval

    def from_arrays(truth):
        table = truth["annotations"]
        return COCO.from_arrays(
            truth["images"],
            truth["categories"],
            table["image_id"],
            table["category_id"],
            table["bbox"],
            area=table["area"],
            iscrowd=table["iscrowd"],
        )

    coco = from_arrays if job.interface == "arrays" else COCO
    return coco_api(coco, COCOeval, job, integer_ids_only=True)


def vernier(job: Job):
    from vernier import COCOeval, _core

    if job.interface == "drop-in":
        return coco_api(pycocotools_loader(), COCOeval, job, integer_ids_only=True)

    caps = {"keypoints": [20]}.get(job.iou_type, [300] if job.is_lvis else [1, 10, 100])
    caps = job.options.get("max_detections", caps)
    thresholds = job.options.get("iou_thresholds")
    settings = {"parity_mode": "strict", "use_cats": True}
    # Zero asks for every core; the default is one.
    settings["num_threads"] = job.options.get("threads", 0)
    if job.iou_type == "keypoints":
        settings["sigmas"] = {}
    with open(job.results, "rb") as file:
        lacks_boxes = job.iou_type != "bbox" and b'"bbox"' not in file.read(1 << 16)
    if lacks_boxes:
        import_module("pycocotools.mask")

    def evaluate(truth, results):
        if job.string_ids:
            truth, results = inputs.renumbered(truth, results)
        if lacks_boxes:
            results = inputs.with_boxes(results)
        elif isinstance(results, str):
            results = inputs.plain_json(results)
        dataset = vernier_dataset(truth, job)
        areas = {"dt_area": "mask"} if lacks_boxes and job.iou_type == "segm" else {}
        # This is the call behind `Evaluator.evaluate`. Whatever that cannot express takes the grid.
        if not (job.is_lvis or thresholds or areas):
            summarize = getattr(_core, f"evaluate_{job.iou_type}_summary")
            return summarize(dataset, results, max_dets=caps, **settings).stats
        curves = getattr(_core, f"evaluate_{job.iou_type}_grid")(
            dataset,
            results,
            max_dets_per_image=caps[-1],
            iou_thresholds=thresholds,
            **areas,
            **settings,
        ).accumulate(caps)
        return (
            curves.summarize_lvis(dataset, caps) if job.is_lvis else curves.summarize(caps)
        ).stats

    return evaluate


def vernier_dataset(truth, job: Job):
    import numpy as np
    from vernier.instance import CocoDataset

    from_json = CocoDataset.from_lvis_json if job.is_lvis else CocoDataset.from_json
    if isinstance(truth, str):
        return from_json(inputs.plain_json(truth))
    table = truth["annotations"]
    if job.is_lvis or job.iou_type == "keypoints":  # Its columns cannot hold all of these.
        return from_json(json.dumps(truth).encode())
    if isinstance(table, list):
        masks = (
            {"segmentation": [a["segmentation"] for a in table]} if job.iou_type == "segm" else {}
        )
        table = inputs.columns(table) | masks
    images = {key: np.array([i[key] for i in truth["images"]]) for key in ("id", "width", "height")}
    return CocoDataset.from_arrays(images, table, truth["categories"])


TOOLS = {
    "fastmap": fastmap,
    "hotcoco": hotcoco,
    "ultrafast-pycocotools": ultrafast,
    "vernier": vernier,
    "faster-coco-eval": faster_coco_eval,
    "pycocotools": pycocotools,
    "reference": reference,
}


def command(tool: str, job: Job) -> list[str]:
    """Return the command line that evaluates a job and prints its summary as JSON."""
    if tool != "fastmap":
        return [sys.executable, "-m", "benchmarks.tools", tool, json.dumps(vars(job))]
    words = [sys.executable, "-m", "fastmap", "eval", job.truth, job.results, "--json"]
    for name, value in job.options.items():
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        words += [f"--{name.replace('_', '-')}", text]
    return words


def contender(tool: str, fields: dict):
    """Set a job up for one tool, and return the call to time."""
    job = Job(**fields)
    if threads := job.options.get("threads"):
        os.environ["RAYON_NUM_THREADS"] = str(threads)
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    if job.interface == "command":
        run = import_module("benchmarks.harness").whole_process(command(tool, job))
        return lambda: printed_summary(run())

    import_module("numpy.ma")  # NumPy would load this on first use, once the clock runs.
    evaluate = TOOLS[tool](job)
    truth, results = job.truth, job.results
    if job.interface == "dicts":
        truth, results = inputs.parsed(truth), inputs.parsed(results)
    elif job.interface == "arrays":
        truth, results = inputs.arrays(truth, results)
        if tool not in ("fastmap", "hotcoco", "vernier") or (tool == "vernier" and job.is_lvis):
            truth = inputs.as_records(truth)
    return partial(evaluate, truth, results)


def printed_summary(output: str) -> list:
    if output.startswith("{"):
        return list(json.loads(output)["summary"].values())
    return json.loads(output.splitlines()[-1])


if __name__ == "__main__":
    job = Job(**json.loads(sys.argv[2]))
    print(json.dumps([float(x) for x in TOOLS[sys.argv[1]](job)(job.truth, job.results)]))
