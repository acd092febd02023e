"""The named workloads, and their files: `python -m benchmarks.workloads [NAME ...]` writes them.

Files go to NAME/gt.json and NAME/dt.json under .workloads/, or under $FASTMAP_WORKLOADS.
$FASTMAP_DRAW numbers another draw of the same shapes, on which nothing has been tuned.
"""

import gzip
import json
import os
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.generators import CHUNK, Data, boxes, keypoints, lvis, masks, rounded
from benchmarks.harness import ROOT
from fastmap.sample import Record, Scene


def dumped(records: Iterator[Record], indent: int | None = None) -> Iterator[str]:
    """Yield the text that `json.dump` writes for a list, from its much quicker one-shot encoder."""
    opening, separator, closing = ("[", ", ", "]") if indent is None else ("[\n", ",\n", "\n]")
    while chunk := list(islice(records, CHUNK)):
        yield opening + json.dumps(chunk, indent=indent).strip("[]\n")
        opening = separator
    yield closing if opening == separator else "[]"


def draw() -> int:
    return int(os.environ.get("FASTMAP_DRAW", 0))


@dataclass(frozen=True)
class Workload:
    generate: partial[Data]
    options: dict[str, Any] = field(default_factory=dict)  # Keywords of `fastmap.evaluate`.
    results_name: str = "dt.json"
    indent: int | None = None
    string_ids: bool = False

    def write(self, truth_path: Path, results_path: Path) -> None:
        truth, results = self.generate(seed=self.generate.keywords["seed"] + 1000 * draw())
        truth_path.parent.mkdir(parents=True, exist_ok=True)
        truth_path.write_text(json.dumps(truth, indent=self.indent))
        if results_path.suffix == ".jsonl":
            text = (json.dumps(record) + "\n" for record in results)
        else:
            text = dumped(results, self.indent)
        # The results appear last and at once, so an interrupted run leaves nothing to be trusted.
        unfinished = results_path.with_suffix(".part")
        opener = partial(gzip.open, compresslevel=6) if results_path.suffix == ".gz" else open
        with opener(unfinished, "wt") as file:
            file.writelines(text)
        unfinished.replace(results_path)


def shuffled(**options) -> Data:
    truth, results = boxes(**options)
    records = list(results)
    random.Random(options["seed"]).shuffle(records)
    return truth, iter(records)


def with_string_ids(**options) -> Data:
    truth, results = boxes(**options)
    for image in truth["images"]:
        image["id"] = f"frame_{image['id']}"
    for annotation in truth["annotations"]:
        annotation["image_id"] = f"frame_{annotation['image_id']}"
    return truth, ({**result, "image_id": f"frame_{result['image_id']}"} for result in results)


def float64_scores(scene: Scene) -> Scene:
    return replace(scene, detection_score=scene.detection_score.astype(float) ** 0.9)


def equal_scores(scene: Scene) -> Scene:
    return replace(scene, detection_score=np.ones_like(scene.detection_score))


MAIN = {
    "tiny": Workload(partial(boxes, images=100, seed=1)),
    "coco": Workload(partial(boxes, images=5000, seed=2)),
    "rounded": Workload(partial(boxes, rounded, images=5000, seed=3, detections_per_image=150)),
    "dense": Workload(
        partial(
            boxes,
            images=2000,
            seed=4,
            classes=1,
            objects_per_image=150,
            detections_per_image=300,
            image_size=(1280, 960),
            dense=True,
        )
    ),
    "large": Workload(partial(boxes, images=50_000, seed=5, classes=365, objects_per_image=15.5)),
    "segm": Workload(
        partial(masks, images=5000, seed=6, detections_per_image=40, image_size=(640, 480)),
        {"iou_type": "segm"},
    ),
    "keypoints": Workload(
        partial(keypoints, images=5000, seed=7, objects_per_image=2.2, detections_per_image=20),
        {"iou_type": "keypoints"},
    ),
    "lvis": Workload(
        partial(
            lvis,
            images=20_000,
            seed=8,
            classes=1203,
            objects_per_image=12.3,
            detections_per_image=300,
        ),
        {"protocol": "lvis"},
    ),
}

ODD = {
    "shuffled": Workload(partial(shuffled, images=5000, seed=11)),
    "indented": Workload(partial(boxes, images=5000, seed=12), indent=2),
    "json-lines": Workload(partial(boxes, images=5000, seed=13), results_name="dt.jsonl"),
    "gzip": Workload(partial(boxes, images=5000, seed=14), results_name="dt.json.gz"),
    "string-ids": Workload(partial(with_string_ids, images=5000, seed=15), string_ids=True),
    "float64-scores": Workload(partial(boxes, float64_scores, images=5000, seed=16)),
    "equal-scores": Workload(partial(boxes, equal_scores, images=5000, seed=17)),
    "one-class": Workload(partial(boxes, images=5000, seed=18, classes=1)),
    "10000-classes": Workload(partial(boxes, images=5000, seed=19, classes=10_000)),
    "one-image": Workload(
        partial(
            boxes,
            images=1,
            seed=20,
            classes=1,
            objects_per_image=20_000,
            detections_per_image=20_000,
            image_size=(8000, 8000),
            dense=True,
        ),
        {"max_detections": [1, 10, 20_000]},
    ),
    "100-thresholds": Workload(
        partial(boxes, images=5000, seed=21), {"iou_thresholds": (np.arange(1, 101) / 100).tolist()}
    ),
    "4k-masks": Workload(
        partial(masks, images=500, seed=22, detections_per_image=40, image_size=(3840, 2160)),
        {"iou_type": "segm"},
    ),
    "one-thread": Workload(partial(boxes, images=5000, seed=23), {"threads": 1}),
    "segm-with-boxes": Workload(
        partial(MAIN["segm"].generate, with_boxes=True, seed=24), {"iou_type": "segm"}
    ),
    "keypoints-with-boxes": Workload(
        partial(MAIN["keypoints"].generate, with_boxes=True, seed=25), {"iou_type": "keypoints"}
    ),
}

WORKLOADS = MAIN | ODD


def folder() -> Path:
    home = Path(os.environ.get("FASTMAP_WORKLOADS", ROOT / ".workloads"))
    return home / f"draw-{draw()}" if draw() else home


def files(name: str) -> tuple[Path, Path]:
    """Return the paths of a workload's ground truth and results, writing them if they are new."""
    workload = WORKLOADS[name]
    paths = folder() / name / "gt.json", folder() / name / workload.results_name
    if not all(path.exists() for path in paths):
        print(f"Writing the {name} workload to {folder() / name}", file=sys.stderr)
        workload.write(*paths)
    return paths


if __name__ == "__main__":
    for name in sys.argv[1:] or MAIN:
        files(name)
