"""fastmap.mask against live pycocotools: the same values, types, shapes and memory order."""

import json

import numpy as np
import pytest

from fastmap import InputError, mask
from tests.mask_samples import random_pixels, random_polygon, run_lengths
from tests.support import require, shared

oracle = require("pycocotools.mask")

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")

SMALL = {"size": [4, 5], "counts": b"9;"}


def same(function, *arguments):
    ours, theirs = (getattr(module, function)(*arguments) for module in (mask, oracle))
    assert type(ours) is type(theirs)
    if isinstance(theirs, np.ndarray):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_array_equal(ours, theirs)
        assert ours.flags.f_contiguous == theirs.flags.f_contiguous
        assert ours.flags.writeable
    else:
        assert repr(ours) == repr(theirs)
    return ours


def random_stack(rng, count):
    height, width = rng.choice([1, 2, 7, 63, 64, 65, 128, 150], 2).tolist()
    return np.asfortranarray(np.dstack([random_pixels(rng, height, width) for _ in range(count)]))


@pytest.mark.parametrize("seed", range(60))
def test_every_function_of_runs_matches(seed):
    rng = np.random.default_rng(seed)
    stack = random_stack(rng, 9)
    rles = same("encode", stack)
    same("encode", stack[:, :, 0])
    as_text = [{"size": tuple(rle["size"]), "counts": rle["counts"].decode()} for rle in rles]
    for function in "decode", "area", "toBbox":
        for argument in rles, as_text, rles[0], rles[:1]:
            same(function, argument)
    for count in 0, 1, 2, 3, 9:
        same("merge", rles[:count])
        same("merge", rles[:count], True)
    same("iou", rles, as_text[:5], rng.integers(2, size=5).tolist())
    size = stack.shape[:2]
    listed = [{"size": list(size), "counts": run_lengths(stack[:, :, i])} for i in range(9)]
    assert same("frPyObjects", listed, *size) == rles
    same("frPyObjects", listed[0], *size)


@pytest.mark.parametrize("seed", range(30))
def test_any_memory_order_and_type_encodes_alike(seed):
    stack = random_stack(np.random.default_rng(seed), 3)
    read_only = stack.copy("F")
    read_only.flags.writeable = False
    for pixels in (
        read_only,
        stack.copy("C"),
        stack.transpose(2, 0, 1).copy().transpose(1, 2, 0),
        stack.astype(bool),
        stack * 255,
        stack.astype(np.int64),
        stack.astype(np.float32),
    ):
        for view in pixels, pixels[::-1], pixels[:, ::-1], pixels[::2, 1:], pixels[1:, ::3, ::2]:
            expected = oracle.encode(np.asfortranarray(view != 0, np.uint8))
            assert mask.encode(view) == expected
            assert mask.encode(view[:, :, 1]) == expected[1]


@pytest.mark.parametrize("seed", range(20))
def test_polygons_and_boxes_get_the_same_pixels(seed):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(1, 200, 2).tolist()
    polygons = [random_polygon(rng, height, width) for _ in range(100)]
    rles = same("frPyObjects", [*polygons, [1, 2, 30, 40], [5, 5]], height, width)
    same("merge", rles[:7])
    same("frPyObjects", [np.array(polygons[0], np.float32)], height, width)
    assert mask.frPyObjects(polygons[0], height, width) == rles[0]
    boxes = np.round(rng.uniform(-20, 150, (40, 4)), seed % 3)
    same("frPyObjects", boxes, height, width)
    crowd = rng.random(15) < 0.3
    same("iou", boxes, boxes[:15], crowd)
    same("iou", boxes.tolist(), boxes[:15].astype(np.float32), crowd)


@pytest.mark.parametrize("seed", range(6))
def test_masks_of_very_different_lengths_merge_alike_in_any_order(seed):
    rng = np.random.default_rng(seed)
    shares = np.repeat(0.4 ** np.arange(2, 11), seed + 1)
    for order in shares, shares[::-1], rng.permutation(shares):
        stack = np.asfortranarray(rng.random((90, 110, len(order))) < order, np.uint8)
        same("merge", mask.encode(stack))
        same("merge", mask.encode(1 - stack), True)


def test_a_batch_that_threads_share_keeps_its_order():
    rng = np.random.default_rng(0)
    stack = np.asfortranarray(np.dstack([random_pixels(rng, 301, 333) for _ in range(130)]))
    same("encode", stack)


def test_boxes_may_come_in_any_container():
    boxes = np.random.default_rng(0).integers(1, 30, (6, 4))
    expected = oracle.iou(boxes.astype(float), boxes.astype(float), [0] * 6)
    rows = boxes.tolist()
    for form in (
        rows,
        tuple(rows),
        [*map(tuple, rows)],
        [*rows[:3], *boxes[3:]],
        boxes,
        boxes.astype(">f8"),
        np.asfortranarray(boxes, float),
        np.repeat(boxes.astype(float), 2, axis=1)[:, ::2],
    ):
        np.testing.assert_array_equal(mask.iou(form, form, [0] * 6), expected)


