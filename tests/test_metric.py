"""However images are batched, split, repeated or merged, the metric gives `evaluate`'s result."""

import copy
import json
import pickle
from functools import reduce

import numpy as np
import pytest

import fastmap
from fastmap.evaluation import match_inputs
from fastmap.formats.loading import InputOptions, load
from fastmap.metric import pending
from fastmap.result import Legend, Result
from fastmap.tables import Categories, Ids, Labels
from tests.batches import assert_identical, feed, in_id_order, metric_for, per_image
from tests.mask_samples import random_pixels
from tests.scenes import awkward_scene, with_poses
from tests.support import shared

pytestmark = pytest.mark.filterwarnings("ignore::fastmap.InputWarning")


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(pending, "RECORDS_AT_ONCE", dict.fromkeys(pending.RECORDS_AT_ONCE, 60))


def scattered(make, pairs, seed):
    """Shuffled, with some images repeated, over metrics that are pickled and merged."""
    rng = np.random.default_rng(seed)
    order = rng.permutation([*range(len(pairs)), *rng.integers(len(pairs), size=seed % 3)])
    cuts = np.sort(rng.integers(len(order) + 1, size=rng.integers(4)))
    metrics = []
    for shard in np.split(order, cuts):
        metric = feed(make(), [pairs[i] for i in shard], rng.integers(1, 4))
        metrics.append(pickle.loads(pickle.dumps(metric)) if rng.random() < 0.5 else metric)
    return reduce(fastmap.MeanAveragePrecision.merge, metrics)


def check(truth, results, seed, pairs=None, metric_options=(), **options):
    results = in_id_order(results)
    expected = fastmap.evaluate(truth, results, **options)
    pairs = pairs or per_image(truth, results)

    def make():
        return metric_for(truth, **options, **dict(metric_options))

    assert_identical(feed(make(), pairs).compute(), expected)
    assert_identical(scattered(make, pairs, seed).compute(), expected)


def with_everything(truth, seed):
    rng = np.random.default_rng(seed)
    classes = [category["id"] for category in truth["categories"]]
    for annotation in truth["annotations"]:
        annotation.update(difficult=int(rng.random() < 0.2), ignore=int(rng.random() < 0.1))
    for image in truth["images"]:
        image["crowdIndex"] = rng.random()
        for key in ("neg_category_ids", "not_exhaustive_category_ids"):
            image[key] = [id_ for id_ in classes if rng.random() < 0.4]
    for category in truth["categories"]:
        category["frequency"] = str(rng.choice(list("rcf")))
    return {"class_frequencies": {each["id"]: each["frequency"] for each in truth["categories"]}}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("protocol", fastmap.PROTOCOLS)
def test_every_protocol(protocol, seed):
    truth, results = awkward_scene(seed, images=9)
    if protocol == "crowdpose":
        with_poses(truth, results, seed, keypoints=14)
    check(truth, results, seed, None, with_everything(truth, seed), protocol=protocol)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "options",
    [
        {"iou_thresholds": 0.5},
        {"iou_thresholds": np.linspace(0.05, 1, 20), "max_detections": [2, 5]},
        {"area_ranges": {"tiny": (0, 600)}, "threads": 2},
        {"class_agnostic": True},
        {"class_agnostic": True, "protocol": "voc", "max_detections": 9},
        {"class_agnostic": True, "max_per_class": 30},
        {"protocol": "lvis", "max_per_image": 7},
        {"protocol": "lvis-fixed", "max_per_class": 11},
        {"protocol": "openimages", "group_weight": 0.5},
    ],
    ids=str,
)
def test_options(options, seed):
    truth, results = awkward_scene(seed + 10)
    check(truth, results, seed, None, with_everything(truth, seed), **options)


@pytest.mark.parametrize("seed", range(6))
def test_subsets(seed):
    truth, results = awkward_scene(seed, classes=4)
    images = [image["id"] for image in truth["images"]][::2]
    classes = [category["name" if seed % 2 else "id"] for category in truth["categories"]][:2]
    check(truth, results, seed, image_ids=images, category_ids=classes, class_agnostic=seed > 3)


@pytest.mark.parametrize("seed", range(6))
def test_keypoints(seed):
    check(*with_poses(*awkward_scene(seed), seed), seed, iou_type="keypoints")


@pytest.mark.parametrize("seed", range(8))
def test_masks_dense_or_encoded(seed):
    truth, results = awkward_scene(seed, objects=20, detections=40)
    rng = np.random.default_rng(seed)
    shapes = [random_pixels(rng, 40, 70) for _ in range(6)]
    for image in truth["images"]:
        image.update(height=40, width=70)
    for record in truth["annotations"] + results:
        pixels = shapes[rng.integers(6)] ^ (rng.random((40, 70)) < 0.05)
        record["segmentation"] = fastmap.mask.encode(pixels)
        for key in ("bbox", "area") if seed % 2 else ():
            record.pop(key, None)
    pairs = per_image(truth, in_id_order(results), list)
    for image in (image for pair in pairs for image in pair if seed < 6):
        dense = np.array([fastmap.mask.decode(mask) for mask in image["masks"]])
        image["masks"] = [dense, dense != 0, dense[:, None].astype(np.float32)][seed % 3]
    check(truth, results, seed, pairs, iou_type="segm")


@pytest.mark.parametrize("seed", range(6))
def test_ids_and_labels_of_any_kind(seed):
    truth, results = awkward_scene(seed)
    rename = [str, lambda n: n - 10, lambda n: n + 2**70, lambda n: n * 2**58 - 2**63][seed % 4]
    rename = rename if seed < 5 else lambda n: f"n{n}" if n % 2 else n
    for record in truth["annotations"] + results:
        record.update({key: rename(record[key]) for key in ("image_id", "category_id")})
    for listed in truth["images"] + truth["categories"]:
        listed["id"] = rename(listed["id"])
    check(truth, results, seed, per_image(truth, results, list))


