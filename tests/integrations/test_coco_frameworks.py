"""Real frameworks give the same with and without the patch, and so does faster_coco_eval's API."""

import importlib.util
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from fastmap.compat import faster
from tests.drop_in_support import IOU_TYPES, Scene, assert_equal
from tests.lvis_support import lvis_scene
from tests.support import ROOT, missing, require

pytestmark = pytest.mark.filterwarnings("ignore::fastmap.InputWarning")


@pytest.mark.parametrize("client", ["sahi", "mmeval", "torchmetrics"])
def test_a_framework_cannot_tell_the_difference(tmp_path, client):
    if importlib.util.find_spec(client) is None:
        missing(f"the package {client}")
    scene = Scene.random(tmp_path, 3, "segm")
    script = ROOT / "tests" / "integrations" / "coco_clients.py"
    words = [script, client, scene.truth_path, scene.results_path]
    outputs = []
    for prefix in ([], ["-m", "fastmap", "run"]):
        environment = {**os.environ, "PYTHONPATH": str(ROOT)}
        command = [sys.executable, *prefix, *words]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        outputs.append(done.stdout.splitlines()[-2:])
    (real, real_home), (patched, patched_home) = outputs
    assert (real_home, patched_home) == ("pycocotools.coco", "fastmap.compat.coco")
    assert len(json.loads(real)[0]) > 8
    assert patched == real


def ultralytics_style(package, scene, caps=None, **options):
    lines, truth = [], package.COCO(scene.truth_path)
    results = truth.loadRes(scene.results_path)
    evaluator = package.COCOeval_faster(
        truth, results, iouType=scene.iou_type, print_function=lines.append, **options
    )
    evaluator.params.imgIds = truth.getImgIds()[1:]
    evaluator.params.maxDets = caps or evaluator.params.maxDets
    evaluator.evaluate()
    evaluator.accumulate()
    del lines[:]
    evaluator.summarize()
    labels = list(evaluator.stats_as_dict)
    return labels, lines, evaluator.all_stats, evaluator.stats, evaluator.eval["precision"]


@pytest.mark.parametrize("iou_type", IOU_TYPES)
@pytest.mark.parametrize("caps", [None, [2, 300]])
@pytest.mark.parametrize("seed", [3, 4])
def test_the_faster_coco_eval_names_agree(tmp_path, iou_type, caps, seed):
    scene, real = Scene.random(tmp_path, seed, iou_type), require("faster_coco_eval")
    options = {"ranges": {"low": [0, 2000], "high": [2000, 1e10]}} if caps else {}
    seen = (ultralytics_style(package, scene, caps, **options) for package in (faster, real))
    assert_equal(*seen, tolerance=1e-12)


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
@pytest.mark.parametrize("seed", range(8))
def test_lvis_style_agrees(tmp_path, iou_type, seed):
    scene, real = lvis_scene(tmp_path, seed, iou_type), require("faster_coco_eval")
    caps = [None, [300], [1, 2, 3, 4]][seed % 3]
    seen = (ultralytics_style(package, scene, caps, lvis_style=True) for package in (faster, real))
    assert_equal(*seen, tolerance=1e-12)


@pytest.mark.parametrize("iou_type", ["keypoints", "keypoints_crowd"])
@pytest.mark.parametrize("use_area", [True, False])
@pytest.mark.parametrize("seed", [1, 3])
def test_pose_options_agree(tmp_path, iou_type, use_area, seed):
    scene, real = Scene.random(tmp_path, seed, "keypoints"), require("faster_coco_eval")
    truth = scene.truth
    for place, image in enumerate(truth["images"]):
        image["crowdIndex"] = (0, 0.2, 0.5, 0.8)[place % (seed + 1)]
    scene = Scene(tmp_path, truth, scene.results, iou_type)
    # The real one leaves the hardest images' precision in `eval`.
    end = 4 if iou_type == "keypoints_crowd" else None
    seen = (ultralytics_style(each, scene, use_area=use_area)[:end] for each in (faster, real))
    assert_equal(*seen, tolerance=1e-12)


@pytest.mark.parametrize("iou_type", IOU_TYPES)
@pytest.mark.parametrize("seed", range(3))
def test_extra_calc_agrees(tmp_path, iou_type, seed):
    scene, real = Scene.random(tmp_path, seed, iou_type), require("faster_coco_eval")

    def seen(package):
        truth = package.COCO(scene.truth_path)
        results = truth.loadRes(scene.results_path)
        evaluator = package.COCOeval_faster(truth, results, iou_type, extra_calc=True)
        evaluator.run()
        pairs = evaluator.eval["matched"]
        marks = [
            record.keys() & {"tp", "fp", "fn", "gt_id", "dt_id", "iou"}
            for side in (truth, results)
            for record in side.anns.values()
        ]
        figures = evaluator.stats_as_dict | pairs
        return {name: np.array([figure]) for name, figure in figures.items()}, marks

    assert_equal(seen(faster), seen(real), tolerance=1e-12)


def test_faster_coco_eval_needs_no_accumulate_and_takes_none_for_no_filter(tmp_path):
    scene, real = Scene.random(tmp_path, 3), require("faster_coco_eval")

    def seen(package):
        truth = package.COCO(scene.truth_path)
        evaluator = package.COCOeval_faster(truth, truth.loadRes(scene.results_path), "bbox")
        evaluator.evaluate()
        evaluator.summarize()
        return evaluator.stats, truth.getAnnIds(None, None), truth.getImgIds(None, None)

    assert_equal(seen(faster), seen(real), tolerance=1e-12)