def test_real_annotations_get_the_same_pixels():
    dataset = json.loads(shared("data/coco-val2014-100/instances_val2014_100.json").read_text())
    sizes = {image["id"]: (image["height"], image["width"]) for image in dataset["images"]}
    for annotation in dataset["annotations"]:
        rles = same("frPyObjects", annotation["segmentation"], *sizes[annotation["image_id"]])
        same("toBbox", rles if annotation["iscrowd"] else same("merge", rles))


def test_empty_inputs_match():
    same("area", [])
    same("toBbox", [])
    same("iou", [], [SMALL], [0])
    same("iou", [SMALL], [], [])
    for shape in (0, 3, 2), (3, 0, 2), (3, 3, 0):
        same("area", same("encode", np.zeros(shape, np.uint8, "F")))


def test_masks_of_unlike_size_have_an_iou_of_minus_one():
    assert same("iou", [SMALL], [{"size": [5, 4], "counts": b"9;"}], [0]) == -1


def test_a_list_that_is_emptied_while_the_other_is_read_is_refused():
    class Height:
        def __float__(self):
            objects.clear()
            return 1.0

    objects = [[0, 0, 1, 1]]
    with pytest.raises(InputError, match="both be masks"):
        mask.iou([{"size": [Height(), 1], "counts": [0, 1]}], objects, [False])


def test_an_area_past_32_bits_is_exact():
    side = 2**20
    rle = mask.frPyObjects({"size": [side, side], "counts": [5, side**2 - 9, 1, 1, 2]}, side, side)
    assert mask.area(rle) == side**2 - 8
    assert mask.area(mask.merge([rle, rle])) == side**2 - 8


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        ("area", [[SMALL, {"size": [4, 5], "counts": "99"}]], "mask 1: .*add up to 18"),
        ("area", [{"size": [4, 5], "counts": "b'9;'"}], "wrapper"),
        ("area", [{"size": [4, 5], "counts": "9\ud800"}], "character"),
        ("area", [{"size": [4, 5], "counts": None}], "flat list of numbers"),
        ("area", [{"size": [4.5, 5], "counts": "9;"}], "two whole numbers"),
        ("area", [{"size": [4, None], "counts": "9;"}], "two whole numbers"),
        ("toBbox", [{"counts": "9;"}], "must be a dict"),
        ("toBbox", [[[1, 2, 3, 4]]], "must be a dict"),
        ("decode", [[SMALL, {"size": [5, 4], "counts": "9;"}]], r"mask 1 has the size \[5, 4\]"),
        ("decode", [{"size": [2**20, 2**20], "counts": [2**40]}], "limit .* 16 GiB"),
        ("merge", [[SMALL, {"size": [5, 4], "counts": "9;"}]], "mask 1 has the size"),
        ("encode", [np.zeros(5, bool)], "shape"),
        ("encode", [np.full((2, 2), 0.3)], "threshold"),
        ("encode", [np.full((2, 2), "a")], "numbers or bools"),
        ("encode", [np.zeros((1, 2**20 + 1), bool)], "each side"),
        ("iou", [[SMALL], [SMALL], []], "iscrowd"),
        ("iou", [[SMALL], [[1, 2, 3, 4]], [0]], "both be masks"),
        ("iou", [SMALL, [SMALL], [0]], "rows of x, y"),
        ("iou", [[[1, 2, 3]], [[1, 2, 3, 4]], [0]], "rows of x, y"),
        ("iou", [[[1, 2, 3, 4], [1, 2, 3, 4, 5]], [[1, 2, 3, 4]], [0]], "rows of x, y"),
        ("iou", [[[1, 2, 3, 10**400]], [[1, 2, 3, 4]], [0]], "rows of x, y"),
        ("iou", [np.ones(4), [[1, 2, 3, 4]], [0]], "rows of x, y"),
        ("iou", [[[1, 2, 3, np.nan]], [[1, 2, 3, 4]], [0]], "finite"),
        ("iou", [np.ones((2**16, 4)), np.ones((2**16, 4)), np.zeros(2**16)], "limit"),
        ("frPyObjects", [[], 4, 5], "no polygon"),
        ("frPyObjects", [[[1, 2, 3, 4]], 4, 5], "no polygon"),
        ("frPyObjects", [[[1, 2, 3, 4, 5, 6, 7]], 4, 5], "7 numbers"),
        ("frPyObjects", [[[[1, 2], [3, 4], [5, 6]]], 4, 5], "flat list"),
        ("frPyObjects", [[[1, 2, 3, 4, 5, np.inf]], 4, 5], "vertex"),
        ("frPyObjects", [[[1, 2, 3, 4, 5, 6]], -4, 5], "each side"),
    ],
)
def test_bad_input_is_refused(function, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(mask, function)(*arguments)


def test_polygons_may_be_the_rows_of_an_array():
    triangles = np.array([[1.0, 1, 9, 2, 4, 8], [0, 0, 5, 0, 5, 5]])
    expected = require("pycocotools.mask").frPyObjects(triangles.tolist(), 10, 10)
    assert mask.frPyObjects(triangles, 10, 10) == expected
