"""The engine's view of masks, against live pycocotools."""

import numpy as np
import pytest

from fastmap import InputError
from fastmap.engine.geometry.masks import concatenate_masks, mask_ious, masks_from_dense, measure
from tests.mask_samples import mask_records, mask_table, random_pixels, random_polygon, run_lengths
from tests.support import require

oracle = require("pycocotools.mask")

TRIANGLE = [1, 1, 4, 1, 4, 3]
UNKNOWN = (np.nan, np.nan)


def measured(masks, size, exact=False):
    sizes = np.tile(np.array(size, float), (len(masks.kinds), 1))
    return measure(mask_records(masks), sizes, 2, exact=exact)


def mixed_masks(rng, count, height, width):
    """Segmentations of every kind, and pycocotools' compressed form of each."""
    segmentations, rles = [], []
    for kind in rng.integers(3, size=count):
        if kind == 0:
            parts = [random_polygon(rng, height, width) for _ in range(rng.choice([1, 1, 2, 5]))]
            segmentations.append(parts)
            rles.append(oracle.merge(oracle.frPyObjects(parts, height, width)))
        else:
            pixels = random_pixels(rng, height, width)
            rles.append(oracle.encode(np.asfortranarray(pixels)))
            listed = {"size": [height, width], "counts": run_lengths(pixels)}
            segmentations.append(listed if kind == 1 else rles[-1])
    return segmentations, rles


@pytest.mark.parametrize("seed", range(12))
def test_boxes_and_areas_are_exact_or_safe(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 90, 2).tolist()
    segmentations, rles = mixed_masks(rng, 150, *size)
    boxes, areas = oracle.toBbox(rles), oracle.area(rles)
    exact = measured(mask_table(segmentations), size, exact=True)
    np.testing.assert_array_equal(exact.boxes, boxes)
    np.testing.assert_array_equal(exact.areas, areas)

    loose = measured(mask_table(segmentations), size)
    polygons = np.isnan(loose.areas)
    assert polygons.tolist() == [isinstance(each, list) for each in segmentations]
    np.testing.assert_array_equal(loose.areas[~polygons], areas[~polygons])
    np.testing.assert_array_equal(loose.exact_areas(np.flatnonzero(polygons)), areas[polygons])
    outer, inner = loose.boxes[areas > 0], boxes[areas > 0]
    assert (outer[:, :2] <= inner[:, :2]).all()
    assert (outer[:, :2] + outer[:, 2:] >= inner[:, :2] + inner[:, 2:]).all()


@pytest.mark.parametrize("floor", [0, 0.1, 0.5, 1])
@pytest.mark.parametrize("exact", [False, True])
def test_pairs_that_reach_the_floor_have_exact_ious(floor, exact):
    rng = np.random.default_rng(7)
    for _ in range(6):
        size = rng.integers(1, 70, 2).tolist()
        segmentations, rles = mixed_masks(rng, 60, *size)
        shapes = measured(mask_table(segmentations), size, exact)
        crowd = rng.random(60) < 0.3
        rows, others = np.indices((60, 60), np.int32).reshape(2, -1)
        ious = mask_ious(shapes, shapes, rows, others, crowd[others], floor)
        expected = oracle.iou(rles, rles, crowd).ravel()
        assert ((ious == expected) | ((ious == 0) & (expected < floor))).all()


def test_no_pairs_give_no_ious():
    shapes, rows = measured(mask_table([]), (4, 5)), np.zeros(0, np.int32)
    assert mask_ious(shapes, shapes, rows, rows, rows > 0, 0.5).shape == (0,)


def test_a_pair_of_unlike_sizes_is_refused():
    masks = mask_table([{"size": size, "counts": [0, 20]} for size in ([4, 5], [5, 4])])
    shapes, rows = measured(masks, UNKNOWN), np.array([1], np.int32)
    with pytest.raises(InputError, match=r"record 1, image 701.*\[5, 4\].*\[4, 5\]"):
        mask_ious(shapes, shapes, rows, rows - 1, rows < 0, 0.5)
    with pytest.raises(IndexError):
        mask_ious(shapes, shapes, rows, rows + 1, rows < 0, 0.5)


def runs(counts, size=(4, 5)):
    return {"size": size, "counts": counts}