@pytest.mark.parametrize("seed", range(6))
def test_a_hierarchy_and_verified_labels(seed):
    truth, results = awkward_scene(seed, classes=4)
    first, second, third, root = (category["id"] for category in truth["categories"])
    results, protocol = in_id_order(results), fastmap.PROTOCOLS["openimages"]
    pairs = per_image(truth, results)
    for _, target in pairs[:3]:
        target.update(pos_category_ids=[first], neg_category_ids=[third])

    known, found = load(truth, results, "bbox", InputOptions(), 1)
    edges, images = (
        [(first, second), (first, third), (second, root)],
        known.images.ids.take([0, 1, 2]),
    )
    known = type(known)(
        known.images,
        Categories(known.categories.ids, known.categories.names, parents=edges),
        known.objects,
        *(Labels(images, Ids(np.full(3, label))) for label in (first, third)),
    )
    evaluation = match_inputs(known, found, protocol, 1)
    expected = Result(evaluation.table, Legend.of(evaluation, protocol), protocol, 1)

    hierarchy = {f"class {first}": [second, third], second: root} if seed % 2 else edges
    metric = scattered(lambda: metric_for(truth, protocol, class_hierarchy=hierarchy), pairs, seed)
    assert_identical(metric.compute(), expected)


def test_real_lvis_data():
    folder = shared("data/lvis-val-100")
    names = "lvis_val_100.json", "generated_bbox_results.json"
    truth, results = (json.loads((folder / name).read_text()) for name in names)
    frequencies = {category["id"]: category["frequency"] for category in truth["categories"]}
    pairs = per_image(truth, results, list)
    metric = feed(metric_for(truth, "lvis", class_frequencies=frequencies), pairs, 8)
    assert metric.compute().summary == fastmap.evaluate(truth, results, "lvis").summary


@pytest.mark.parametrize("box_format", ["xyxy", "cxcywh"])
def test_box_formats(box_format):
    truth, results = awkward_scene(1)
    for record in results:
        x, y, width, height = record["bbox"]
        shift = {"xyxy": [0, 0, x, y], "cxcywh": [width / 2, height / 2, 0, 0]}[box_format]
        record["bbox"] = np.add(record["bbox"], shift).tolist()
    check(truth, results, 0, box_format=box_format, ground_truth_box_format="xywh")


def test_without_ids_images_count_in_order_of_arrival():
    truth, results = awkward_scene(1, images=45, objects=90)
    pairs = sorted(per_image(truth, results), key=lambda pair: pair[1]["image_id"])
    for _, target in pairs:
        del target["image_id"]
    metric = metric_for(truth)
    for pair in pairs:  # So many merges that small parts are combined.
        metric.merge(feed(metric_for(truth), [pair]))
    assert len(metric._parts) < len(pairs)
    assert_identical(metric.compute(), fastmap.evaluate(truth, results))


def test_classes_need_not_be_known():
    truth, results = awkward_scene(2)
    result = feed(metric_for(truth, class_names=None), per_image(truth, results), 1).compute()
    assert result.class_names == [str(id_) for id_ in sorted(c["id"] for c in truth["categories"])]
    assert result.map == fastmap.evaluate(truth, results).map


def test_compute_mid_epoch_then_go_on_then_reset():
    truth, results = awkward_scene(4)
    pairs, metric = per_image(truth, results), metric_for(truth)
    halfway, twin = feed(metric, pairs[:3]).compute(), copy.copy(metric)
    assert_identical(feed(metric, pairs[3:]).compute(), fastmap.evaluate(truth, results))
    metric.reset()
    assert np.isnan(metric.compute().map)
    expected = fastmap.evaluate(truth, results, image_ids=[t["image_id"] for _, t in pairs[:3]])
    for result in halfway, twin.compute(), feed(metric, pairs[:3]).gather().compute():
        assert_identical(result, expected)


def test_merging_leaves_the_other_metric_alone():
    truth, results = awkward_scene(5)
    pairs = per_image(truth, results)
    first, second = feed(metric_for(truth), pairs[:2]), feed(metric_for(truth), pairs[2:4])
    before = copy.deepcopy(second).compute()
    assert feed(first.merge(second), pairs[4:]) is first
    assert_identical(second.compute(), before)
    assert_identical(first.merge(first).compute(), fastmap.evaluate(truth, results))


def test_the_same_repeat_is_kept_in_any_order():
    truth, results = awkward_scene(7)
    pairs = per_image(truth, results)
    prediction, target = pairs[0]
    pairs.append((prediction | {"scores": prediction["scores"][::-1] / 2}, target))
    forwards, backwards = (feed(metric_for(truth), order, 2) for order in (pairs, pairs[::-1]))
    assert_identical(forwards.compute(), backwards.compute())


@pytest.mark.parametrize("protocol", ["coco", "voc", "lvis-fixed"])
def test_analyses_that_need_no_shapes_take_its_result(protocol):
    truth, results = awkward_scene(8)
    pairs = per_image(truth, results)
    streamed = scattered(lambda: metric_for(truth, protocol), pairs, 2).compute()
    expected = fastmap.evaluate(truth, in_id_order(results), protocol)
    some = {"some": [target["image_id"] for _, target in pairs[:3]]}
    for analyse in (
        fastmap.analysis.best_f1,
        fastmap.analysis.image_counts,
        lambda result: fastmap.analysis.subsets(result, some)["some"],
        lambda result: fastmap.compare(result, expected),
    ):
        assert str(analyse(streamed)) == str(analyse(expected))
