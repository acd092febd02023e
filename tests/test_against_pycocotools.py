import json

import numpy as np
import pytest

import fastmap
from fastmap import curves, evaluation, threads
from fastmap.engine import matching, ordering
from fastmap.engine.geometry import Shapes
from fastmap.sample import sample
from tests.scenes import (
    assert_same_as_pycocotools,
    awkward_scene,
    pycocotools_evaluation,
    with_poses,
)
from tests.support import shared

# Random grids of a few boxes can look like a slip by chance.
pytestmark = pytest.mark.filterwarnings("ignore::fastmap.InputWarning")


@pytest.fixture
def tiny_tasks(monkeypatch):
    """Make small inputs take the paths that split work between threads."""
    monkeypatch.setattr(threads, "_FEWEST_ROWS_PER_THREAD", 7)
    monkeypatch.setattr(ordering, "_ROWS_PER_TASK", 4)
    monkeypatch.setattr(curves, "_HITS_PER_TASK", 4)
    even_groups = matching.even_groups
    monkeypatch.setattr(matching, "even_groups", lambda starts, _: even_groups(starts, 11))


@pytest.mark.parametrize("seed", range(60))
def test_boxes_agree_bit_for_bit(seed):
    scene = awkward_scene(seed)
    assert_same_as_pycocotools(fastmap.evaluate(*scene), pycocotools_evaluation(*scene))


@pytest.mark.parametrize("thread_count", [1, 2, 5])
@pytest.mark.parametrize("seed", range(4))
def test_the_thread_count_changes_nothing(seed, thread_count, tiny_tasks):
    scene = awkward_scene(seed)
    result = fastmap.evaluate(*scene, threads=thread_count)
    assert_same_as_pycocotools(result, pycocotools_evaluation(*scene))


@pytest.mark.parametrize("protocol", ["coco", "lvis", "lvis-fixed"])
def test_surveying_equals_checking_stage_by_stage(protocol, monkeypatch, tiny_tasks):
    truth, results = awkward_scene(5, detections=3000)
    assert len(results) > 600  # Each thread fills several blocks.
    results[3]["bbox"][2], results[300]["bbox"][3], results[-1]["bbox"][2] = 0, -1, -8
    results[4]["category_id"] = results[-2]["category_id"] = 999
    surveyed = fastmap.evaluate(truth, results, protocol, threads=2)
    monkeypatch.setattr(evaluation, "survey_boxes", lambda *_: None)
    plain = fastmap.evaluate(truth, results, protocol, threads=2)
    assert surveyed.evaluation.shapes.detection_areas is None
    assert np.array_equal(surveyed.precision, plain.precision, equal_nan=True)
    assert surveyed.warnings == plain.warnings and "2 in all" in plain.warnings[0]


