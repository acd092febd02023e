import json
import random
import subprocess
import sys
from itertools import product
from xml.etree import ElementTree

import numpy as np
import pytest

from fastmap import evaluate, reference
from fastmap.reference import geometry
from tests.scenes import pycocotools_evaluation
from tests.support import ROOT, require, shared

SIDE = 120


def assert_same_curves(ours, evaluator):
    params, arrays = evaluator.params, evaluator.eval
    axes = params.catIds if params.useCats else [None], params.areaRngLbl, params.maxDets
    for cell in product(*map(enumerate, (*axes, params.iouThrs))):
        (k, a, m, t), key = zip(*cell, strict=True)
        if arrays["recall"][t, k, a, m] == -1:
            assert key not in ours.curves
        else:
            precision, scores = (arrays[name][t, :, k, a, m] for name in ("precision", "scores"))
            expected = precision.tolist(), scores.tolist(), arrays["recall"][t, k, a, m]
            assert ours.curves[key] == expected


def assert_same_summary(ours, evaluator):
    summary = np.nan_to_num(list(ours.summary.values()), nan=-1)
    np.testing.assert_allclose(summary, evaluator.stats, rtol=0, atol=1e-14)


def awkward(seed, iou_type="bbox"):
    """Shapes on a coarse grid, so that IoUs and scores tie and areas sit on range bounds."""
    rng = random.Random(seed)

    def record():
        x, y = rng.choices([0, 8, 16], k=2)
        w, h = rng.choices([16, 32, 32, 48, 96], k=2)
        shape = {"image_id": rng.choice([7, 3, 12]), "category_id": rng.choice([5, 2])}
        points = [[x + w * k / 16, y + rng.choice([0, 2]), rng.choice([0, 2])] for k in range(17)]
        polygon = [x, y, x + w, y, x + w, y + h, x, y + h / rng.choice([1, 2])]
        return shape | {
            "bbox": [x, y, w, h],
            "segmentation": [polygon],
            "keypoints": np.ravel(points).tolist(),
        }

    objects = [record() | {"id": n + 1, "iscrowd": int(rng.random() < 0.2)} for n in range(20)]
    for truth in objects:
        truth["area"] = truth["bbox"][2] * truth["bbox"][3]
        if rng.random() < 0.2:
            truth["keypoints"] = [0] * 51
        truth["num_keypoints"] = np.count_nonzero(truth["keypoints"][2::3])
    field = {"segm": "segmentation"}.get(iou_type, iou_type)
    kept = {"image_id", "category_id", field, *(["bbox"] if seed % 2 else [])}
    results = [
        {key: value for key, value in record().items() if key in kept}
        | {"score": rng.randrange(6) / 5}
        for _ in range(80)
    ]
    if iou_type == "segm":
        for result in results:
            (result[field],) = require("pycocotools.mask").frPyObjects(result[field], SIDE, SIDE)
    return {
        "images": [{"id": n, "width": SIDE, "height": SIDE} for n in (7, 1, 3, 12)],
        "categories": [{"id": n} for n in (5, 9, 2)],
        "annotations": objects,
    }, results


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
@pytest.mark.parametrize("seed", range(6))
def test_coco_equals_pycocotools(seed, iou_type):
    truth, results = awkward(seed, iou_type)
    ours = reference.coco(truth, results, iou_type=iou_type)
    evaluator = pycocotools_evaluation(truth, results, iou_type)
    assert_same_curves(ours, evaluator)
    assert_same_summary(ours, evaluator)
    assert ours.summary["AP"] > 0


@pytest.mark.parametrize(
    ("iou_type", "options", "params"),
    [
        ("bbox", {"iou_thresholds": [0, 0.25, 1]}, {"iouThrs": np.array([0, 0.25, 1])}),
        ("bbox", {"recall_thresholds": [0, 0.5, 1]}, {"recThrs": [0, 0.5, 1]}),
        ("bbox", {"max_detections": [2, 5]}, {"maxDets": [2, 5]}),
        ("bbox", {"image_ids": [12, 3], "category_ids": [5]}, {"imgIds": [12, 3], "catIds": [5]}),
        ("bbox", {"class_agnostic": True}, {"useCats": 0}),
        (
            "bbox",
            {"area_ranges": {"mid": (512, 1536)}},
            {"areaRng": [(512, 1536)], "areaRngLbl": ["mid"]},
        ),
        ("keypoints", {"keypoint_sigmas": [0.3] * 17}, {"kpt_oks_sigmas": np.full(17, 0.3)}),
    ],
)
def test_coco_options_equal_pycocotools_params(iou_type, options, params):
    truth, results = awkward(99, iou_type)
    ours = reference.coco(truth, results, iou_type=iou_type, **options)
    assert_same_curves(ours, pycocotools_evaluation(truth, results, iou_type, **params))


@pytest.mark.parametrize(
    ("iou_type", "truth", "results", "published"),
    [
        (
            "bbox",
            "coco-val2014-100/instances_val2014_100",
            "instances_val2014_fakebbox100_results",
            0.5045806987,
        ),
        (
            "segm",
            "coco-val2014-100/instances_val2014_100",
            "instances_val2014_fakesegm100_results",
            0.3195452759,
        ),
        ("keypoints", "coco-keypoints/small_gt", "small_results", 0.5048844884),
    ],
)
def test_coco_gives_the_published_figures(iou_type, truth, results, published):
    path = shared(f"data/{truth}.json")
    both = (json.loads(each.read_text()) for each in (path, path.with_stem(results)))
    ours = reference.coco(*both, iou_type=iou_type)
    assert ours.summary["AP"] == pytest.approx(published, abs=1e-10)


