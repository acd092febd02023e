import json

import numpy as np
import pytest

import fastmap
from fastmap import reference
from fastmap.curves import _envelope_within_classes, envelope
from tests.scenes import awkward_scene
from tests.support import shared, stored

pytestmark = pytest.mark.filterwarnings("ignore::fastmap.InputWarning")

SQUARE, ELSEWHERE = [0, 0, 10, 10], [50, 50, 10, 10]


def scene(objects, detections):
    """One image and class. Detections come best first."""
    records = [{"bbox": box} if isinstance(box, list) else box for box in objects]
    place = {"image_id": 1, "category_id": 1}
    truth = {
        "images": [{"id": 1}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [place | record for record in records],
    }
    return truth, [place | {"bbox": box, "score": 1 / (2 + i)} for i, box in enumerate(detections)]


def by_class(result, figure):
    values = zip(result.class_ids, result.per_class.values(), strict=True)
    return {id_: row[figure] for id_, row in values if not np.isnan(row[figure])}


def with_difficult(seed):
    truth, results = awkward_scene(seed)
    for annotation in truth["annotations"]:
        annotation["difficult"] = annotation.pop("iscrowd")
    return truth, results


@pytest.mark.parametrize("seed", range(25))
def test_textbook_agrees_with_the_reference(seed):
    inputs = awkward_scene(seed)
    for name, interpolate in ("textbook", True), ("textbook-uninterpolated", False):
        result = fastmap.evaluate(*inputs, name)
        expected = reference.textbook(*inputs, 0.6, interpolate)
        assert by_class(result, "mAP@0.6") == pytest.approx(expected, abs=1e-14)
        assert result.map == pytest.approx(reference.textbook_mmap(*inputs, interpolate), abs=1e-14)


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("name", ["voc", "voc07", "voc-python", "voc07-python"])
def test_voc_agrees_with_the_reference(seed, name):
    inputs, threshold = with_difficult(seed), [0.5, 0.3, 17 / 33][seed % 3]
    plain = reference.voc07 if "07" in name else reference.voc
    expected = plain(*inputs, threshold, python_port="python" in name)
    result = fastmap.evaluate(*inputs, name, iou_thresholds=threshold)
    assert by_class(result, "mAP") == pytest.approx(expected, abs=1e-14)


def plain_ultralytics(hits, object_count, sloped):
    """Linear interpolation of the padded envelope, as the protocol is described."""
    found = np.cumsum(hits)
    recall, precision = found / object_count, found / np.arange(1, len(hits) + 1)
    tail = [] if sloped else [recall[-1]]
    recall, precision = [0, *recall, *tail, 1], [1, *precision, *[0] * len(tail), 0]
    grid = np.linspace(0, 1, 101)
    heights = np.interp(grid, recall, np.maximum.accumulate(precision[::-1])[::-1])
    return ((heights[1:] + heights[:-1]) / 2 * np.diff(grid)).sum()


@pytest.mark.parametrize("seed", range(40))
def test_ultralytics_sampling_equals_plain_interpolation(seed):
    rng = np.random.default_rng(seed)
    hits = rng.random(rng.integers(1, 30)) < rng.random()
    boxes = [[20 * i, 0, 10, 10] for i in range(max(1, hits.sum() + rng.choice([0, 0, 1, 7])))]
    found = iter(boxes)
    inputs = scene(boxes, [next(found) if hit else ELSEWHERE for hit in hits])
    for name, sloped in ("ultralytics", False), ("ultralytics-8.4.0", True):
        expected = plain_ultralytics(hits, len(boxes), sloped)
        assert fastmap.evaluate(*inputs, name).map == pytest.approx(expected, abs=1e-12)


def test_ultralytics_gives_its_known_oddities():
    assert fastmap.evaluate(*scene([SQUARE], [SQUARE]), "ultralytics").map == pytest.approx(0.995)
    half = scene([SQUARE, ELSEWHERE], [SQUARE])
    assert fastmap.evaluate(*half, "ultralytics").map == pytest.approx(0.495)
    assert fastmap.evaluate(*half, "ultralytics-8.4.0").map == pytest.approx(0.75)


def test_ultralytics_drops_repeated_labels_and_crowds():
    inputs = scene([SQUARE, SQUARE, {"bbox": ELSEWHERE, "iscrowd": 1}], [SQUARE])
    assert fastmap.evaluate(*inputs, "ultralytics").map == pytest.approx(0.995)


def test_ultralytics_compares_in_single_precision():
    inputs = scene([[0, 0, 10, 10]], [[0, 0, 10, 7.5 - 1e-9]])
    assert fastmap.evaluate(*inputs, "ultralytics").map75 > 0 == fastmap.evaluate(*inputs).map75


def test_voc_gives_no_second_choice():
    inputs = scene([SQUARE, [1, 0, 10, 10]], [SQUARE, SQUARE])
    assert fastmap.evaluate(*inputs, "voc").map == 0.5
    assert fastmap.evaluate(*inputs, "voc", second_choice=True).map == 1


def test_voc_refuses_normalised_boxes():
    with pytest.raises(fastmap.InputError, match="normalised"):
        fastmap.evaluate(*scene([[0, 0, 0.1, 0.1]], [[0.2, 0, 0.1, 0.1]]), "voc")


@pytest.mark.parametrize(("weight", "expected"), [(1, 2 / 3), (0.5, 0.6), (0, 0.5)])
def test_a_group_is_one_weighted_true_positive(weight, expected):
    group = {"bbox": [100, 0, 90, 90], "iscrowd": 1}
    inputs = scene([SQUARE, group], [ELSEWHERE, [100, 0, 9, 9], [120, 0, 9, 9], SQUARE])
    result = fastmap.evaluate(*inputs, "openimages", group_weight=weight)
    assert result.map == pytest.approx(expected)


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
@pytest.mark.parametrize(
    ("variant", "options"),
    [
        ("standard_300_per_image", {"protocol": "lvis"}),
        ("fixed_10000_per_class", {"protocol": "lvis-fixed"}),
        ("fixed_20_per_class", {"protocol": "lvis-fixed", "max_per_class": 20}),
    ],
)
def test_lvis_gives_its_expected_figures(iou_type, variant, options):
    folder = shared("data/lvis-val-100")
    paths = folder / "lvis_val_100.json", folder / f"generated_{iou_type}_results.json"
    expected = json.loads((folder / "expected.json").read_text())[iou_type][variant]
    result = fastmap.evaluate(*paths, iou_type=iou_type, **options)
    assert list(result.summary) == [name.replace("@-1", "") for name in expected]
    assert list(result.summary.values()) == stored(list(expected.values()))
    assert result.warnings == ()


def test_crowdpose_gives_its_published_figures():
    folder = shared("data/crowdpose")
    paths = folder / "example_crowdpose_val.json", folder / "example_crowdpose_preds.json"
    expected = json.loads((folder / "expected.json").read_text())
    result = fastmap.evaluate(*paths, "crowdpose")
    assert list(result.summary.items()) == list(expected["stats"].items())
    assert list(result.protocol.keypoint_sigmas) == expected["sigmas"]


def test_a_derived_protocol_is_named_in_its_result():
    inputs = scene([SQUARE], [[0, 0, 10, 5]])
    strict = fastmap.PROTOCOLS["coco"].replace(name="strict coco", strict=True)
    result = fastmap.evaluate(*inputs, strict)
    assert result.map50 == 0 < fastmap.evaluate(*inputs).map50
    assert result.to_dict()["protocol"] == "strict coco"
    assert "coco protocol, bbox (changed: strict)" in str(fastmap.evaluate(*inputs, strict=True))


@pytest.mark.parametrize(
    "options",
    [
        {"protocol": "pascal"},
        {"iou_type": "mask"},
        {"iou_thresholds": []},
        {"iou_thresholds": [float("nan")]},
        {"iou_thresholds": np.linspace(0, 1, 10**5)},
        {"max_detections": -1},
        {"max_detections": 1.5},
        {"max_per_image": "300"},
        {"area_ranges": {"small": (10, 1)}},
        {"area_ranges": [0, 32]},
        {"keypoint_sigmas": [0]},
        {"strict": "no"},
        {"threads": 0},
    ],
)
def test_a_bad_option_is_refused_by_name(options):
    (name,) = options
    with pytest.raises(fastmap.InputError, match=name.replace("_", ".").removesuffix("s")):
        fastmap.evaluate(*scene([SQUARE], [SQUARE]), **options)


def test_all_point_ap_is_the_same_for_few_large_classes_and_many_small():
    precision = np.random.default_rng(0).random((3, 4000))
    for slots in (np.array([0, 900, 4000]), np.arange(0, 4001, 8)):
        plain = np.hstack([envelope(part) for part in np.split(precision, slots[1:-1], axis=1)])
        assert np.array_equal(_envelope_within_classes(precision.copy(), slots), plain)