@pytest.mark.parametrize(
    "change", [{"image_id": 777}, {"category_id": 1.5}, {"score": np.nan}, {"x": np.inf}]
)
def test_surveying_changes_no_error(change, monkeypatch, tiny_tasks):
    truth, results = awkward_scene(5, detections=3000)
    rows = np.array([[r["image_id"], *r["bbox"], r["score"], r["category_id"]] for r in results])
    [(key, value)] = change.items()
    rows[[400, 600], {"image_id": 0, "x": 1, "score": 5, "category_id": 6}[key]] = value
    messages = []
    for survey_boxes in (evaluation.survey_boxes, lambda *_: None):
        monkeypatch.setattr(evaluation, "survey_boxes", survey_boxes)
        with pytest.raises(fastmap.InputError, match="result 400") as error:
            fastmap.evaluate(truth, rows, threads=2)
        messages.append(str(error.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize("seed", range(30))
def test_any_thresholds_ranges_caps_and_subsets_agree(seed):
    rng = np.random.default_rng(seed)
    truth, results = awkward_scene(seed, classes=4)
    thresholds = rng.choice(np.arange(41) / 40, rng.choice([1, 3, 16, 17, 70]))
    bounds = np.sort(rng.choice([0, 256, 1024, 1536, 9216, 1e10], (rng.integers(1, 6), 2)))
    ranges = {"all": [0, 1e10], **{f"range {i}": pair for i, pair in enumerate(bounds.tolist())}}
    caps = sorted(rng.choice([1, 2, 3, 7, 1000], rng.integers(1, 4), replace=False).tolist())
    images = [image["id"] for image in truth["images"][: rng.integers(2, 7)]]
    classes = [category["id"] for category in truth["categories"][: rng.integers(1, 5)]]
    agnostic = seed % 3 == 0
    result = fastmap.evaluate(
        truth,
        results,
        iou_thresholds=thresholds,
        area_ranges=ranges,
        max_detections=caps,
        image_ids=images,
        category_ids=classes,
        class_agnostic=agnostic,
    )
    expected = pycocotools_evaluation(
        truth,
        results,
        iouThrs=thresholds,
        areaRng=list(ranges.values()),
        maxDets=caps,
        imgIds=images,
        catIds=classes,
        useCats=int(not agnostic),
    )
    assert_same_as_pycocotools(result, expected, summary=False)


@pytest.mark.parametrize("seed", range(6))
def test_the_bit_sets_of_a_crowded_image_lose_no_pair(seed):
    if seed % 2:
        scene = awkward_scene(seed, images=1, classes=1, objects=300, detections=200)
    else:
        scene = sample(2, seed, classes=1, objects_per_image=120, dense=True)
    assert_same_as_pycocotools(fastmap.evaluate(*scene), pycocotools_evaluation(*scene))


def test_a_detector_like_sample_agrees_class_by_class():
    scene = sample(40, seed=5, classes=12)
    result, expected = fastmap.evaluate(*scene), pycocotools_evaluation(*scene)
    assert_same_as_pycocotools(result, expected)
    by_class = expected.eval["precision"][:, :, :, 0, -1]
    assert [figures["AP"] for figures in result.per_class.values()] == [
        by_class[:, :, k].ravel().mean() for k in range(12)
    ]


@pytest.mark.parametrize("seed", range(16))
def test_keypoints_agree_bit_for_bit(seed):
    count = 17 if seed < 10 else seed - 9
    scene = with_poses(*awkward_scene(seed, classes=2, detections=90), seed, count)
    sigmas = np.linspace(0.03, 0.1, count)
    ours, theirs = {"keypoint_sigmas": sigmas}, {"kpt_oks_sigmas": sigmas}
    result = fastmap.evaluate(*scene, iou_type="keypoints", **({} if count == 17 else ours))
    expected = pycocotools_evaluation(*scene, "keypoints", **({} if count == 17 else theirs))
    assert_same_as_pycocotools(result, expected)


@pytest.mark.parametrize("seed", range(4))
def test_keypoint_similarities_agree_and_their_bound_hides_none(seed):
    truth, results = with_poses(*awkward_scene(seed, images=1, classes=1, detections=20), seed)
    results.sort(key=lambda result: -result["score"])
    (expected,) = pycocotools_evaluation(truth, results, "keypoints").ious.values()
    shapes: Shapes = fastmap.evaluate(truth, results, iou_type="keypoints").evaluation.shapes
    rows = np.indices(expected.shape, np.int32).reshape(2, -1)
    exact, bounded = (shapes.compare(*rows, None, floor) for floor in (0.0, 0.3))
    assert np.abs(exact - expected.ravel()).max() < 1e-14
    assert np.array_equal(bounded[exact >= 0.3], exact[exact >= 0.3])


def test_a_box_that_overflows_when_widened_holds_every_keypoint():
    truth, results = with_poses(*awkward_scene(1, images=1, classes=1), 1)
    truth["annotations"][0].update(bbox=[0, 0, 1e308, 1], keypoints=[0] * 51, num_keypoints=0)
    results[0]["keypoints"] = [5, 1, 1] * 17
    shapes = fastmap.evaluate(truth, results, iou_type="keypoints").evaluation.shapes
    assert shapes.compare(*np.zeros((2, 1), np.int32), None, 0.0).tolist() == [1]


def test_results_with_only_poses_can_be_scored_as_boxes():
    scene = with_poses(*awkward_scene(2), seed=2)
    assert_same_as_pycocotools(fastmap.evaluate(*scene), pycocotools_evaluation(*scene))


def test_results_with_only_masks_can_be_scored_as_boxes():
    folder = shared("data/coco-val2014-100")
    paths = ["instances_val2014_100.json", "instances_val2014_fakesegm100_results.json"]
    paths = [folder / name for name in paths]
    expected = pycocotools_evaluation(*(json.loads(path.read_text()) for path in paths))
    assert_same_as_pycocotools(fastmap.evaluate(*paths), expected)
