import numpy as np
import pytest

import fastmap
from tests.scenes import awkward_scene, pycocotools_evaluation
from tests.support import require


def odd_copies(array):
    """The same values as arrays that a kernel must not choke on."""
    frozen = array.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    strided = np.repeat(array[::-1], 2, axis=-1)[::-1, ..., ::2] if array.ndim > 1 else array
    typed = [array.astype(kind) for kind in (">f8", np.float32, np.float16, object)]
    return [frozen, unaligned, strided, np.asfortranarray(array), array.tolist(), *typed]


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (7, 33), (900, 700)])
def test_box_iou_equals_pycocotools(rows, columns):
    rng = np.random.default_rng(rows)
    a, b = (rng.choice([0, 5, 10, *rng.random(9) * 20], (n, 4)) for n in (rows, columns))
    crowd = rng.random(columns) < 0.2
    expected = require("pycocotools.mask").iou(a, b, crowd.astype(np.uint8))
    assert np.array_equal(fastmap.box_iou(a, b, box_format="xywh", crowd=crowd), expected)


def test_box_iou_takes_each_format_and_kind_of_array():
    corners = np.array([[0.0, 0, 4, 4], [2, 0, 6, 4]])
    expected = [[1, 1 / 3], [1 / 3, 1]]
    for boxes in odd_copies(corners):
        assert fastmap.box_iou(boxes, boxes).tolist() == expected
    centres = [[2, 2, 4, 4], [4, 2, 4, 4]]
    assert fastmap.box_iou(centres, centres, box_format="cxcywh").tolist() == expected
    assert fastmap.box_iou([], corners).shape == (0, 2)
    assert fastmap.box_iou(corners, np.empty((0, 4))).shape == (2, 0)


@pytest.mark.parametrize("seed", range(12))
def test_match_makes_pycocotools_choices(seed):
    truth, results = awkward_scene(seed, images=1, classes=1, detections=90)
    evaluator, objects = pycocotools_evaluation(truth, results), truth["annotations"]
    crowd = [record["iscrowd"] for record in objects]
    boxes = ([record["bbox"] for record in records] for records in (results, objects))
    ious = fastmap.box_iou(*boxes, box_format="xywh", crowd=crowd)
    scores, large = [r["score"] for r in results], [o["area"] > 1024 for o in objects]
    matches = fastmap.match(ious, scores, evaluator.params.iouThrs, crowd=crowd, ignore=large)
    small = evaluator.evalImgs[1]
    order = np.array(small["dtIds"]) - 1
    assert np.array_equal(matches.objects[:, order] + 1, small["dtMatches"])
    assert np.array_equal(matches.ignored[:, order], small["dtIgnore"] & (small["dtMatches"] > 0))


def test_match_serves_the_higher_score_first():
    for ious in odd_copies(np.array([[1.0, 0.5], [0.75, 0.25]])):
        matches = fastmap.match(ious, [0.1, 0.9])
        assert (matches.objects.tolist(), matches.true_positive.tolist()) == ([1, 0], [True, True])
    assert fastmap.match([[1, 0.5], [0.75, 0]], [1, 9], protocol="voc").objects.tolist() == [-1, 0]
    assert fastmap.match(np.empty((2, 0)), [1, 2]).objects.tolist() == [-1, -1]
    assert fastmap.match([], []).objects.tolist() == []


@pytest.mark.parametrize(
    ("interpolation", "expected"),
    [
        ("none", (1 + 1 + 3 / 4 + 4 / 6 + 5 / 8) / 6),
        ("all-point", (1 + 1 + 3 / 4 + 4 / 6 + 5 / 8) / 6),
        ("11-point", (4 + 2 * 3 / 4 + 4 / 6 + 2 * 5 / 8) / 11),
        ("101-point", (34 + 17 * 3 / 4 + 16 * 4 / 6 + 17 * 5 / 8) / 101),
    ],
)
def test_average_precision_of_a_worked_example(interpolation, expected):
    hits = np.array([1, 1, 0, 1, 0, 1, 0, 1, 0])
    ranked = fastmap.average_precision(hits, object_count=6, interpolation=interpolation)
    assert ranked == pytest.approx(expected)
    for scores in odd_copies(np.arange(9.0)):
        assert (
            fastmap.average_precision(hits[::-1], scores, 6, interpolation=interpolation) == ranked
        )


def test_the_envelope_lifts_an_early_low_precision():
    assert fastmap.average_precision([0, 1, 1]) == pytest.approx(2 / 3)
    assert fastmap.average_precision([0, 1, 1], interpolation="none") == pytest.approx(7 / 12)
    assert fastmap.average_precision([], object_count=3) == 0
    assert np.isnan(fastmap.average_precision([0, 0]))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fastmap.box_iou([[0, 0, 1]], [[0, 0, 1, 1]]), "4 numbers"),
        (lambda: fastmap.box_iou([[0, 0, 1, 1]], [[0, 0, 1, np.nan]]), r"b\[0\].*nan"),
        (lambda: fastmap.box_iou([["0"] * 4], []), "real numbers"),
        (lambda: fastmap.box_iou([], [[0, 0, 1, 1]], crowd=[1, 0]), "crowd has 2"),
        (lambda: fastmap.box_iou([], [], box_format="ltrb"), "box_format"),
        (lambda: fastmap.box_iou(*np.zeros((2, 10**5, 4))), "limit"),
        (lambda: fastmap.match([[1]], [1, 2]), "2 scores"),
        (lambda: fastmap.match([1], [1]), "2 dimensions"),
        (lambda: fastmap.average_precision([1, 1], object_count=1), "object_count"),
        (lambda: fastmap.average_precision([1], [np.inf]), "finite"),
        (lambda: fastmap.average_precision([0.9, 0.2], [1, 0]), "true or false"),
    ],
)
def test_bad_arrays_are_refused(call, cause):
    with pytest.raises(fastmap.InputError, match=cause):
        call()
