"""The metric's state is small, and what one release saves, every later release opens."""

import copy
import enum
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
SAVED_PROTOCOLS = (
    *("coco", "lvis", "lvis-fixed", "crowdpose", "openimages", "voc", "voc07"),
    *("textbook-uninterpolated", "ultralytics", "ultralytics-8.4.0"),
)


def saved_metric():
    return feed(fastmap.MeanAveragePrecision(class_names={1: "cat"}), [FIRST, SECOND])


def varied_images():
    """Every band and kind, each IoU threshold, ties, padding, and each slip that is tallied."""
    for number, side in enumerate([0, 20, 32, 50, 96, 200, 200_000]):
        boxes = np.array([[i * 2 * side, 0, side, side] for i in range(5)], float)
        shifted = boxes + np.outer(np.arange(5) + number, [side / 32, 0, 0, 0])
        labels = [1, 2, "x", 2**70, 1]
        prediction = {
            "boxes": np.vstack([shifted, shifted, [[9, 9, -1, 1]] * (number == 2) or shifted[:0]]),
            "labels": labels * 2 + [2] * (number == 2),
            "scores": [0.5, 0.25, 0.5, 0.75, 1 / (number + 2)] * 2 + [0.5] * (number == 2),
        }
        target = {
            "boxes": np.vstack([boxes, [0, 0, 0, 0]]),
            "labels": [*labels, -1],
            **{
                key: np.arange(6) == (number + turn) % 6
                for turn, key in enumerate(["iscrowd", "difficult", "ignore"])
            },
            "image_id": [5, "a", None, -3, 2**70, 0, "b"][number],
            "crowd_index": number / 7,
            "neg_category_ids": [2],
            "not_exhaustive_category_ids": [1] * (number % 2),
        }
        for image in prediction, target:
            corners, rows = image["boxes"][:, None, :2], np.arange(len(image["labels"])) % 5
            points = corners + np.arange(14)[:, None] * side / 16
            image["keypoints"] = np.dstack([points, np.ones(points.shape[:2])])
            image["masks"] = np.arange(12).reshape(3, 4) < rows[:, None, None] + len(rows) // 2
        yield prediction, target


def varied_metrics():
    """What tests/data/metric-state-1.pickle holds. Never write that file anew."""
    options = {name: {"protocol": name} for name in SAVED_PROTOCOLS} | {
        "masks": {"iou_type": "segm"},
        "joined": {"class_agnostic": True},
        "two words": {"iou_thresholds": [n / 32 for n in range(31, 11, -1)]},
        "options": {
            "protocol": "openimages",
            "group_weight": 0.5,
            "class_names": {1: "cat"},
            "class_frequencies": {1: "r"},
            "class_hierarchy": {"cat": 2},
            "category_ids": [2, "cat"],
            "threads": 1,
        },
    }
    return {"plain": saved_metric()} | {
        name: feed(fastmap.MeanAveragePrecision(box_format="xywh", **own), list(varied_images()))
        for name, own in options.items()
    }


class PublicNamesOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert (module, name) == ("fastmap", "MeanAveragePrecision")
        return fastmap.MeanAveragePrecision


def version_1_metrics():
    saved = (ROOT / "tests/data/metric-state-1.pickle").read_bytes()
    return PublicNamesOnly(io.BytesIO(saved)).load()


@pytest.mark.filterwarnings("ignore::fastmap.InputWarning")
def test_a_version_1_state_means_what_a_new_one_does():
    """If this fails, the state needs a new version, and state.py a conversion from the old."""
    fresh = varied_metrics()
    for name, metric in version_1_metrics().items():
        old, new = metric.__getstate__(), fresh[name].__getstate__()
        for key in ("rules", "settings", "parts"):
            assert old[key] == new[key], (name, key)
        assert metric.compute().to_dict() == fresh[name].compute().to_dict(), name


def test_the_version_1_states_use_every_code():
    states = [metric.__getstate__() for metric in version_1_metrics().values()]
    objects = [part["objects"] for state in states for part in state["parts"]]
    assert {kind for each in objects for kind in each["kinds"][2]} == {0, 1, 2, 3}
    assert {band for each in objects for band in each["bands"][2]} == {1, 2, 3, 4, 5, 6, 255}
    topics = {topic for state in states for topic in state["signs"]["tallies"]}
    assert topics == {"negative", "ignore", "doubled"}


def test_a_version_1_state_opens_and_goes_on():
    metric = version_1_metrics()["plain"]
    figures = metric.compute().per_class
    assert [figures[name]["AP"] for name in ("cat", "x")] == pytest.approx([0.85, 0.7])
    feed(metric, [SECOND, FIRST]).merge(saved_metric())  # Repeats, which are known as such.
    assert metric.compute().to_dict() == saved_metric().compute().to_dict()


def test_a_pickle_holds_only_built_in_types():
    text, whole = np.str_, enum.IntEnum("Label", "CAT").CAT
    typed = fastmap.MeanAveragePrecision(
        text("coco"),
        text("bbox"),
        box_format=text("xyxy"),
        class_names={whole: text("cat"), text("x"): "dog"},
        category_ids=[whole, text("x")],
        image_ids=np.array(["a"]),
        interpolation=text("none"),
        name=text("own"),
        threads=np.int64(1),
    )
    typed.update([FIRST[0] | {"labels": [whole, text("x")]}], [FIRST[1] | {"image_id": text("a")}])
    PublicNamesOnly(io.BytesIO(pickle.dumps(typed))).load()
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
