"""Inputs and conditions at the edge of ordinary use."""

import copy

import numpy as np
import pytest

import fastmap
from fastmap import InputError, InputWarning, ranking
from fastmap.compat.cocoeval import COCOeval
from fastmap.sample import sample
from tests.scenes import assert_same_as_pycocotools, pycocotools_evaluation
from tests.support import require


@pytest.fixture
def scene():
    return copy.deepcopy(sample(6, seed=1, classes=3, detections_per_image=20))


def corners(record):
    x, y, width, height = record["bbox"]
    return [x, y, x + width, y + height]


def add_masks(truth, results):
    sizes = {image["id"]: (image["height"], image["width"]) for image in truth["images"]}
    for result in results:
        box = np.array([result["bbox"]])
        (result["segmentation"],) = fastmap.mask.frPyObjects(box, *sizes[result["image_id"]])


@pytest.mark.parametrize("class_agnostic", [False, True])
def test_masks_of_unlisted_images_and_classes_are_left_out(scene, class_agnostic):
    truth, results = scene
    add_masks(truth, results)
    truth["annotations"][0]["image_id"] = -5
    truth["annotations"][4].update(category_id=-5)
    expected = pycocotools_evaluation(truth, results, "segm", useCats=int(not class_agnostic))
    truth["annotations"][4].update(segmentation=[])
    with pytest.warns(InputWarning, match="left out"):
        result = fastmap.evaluate(truth, results, iou_type="segm", class_agnostic=class_agnostic)
    assert result.map > 0
    assert_same_as_pycocotools(result, expected)


def test_a_mask_with_a_negative_box_is_not_called_a_false_positive(scene):
    add_masks(*scene)
    scene[1][0]["bbox"] = [5, 5, -1, 3]
    with pytest.warns(InputWarning, match="an area of 0"):
        fastmap.evaluate(*scene, iou_type="segm")


def test_corners_are_noticed_despite_an_inside_out_box(scene):
    for result in scene[1]:
        result["bbox"] = corners(result)
    scene[1][0]["bbox"] = [50, 50, 40, 60]
    with pytest.warns(InputWarning, match="xyxy"):
        fastmap.evaluate(*scene)


def test_corners_are_noticed_in_the_ground_truth(scene):
    for annotation in scene[0]["annotations"]:
        annotation["bbox"] = corners(annotation)
    with pytest.warns(InputWarning, match="ground_truth_box_format"):
        fastmap.evaluate(*scene)
    assert fastmap.evaluate(*scene, ground_truth_box_format="xyxy").map > 0


def test_an_object_with_one_empty_polygon_and_no_area_is_sized_by_its_box(scene):
    for annotation in scene[0]["annotations"]:
        annotation.update(area=None, segmentation=None)
    expected = fastmap.evaluate(*scene).to_dict()
    scene[0]["annotations"][0]["segmentation"] = [[]]
    assert fastmap.evaluate(*scene).to_dict() == expected


def test_more_matches_than_objects_reach_every_recall():
    count = 100_000
    flags = np.ones(count, bool)
    entry = {"dtScores": -np.arange(count), "gtIgnore": [0]}
    entry |= {"dtMatches": flags[None], "dtIgnore": ~flags[None]}
    evaluator = COCOeval(iouType="bbox")
    vars(evaluator.params).update(
        imgIds=[1], catIds=[1], iouThrs=np.array([0.5]), areaRng=[[0, 1e10]], maxDets=[count]
    )
    evaluator.evalImgs, evaluator._paramsEval = [entry], copy.deepcopy(evaluator.params)
    evaluator.accumulate()
    assert evaluator.eval["recall"].item() == count
    assert (evaluator.eval["precision"] == 1).all()


def test_a_data_frame_of_no_results_scores_zero(scene):
    assert fastmap.evaluate(scene[0], require("pandas").DataFrame([])).map == 0


def test_a_rule_may_be_an_array_of_no_dimensions(scene):
    result = fastmap.evaluate(*scene, iou_thresholds=np.array(0.5))
    assert result.map == fastmap.evaluate(*scene).map50


@pytest.mark.parametrize(
    "options",
    [
        {"area_ranges": [("a", 0, 1), ("a", 1, 2)]},
        {"area_ranges": {"a": (0, 10**400)}},
        {"max_per_image": 10**400},
        {"threads": np.array([1, 2])},
    ],
)
def test_unusable_options_are_refused(scene, options):
    with pytest.raises(InputError):
        fastmap.evaluate(*scene, **options)


def test_padding_is_not_a_relevant_item():
    pandas = require("pandas")
    for rows in ([[1], [2, 3]], [["a"], ["b", "c"]]):
        assert ranking.map_at_k(pandas.DataFrame([[*rows[0], None], rows[1]]), rows).map == 1


def test_users_in_two_orders_are_not_paired_by_position():
    series = require("pandas").Series({"u": [1], "v": [2]})
    assert ranking.map_at_k(series, series).map == 1
    with pytest.raises(InputError, match="different indexes"):
        ranking.map_at_k(series, series[::-1])


@pytest.mark.parametrize("predicted", [[[0.3, 1.0]], [[(1, 0.9)]], [[b"1"]]])
def test_predictions_that_are_not_ids_are_refused(predicted):
    with pytest.raises(InputError, match="give ids"):
        ranking.map_at_k([[1]], predicted)


@pytest.mark.parametrize("label", [None, [1, 2]])
def test_a_missing_or_listed_label_is_refused(label):
    labels = np.array([1, 1], object)
    labels[1] = label
    with pytest.raises(InputError, match=r"query_labels\[1\]"):
        ranking.evaluate_matrix(np.eye(2), query_labels=labels, item_labels=[1, 2])


def test_labels_that_never_meet_get_a_warning():
    with pytest.warns(InputWarning, match="no item has a query's label"):
        ranking.evaluate_matrix(np.eye(2), query_labels=[b"1", b"2"], item_labels=[1, 2])


def test_columns_may_be_tuples():
    run = tuple(zip(("q", "a", 1.0), ("q", "b", 2.0), strict=True))
    assert ranking.evaluate({"q": {"a": 1}}, run).map == 0.5
