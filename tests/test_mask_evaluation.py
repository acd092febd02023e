"""iou_type="segm" from input to evaluation arrays, against live pycocotools."""

import json
import pickle

import numpy as np
import pytest

import fastmap
from fastmap import analysis
from fastmap.engine.geometry import masks
from tests.mask_samples import run_lengths
from tests.scenes import assert_same_as_pycocotools, awkward_scene, pycocotools_evaluation
from tests.support import require, shared

oracle = require("pycocotools.mask")

# Random grids of a few shapes can look like a slip by chance.
pytestmark = pytest.mark.filterwarnings("ignore::fastmap.InputWarning", "ignore:__array__")

# Outlines within a unit box: whole, concave, self-crossing, and in two parts.
OUTLINES = [
    [[0, 0, 1, 0, 1, 1, 0, 1]],
    [[0, 0, 1, 0, 1, 0.3, 0.3, 0.5, 1, 0.7, 1, 1, 0, 1]],
    [[0, 0, 1, 1, 1, 0, 0, 1]],
    [[0, 0, 0.4, 0, 0.4, 1, 0, 1], [0.3, 0.1, 1, 0, 1, 1, 0.6, 0.9]],
]
HEIGHT, WIDTH = 130, 150  # Small enough to cut the larger boxes.


def compressed(segmentation):
    if isinstance(segmentation, list):
        return oracle.merge(oracle.frPyObjects(segmentation, HEIGHT, WIDTH))
    if isinstance(segmentation["counts"], list):
        return oracle.frPyObjects(segmentation, HEIGHT, WIDTH)
    return segmentation


def mask_scene(seed):
    """Masks in all three forms. Results keep their boxes only for odd seeds."""
    rng = np.random.default_rng(seed)
    truth, results = awkward_scene(seed)
    for image in truth["images"]:
        image.update(height=HEIGHT, width=WIDTH)
    for record in truth["annotations"] + results:
        box = record["bbox"]
        parts = OUTLINES[rng.choice(4, p=[0.4, 0.2, 0.1, 0.3])]
        polygons = [(np.reshape(xy, (-1, 2)) * box[2:] + box[:2]).ravel().tolist() for xy in parts]
        rle = compressed(polygons)
        record["segmentation"] = [
            polygons,
            {**rle, "counts": rle["counts"].decode()},
            {**rle, "counts": run_lengths(oracle.decode(rle))},
            {**rle, "counts": [HEIGHT * WIDTH]},
        ][rng.choice(4, p=[0.4, 0.4, 0.17, 0.03])]
    for result in results if seed % 2 == 0 else ():
        del result["bbox"]
    return truth, results


def expected(truth, results, **params):
    """pycocotools takes results only as compressed strings."""
    results = [{**result, "segmentation": compressed(result["segmentation"])} for result in results]
    return pycocotools_evaluation(truth, results, "segm", **params)


@pytest.mark.parametrize("seed", range(24))
def test_masks_agree_bit_for_bit(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(masks, "ROWS_PER_TASK", 16)
    inputs = scene = mask_scene(seed)
    if seed % 4 < 2:
        inputs = tmp_path / "truth.json", tmp_path / "results.json"
        for path, content in zip(inputs, scene, strict=True):
            path.write_text(json.dumps(content))
    result = fastmap.evaluate(*inputs, iou_type="segm", threads=1 + seed % 3)
    assert_same_as_pycocotools(result, expected(*scene))


@pytest.mark.parametrize("thresholds", [[0, 0.5], [0.01], [0.3, 0.9], [0.75], [1]])
def test_skipping_hopeless_pairs_changes_nothing_at_any_threshold(thresholds):
    for seed in range(3):
        scene = mask_scene(seed)
        result = fastmap.evaluate(
            *scene, iou_type="segm", iou_thresholds=thresholds, class_agnostic=seed == 2
        )
        evaluator = expected(*scene, iouThrs=np.array(thresholds, float), useCats=int(seed != 2))
        assert_same_as_pycocotools(result, evaluator, summary=False)


@pytest.mark.parametrize("from_files", [False, True])
def test_a_pickled_result_can_still_compare_masks(from_files, tmp_path):
    inputs = scene = mask_scene(4)
    if from_files:
        inputs = tmp_path / "truth.json", tmp_path / "results.json"
        for path, content in zip(inputs, scene, strict=True):
            path.write_text(json.dumps(content))
    result = fastmap.evaluate(*inputs, iou_type="segm")
    restored = pickle.loads(pickle.dumps(result))
    assert result.map > 0 and restored.to_dict() == result.to_dict()
    assert analysis.error_breakdown(restored).lost == analysis.error_breakdown(result).lost


def test_an_object_without_an_area_takes_its_masks():
    truth, results = mask_scene(4)
    for annotation in truth["annotations"][::2]:
        annotation["area"] = float(oracle.area(compressed(annotation["segmentation"])))
    evaluator = expected(truth, results)
    for annotation in truth["annotations"][::2]:
        del annotation["area"], annotation["bbox"]
    assert_same_as_pycocotools(fastmap.evaluate(truth, results, iou_type="segm"), evaluator)


def test_images_need_no_size_when_masks_state_their_own():
    truth, results = mask_scene(6)
    evaluator = expected(truth, results)
    for record in truth["annotations"] + results:
        record["segmentation"] = compressed(record["segmentation"])
    truth["images"] = [{"id": image["id"]} for image in truth["images"]]
    assert_same_as_pycocotools(fastmap.evaluate(truth, results, iou_type="segm"), evaluator)


def test_real_masks_agree():
    folder = shared("data/coco-val2014-100")
    names = "instances_val2014_100.json", "instances_val2014_fakesegm100_results.json"
    paths = [folder / name for name in names]
    result = fastmap.evaluate(*paths, iou_type="segm")
    assert result.map == pytest.approx(0.3195452759, abs=1e-10)
    assert_same_as_pycocotools(result, expected(*(json.loads(path.read_text()) for path in paths)))
