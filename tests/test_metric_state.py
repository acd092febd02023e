"""The metric's state is small, and what one release saves, every later release opens."""

import copy
import io
import pickle
import tracemalloc

import numpy as np
import pytest

import fastmap
from fastmap import sample
from tests.batches import feed, per_image
from tests.support import ROOT

# In the second image, a crowd absorbs the best prediction.
FIRST = (
    {"boxes": [[0, 0, 10, 10], [0, 0, 10, 8]], "scores": [0.3, 0.9], "labels": [1, 1]},
    {"boxes": [[0, 0, 10, 10]], "labels": [1], "image_id": "a"},
)
SECOND = (
    {"boxes": [[0, 0, 50, 50], [600, 0, 640, 40]], "scores": [0.8, 0.7], "labels": ["x", "x"]},
    {"boxes": [[0, 0, 200, 200], [600, 0, 640, 50]], "labels": ["x", "x"], "iscrowd": [1, 0]},
)
SECOND[1]["image_id"] = 7


def saved_metric():
    """What tests/data/metric-state-1.pickle holds. Never write that file anew."""
    return feed(fastmap.MeanAveragePrecision(class_names={1: "cat"}), [FIRST, SECOND])


class PublicNamesOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert (module, name) == ("fastmap", "MeanAveragePrecision")
        return fastmap.MeanAveragePrecision


def test_a_version_1_state_opens_and_goes_on():
    saved = (ROOT / "tests/data/metric-state-1.pickle").read_bytes()
    metric = PublicNamesOnly(io.BytesIO(saved)).load()
    figures = metric.compute().per_class
    assert [figures[name]["AP"] for name in ("cat", "x")] == pytest.approx([0.85, 0.7])
    feed(metric, [SECOND, FIRST]).merge(saved_metric())  # Repeats, which are known as such.
    assert metric.compute().to_dict() == saved_metric().compute().to_dict()


def test_a_pickle_holds_only_built_in_types():
    metric = PublicNamesOnly(io.BytesIO(pickle.dumps(saved_metric()))).load()
    assert metric.__getstate__()["version"] == 1
    assert "2 images" in repr(metric)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda state: state.update(version=2), "version 2.*upgrade"),
        (lambda state: state.pop("signs"), "damaged"),
        (lambda state: state["parts"][0]["ids"].pop(), "damaged"),
        (lambda state: state["parts"][0]["classes"].pop(), "damaged"),
        (lambda state: state["parts"][0]["hits"].update(counts=("|u1", (2,), b"\2\3")), "damaged"),
        (lambda s: s["parts"][0]["hits"].update(detections=("|u1", (4,), b"\0\1\0\2")), "damaged"),
    ],
)
def test_a_newer_or_damaged_state_is_refused(damage, message):
    state = copy.deepcopy(saved_metric().__getstate__())
    damage(state)
    with pytest.raises(fastmap.InputError, match=message):
        fastmap.MeanAveragePrecision().__setstate__(state)


def test_the_state_takes_a_few_bytes_a_detection():
    truth, results = sample.sample(600)
    for annotation in truth["annotations"]:
        del annotation["segmentation"]
    metric = feed(fastmap.MeanAveragePrecision(box_format="xywh"), per_image(truth, results), 16)
    assert len(pickle.dumps(metric)) < 12 * len(results)


def test_dense_masks_are_not_kept():
    masks = np.zeros((4, 500, 500), bool)
    masks[:, 100:300, 50:90] = True
    image = {"masks": masks, "labels": np.arange(4), "scores": np.ones(4)}
    metric = feed(fastmap.MeanAveragePrecision(iou_type="segm"), [(image, image)])
    tracemalloc.start()
    for _ in range(20):
        metric.update([image | {"masks": masks.copy()}], [image])
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < masks.nbytes
    assert metric.compute().map == pytest.approx(1)
