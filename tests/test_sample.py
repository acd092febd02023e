import json

import numpy as np
import pytest

from fastmap import reference
from fastmap.reference.geometry import pixels
from fastmap.sample import sample


def test_the_seed_decides_everything():
    assert sample(5, seed=1) == sample(5, seed=1) != sample(5, seed=2)


def test_a_sample_is_plain_json_of_the_size_asked_for():
    truth, results = both = sample(20, classes=7, objects_per_image=3, detections_per_image=11)
    assert json.loads(json.dumps(both)) == [truth, results]
    assert [len(truth[key]) for key in ("images", "categories", "annotations")] == [20, 7, 60]
    assert len(results) == 220


@pytest.mark.parametrize("objects", [0, 2])
@pytest.mark.parametrize("detections", [0, 2])
def test_either_side_may_be_empty(objects, detections):
    truth, results = sample(3, objects_per_image=objects, detections_per_image=detections)
    assert (len(truth["annotations"]), len(results)) == (3 * objects, 3 * detections)


def test_each_area_is_close_to_that_of_its_polygon_or_crowd_mask():
    truth, _ = sample(25, seed=3)
    images = {image["id"]: image for image in truth["images"]}
    objects = truth["annotations"]
    counted = [pixels(o["segmentation"], images[o["image_id"]]).bit_count() for o in objects]
    assert any(o["iscrowd"] for o in objects)
    np.testing.assert_allclose([o["area"] for o in objects], counted, rtol=0.03, atol=20)


def test_the_results_score_like_a_real_detector():
    summary = reference.coco(*sample(30, classes=3)).summary
    assert 0.3 < summary["AP"] < 0.65
    assert summary["AP75"] < summary["AP50"] < 0.9