@pytest.mark.filterwarnings("ignore::fastmap.InputWarning")
@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
@pytest.mark.parametrize(
    "options",
    [{}, {"max_detections": [2, 5]}, {"area_ranges": {"all": (0, 1e10), "mid": (512, 1536)}}],
)
def test_coco_summary_has_the_engines_names_and_figures(iou_type, options):
    both = awkward(7, iou_type)
    ours, engine = (
        f(*both, iou_type=iou_type, **options).summary for f in (reference.coco, evaluate)
    )
    assert list(ours) == list(engine)
    assert ours == pytest.approx(engine, abs=1e-14, nan_ok=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_polygons_and_strings_have_the_pixels_of_pycocotools():
    mask, rng = require("pycocotools.mask"), random.Random(0)
    for _ in range(300):
        image = {"width": rng.randint(1, 40), "height": rng.randint(1, 40)}
        digits = rng.choice([0, 1, 2])
        polygons = [
            [round(rng.uniform(-10, 50), digits) for _ in range(2 * rng.randint(3, 8))]
            for _ in range(rng.randint(1, 3))
        ]
        encoded = mask.merge(mask.frPyObjects(polygons, image["height"], image["width"]))
        expected = sum(1 << int(n) for n in np.flatnonzero(mask.decode(encoded).ravel("F")))
        assert geometry.pixels(polygons, image) == expected
        assert geometry.pixels(encoded, image) == expected


def one_image(objects, boxes):
    """Return one class in one image, with results in descending order of score."""
    place = {"image_id": 1, "category_id": 1}
    truth = {"categories": [{"id": 1}], "annotations": [place | {"bbox": box} for box in objects]}
    return truth, [place | {"bbox": box, "score": -rank} for rank, box in enumerate(boxes)]


def test_textbook_worked_example():
    objects = [[20 * n, 0, 10, 10] for n in range(6)]
    miss = [0, 50, 10, 10]
    both = one_image(objects, [*objects[:2], miss, miss, *objects[2:4], miss, objects[4], miss])
    assert reference.textbook(*both)[1] == pytest.approx((1 + 1 + 4 / 6 + 4 / 6 + 5 / 8) / 6)
    plain = reference.textbook(*both, interpolate=False)
    assert plain[1] == pytest.approx((1 + 1 + 3 / 5 + 4 / 6 + 5 / 8) / 6)


def test_textbook_needs_an_iou_above_each_threshold():
    assert reference.textbook_mmap(*one_image([[0, 0, 10, 10]], [[0, 0, 10, 7]])) == 2 / 5


def test_textbook_gives_a_second_choice_and_voc_does_not():
    both = one_image([[0, 0, 10, 10], [1, 0, 10, 10]], [[0, 0, 10, 10]] * 2)
    assert (reference.textbook(*both), reference.voc(*both)) == ({1: 1}, {1: 0.5})


def test_only_the_voc_devkit_accepts_an_iou_equal_to_the_threshold():
    both = one_image([[0, 0, 9, 9]], [[0, 0, 9, 4]])
    assert (reference.voc(*both), reference.voc(*both, python_port=True)) == ({1: 1}, {1: 0})


@pytest.fixture(scope="module")
def voc100():
    folder = shared("data/padilla-voc100")
    names = (folder / "voc.names").read_text().split()
    objects, results = [], []

    def record(path, name, corners):
        x1, y1, x2, y2 = map(float, corners)
        return {"image_id": path.stem, "category_id": name, "bbox": [x1, y1, x2 - x1, y2 - y1]}

    for path in sorted(folder.glob("gts/pascalvoc_format/*.xml")):
        for node in ElementTree.parse(path).findall("object"):
            corners = (node.findtext(f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax"))
            difficult = node.findtext("difficult") == "1"
            objects.append(record(path, node.findtext("name"), corners) | {"difficult": difficult})
    for path in sorted(folder.glob("dets/abs_xyx2y2/*.txt")):
        for label, score, *corners in map(str.split, path.read_text().splitlines()):
            results.append(record(path, names[int(label)], corners) | {"score": float(score)})
    return {"categories": [{"id": name} for name in names], "annotations": objects}, results


def test_voc_equals_chainercv_and_detectron2(voc100):
    assert reference.mean_ap(reference.voc(*voc100)) == pytest.approx(0.6138747923, abs=1e-10)
    assert reference.mean_ap(reference.voc07(*voc100)) == pytest.approx(0.6075105147, abs=1e-10)


@pytest.mark.parametrize(("python_port", "expected"), [(False, 0.37638), (True, 0.37276)])
def test_voc07_recall_thresholds_follow_the_devkit_or_its_ports(voc100, python_port, expected):
    per_class = reference.voc07(*voc100, 0.75, python_port)
    assert reference.mean_ap(per_class) == pytest.approx(expected, abs=5e-6)


def test_the_reference_loads_neither_numpy_nor_the_engine():
    script = "import sys, fastmap.reference; print({'numpy', 'fastmap.api'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT).strip() == b"set()"
