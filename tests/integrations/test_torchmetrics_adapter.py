"""The adapter against torchmetrics' own MeanAveragePrecision."""

import pickle

import numpy as np
import pytest

import fastmap
from benchmarks.metric import torchmetrics_own
from tests.batches import feed, per_image
from tests.scenes import awkward_scene
from tests.support import require

torch, torchmetrics = require("torch"), require("torchmetrics")
Ours = require("fastmap.torchmetrics").MeanAveragePrecision

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def pairs_of(seed):
    """Whole coordinates, so that no box format rounds them. Some areas are 0 or missing."""
    pairs = per_image(*awkward_scene(seed, images=5), torch.tensor)
    for number, (prediction, target) in enumerate(pairs):
        del target["image_id"]
        target["area"][::3] = 0
        if number == 1:
            del target["area"], target["iscrowd"]
        for image in prediction, target:
            boxes = image["boxes"].reshape(-1, 4).round()
            boxes[:, 2:] += boxes[:, :2]
            grid = torch.arange(180)[None]
            rows, columns = (
                (grid >= boxes[:, [i]]) & (grid < boxes[:, [i + 2]] * 0.8) for i in (1, 0)
            )
            image.update(boxes=boxes, masks=rows[:, :, None] & columns[:, None])
            image["labels"] = image["labels"].long()
    return pairs


def assert_same(ours, theirs):
    assert list(ours) == list(theirs)
    for key, expected in theirs.items():
        if isinstance(expected, dict):
            assert_same(ours[key], expected)
        elif isinstance(expected, list):
            assert ours[key] == expected
        else:
            torch.testing.assert_close(ours[key], expected, rtol=0, atol=0, msg=str(key))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"box_format": "cxcywh", "class_metrics": True},
        {"box_format": "xywh", "extended_summary": True},
        {"average": "micro", "class_metrics": True, "extended_summary": True},
        {"iou_thresholds": [0.3, 0.5], "rec_thresholds": [0, 0.4, 1]},
        {"max_detection_thresholds": [2, 100, 5], "backend": "pycocotools"},
        {"iou_type": "segm", "extended_summary": True},
        {"iou_type": ("bbox", "segm"), "class_metrics": True},
    ],
    ids=str,
)
def test_keys_types_and_numbers_are_torchmetrics(options, seed):
    pairs = pairs_of(seed)
    if options.get("iou_type") == "segm":  # There, torchmetrics skips the images without objects.
        pairs = [pair for pair in pairs if len(pair[1]["labels"])]
    ours, theirs = (feed(kind(**options), pairs, 2) for kind in (Ours, torchmetrics_own()))
    assert_same(ours.compute(), theirs.compute())


@pytest.mark.parametrize("iou_type", ["bbox", ("bbox", "segm")])
def test_areas_that_are_all_stated_are_taken_as_they_are(iou_type):
    pairs = pairs_of(0)
    for _, target in pairs:
        target["area"] = 1 + 900.0 * torch.arange(len(target["labels"]))
    ours, theirs = (feed(kind(iou_type=iou_type), pairs, 2) for kind in (Ours, torchmetrics_own()))
    assert_same(ours.compute(), theirs.compute())


def test_calling_gives_the_batch_s_figures_and_keeps_the_total():
    ours, theirs = Ours(), torchmetrics_own()()
    for prediction, target in pairs_of(1):
        assert_same(ours([prediction], [target]), theirs([prediction], [target]))
        assert_same(ours.compute(), theirs.compute())
    assert ours.update_count == theirs.update_count


def test_nothing_seen_gives_minus_one():
    metric = feed(Ours(), pairs_of(1))
    metric.reset()
    assert metric.compute()["map"] == -1 and not len(metric.compute()["classes"])


def test_it_lives_in_modules_collections_and_pickles():
    pairs = pairs_of(2)
    expected = feed(Ours(), pairs).compute()
    collection = torchmetrics.MetricCollection({"a": Ours(), "b": Ours(iou_thresholds=[0.5])})
    module = feed(collection, pairs[:2]).to("cpu").half()
    figures = feed(pickle.loads(pickle.dumps(module)).clone(), pairs[2:]).compute()
    assert figures["a_map"] == expected["map"] and figures["b_map"] == expected["map_50"]
    first = feed(Ours(), pairs[:2])
    first.merge_state(feed(Ours(), pairs[2:]))
    assert_same(first.compute(), expected)


def test_a_batch_that_one_iou_type_refuses_is_in_neither():
    pairs = pairs_of(1)
    metric = feed(Ours(iou_type=("segm", "bbox")), pairs[:2])
    before = metric.compute()
    with pytest.raises(fastmap.InputError, match="boxes is missing"):
        metric.update([pairs[2][0] | {"boxes": None}], [pairs[2][1]])
    assert_same(metric.compute(), before)


@pytest.mark.parametrize("options", [{"iou_type": "keypoints"}, {"average": "none"}, {"typo": 1}])
def test_options_are_checked(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Ours(**options)


@pytest.mark.parametrize("change", [{"masks": None}, {"labels": None}, {"area": np.zeros(99)}])
def test_faulty_targets_get_the_metric_s_own_errors(change):
    prediction, target = pairs_of(1)[0]
    with pytest.raises(fastmap.InputError, match=next(iter(change))):
        Ours(iou_type=("bbox", "segm"), average="micro").update([prediction], [target | change])


@pytest.mark.parametrize("average", ["macro", "micro"])
@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_padding_rows_are_skipped(iou_type, average):
    def padded(image):
        return {
            key: torch.cat([value, value.new_full((2, *value.shape[1:]), -(key == "labels"))])
            for key, value in image.items()
        }

    pairs = pairs_of(1)
    plain, filled = (
        feed(Ours(iou_type=iou_type, average=average, class_metrics=True), own).compute()
        for own in (pairs, [list(map(padded, pair)) for pair in pairs])
    )
    assert_same(filled, plain)


def test_the_extended_summary_takes_encoded_masks():
    def encoded(image):
        pixels = image["masks"].numpy().transpose(1, 2, 0)
        return image | {"masks": fastmap.mask.encode(pixels), "iscrowd": image.get("iscrowd")}

    pairs = pairs_of(1)
    dense, runs = (
        feed(Ours(iou_type="segm", extended_summary=True), own).compute()
        for own in (pairs, [list(map(encoded, pair)) for pair in pairs])
    )
    assert_same(runs, dense)


@pytest.mark.parametrize("options", [{}, {"average": "micro", "extended_summary": True}])
def test_a_persistent_metric_resumes_from_a_checkpoint(options, tmp_path):
    pairs = pairs_of(1)
    first, second = (torchmetrics.MetricCollection({"a": Ours(**options)}) for _ in range(2))
    assert not feed(first, pairs[:3]).state_dict()
    first.persistent(True)
    torch.save(first.state_dict(), tmp_path / "checkpoint")
    saved = torch.load(tmp_path / "checkpoint", weights_only=True)
    second.load_state_dict(saved)
    assert_same(feed(second, pairs[3:]).compute(), feed(first, pairs[3:]).compute())
    with pytest.raises(fastmap.InputError, match="iou_thresholds"):
        Ours(**options, iou_thresholds=[0.5]).load_state_dict({"matches": saved["a.matches"]})