@pytest.mark.parametrize(
    ("segmentation", "size", "message"),
    [
        (None, (4, 5), "segmentation is missing"),
        (runs([3, 18]), (4, 5), "counts add up to 21 pixels.*holds 20"),
        (runs([]), (4, 5), "counts add up to 0 "),
        (runs([21, -1]), (4, 5), "counts hold -1 at position 1"),
        (runs([19.5, 0.5]), (4, 5), "counts hold 19.5"),
        (runs([np.nan]), (4, 5), "counts hold nan"),
        (runs(b""), (4, 5), "counts add up to 0 "),
        (runs(b"99"), (4, 5), "counts add up to 18 "),
        (runs(b"999"), (4, 5), "counts add up to 27 "),
        (runs(b"9O<"), (4, 5), "run 1 has a negative length"),
        (runs(b"9d"), (4, 5), "cut short"),
        (runs(b"o" * 40 + b"0"), (4, 5), "damaged"),
        (runs(b"9 ;"), (4, 5), "character ' ' at position 1"),
        (runs("9é;".encode()), (4, 5), "character 'é'"),
        (runs(b"b'9;'"), (4, 5), r"b'\.\.\.' wrapper"),
        (runs(b"9;"), (8, 10), r"size is \[4, 5\].*height 8 and width 10; resize"),
        (runs(b"9;"), (5, 4), r"order is \[height, width\]"),
        (runs(b"9;", (-4, -5)), UNKNOWN, "each side"),
        (runs(b"9;", (2**20 + 1, 1)), UNKNOWN, "1,048,576"),
        ([TRIANGLE, [1, 2, 3]], (4, 5), "polygon 1 .* 3 numbers"),
        ([[1, 2, 3, 4], []], (4, 5), "no polygon of three"),
        ([[*TRIANGLE, 3e8, 1]], (4, 5), r"polygon 0 .* vertex at \(3e\+08, 1\)"),
        ([[*TRIANGLE, 1, np.nan]], (4, 5), "vertex"),
        ([[0, 0, 2**20, 1] * 17], (4, 2**20), "limit is 33,554,432"),
        ([TRIANGLE], UNKNOWN, "needs a height and a width"),
        ([TRIANGLE], (0, 0), "height 0 and width 0"),
        ([TRIANGLE], (4.5, 5), "whole pixels"),
    ],
)
def test_a_faulty_mask_is_named(segmentation, size, message):
    records = mask_records(mask_table([[TRIANGLE], segmentation]))
    with pytest.raises(InputError, match=f"^sample: record 1, image 701: .*{message}"):
        measure(records, np.array([(4, 5), size], float), 1, exact=False)


def test_records_without_masks_are_refused_unless_there_are_none():
    with pytest.raises(InputError, match=r"record 0.*segmentation is missing"):
        measure(mask_records(None, 2), np.ones((2, 2)), 1, exact=False)
    assert measure(mask_records(None, 0), np.ones((0, 2)), 1, exact=False).boxes.shape == (0, 4)


def test_the_largest_image_has_exact_positions():
    side = 2**20
    square = [side - 9, side - 9, side, side - 9, side, side, side - 9, side]
    masks = mask_table([[square], runs([0, side**2], (side, side))])
    shapes, rows = measured(masks, (side, side), exact=True), np.array([0], np.int32)
    assert shapes.boxes.tolist() == [[side - 9, side - 9, 9, 9], [0, 0, side, side]]
    assert mask_ious(shapes, shapes, rows, rows + 1, rows > 0, 0) == [81 / side**2]


@pytest.mark.parametrize("shape", [(0, 4, 5), (3, 70, 131), (5, 1500, 1300)])
def test_dense_masks_become_pycocotools_strings(shape):
    rng = np.random.default_rng(1)
    stack = np.array([random_pixels(rng, *shape[1:]) for _ in range(shape[0])], bool).reshape(shape)
    masks = masks_from_dense(stack, threads=2)
    expected = oracle.encode(np.asfortranarray(stack.transpose(1, 2, 0), np.uint8))
    assert [
        {"size": size, "counts": masks.text[start:stop].tobytes()}
        for size, (start, stop) in zip(masks.sizes.tolist(), masks.spans, strict=True)
    ] == expected


def test_joined_tables_keep_every_mask():
    rng = np.random.default_rng(2)
    batches = [mixed_masks(rng, count, 20, 30) for count in (9, 0, 14, 1)]
    tables = [mask_table(batch).take(np.arange(len(batch))[::-1]) for batch, _ in batches]
    shapes = measured(concatenate_masks(tables), (20, 30), exact=True)
    rles = [rle for _, batch in batches for rle in batch[::-1]]
    np.testing.assert_array_equal(shapes.areas, oracle.area(rles))
    assert len(concatenate_masks([]).kinds) == 0
