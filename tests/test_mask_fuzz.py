"""Seeded fuzzing of strings, runs and polygons. Set FUZZ_SECONDS to run each test for longer."""

import os
import time
from itertools import accumulate, count, pairwise

import numpy as np
import pytest

from fastmap import InputError, mask
from fastmap.engine.geometry.masks import measure
from tests.mask_samples import mask_records, mask_table, random_polygon
from tests.support import require


def generators():
    """A generator for each seed from 0 up: a fixed few, and then more until the time is up."""
    deadline = time.monotonic() + float(os.environ.get("FUZZ_SECONDS", 0))
    for seed in count():
        if seed >= 1000 and time.monotonic() > deadline:
            return
        yield np.random.default_rng(seed)


def plain_text(runs):
    text = bytearray()
    for i, run in enumerate(runs):
        number = run - runs[i - 2] if i > 2 else run
        while not -16 <= number < 16:
            number, group = divmod(number, 32)
            text.append(80 + group)
        text.append(48 + number % 32)
    return bytes(text)


def plain_runs(text):
    """The run lengths, or None for a malformed string."""
    runs, groups = [], []
    for code in text:
        groups.append((code - 48) % 32)
        if not 48 <= code < 112 or len(groups) > 9:
            return None
        if code < 80:
            number = sum(group * 32**place for place, group in enumerate(groups))
            number -= 32 ** len(groups) if groups[-1] >= 16 else 0
            runs.append(number + runs[-2] if len(runs) > 2 else number)
            groups = []
    return None if groups else runs


def plain_spans(runs):
    return [(start, stop) for start, stop in list(pairwise(accumulate(runs)))[::2] if start < stop]


def plain_box(runs, height):
    corners = []
    for start, stop in plain_spans(runs):
        (left, top), (right, bottom) = divmod(start, height), divmod(stop - 1, height)
        corners += (
            [(left, top), (right, bottom)] if left == right else [(left, 0), (right, height - 1)]
        )
    if not corners:
        return [0, 0, 0, 0]
    low, high = np.min(corners, 0), np.max(corners, 0)
    return [*low, *(high - low + 1)]


def random_size(rng):
    return (2 ** rng.uniform(0, rng.choice([4, 10, 20]), 2)).astype(int).tolist()


def random_runs(rng, height, width):
    """Scattered runs, some of them empty, or an outline that wanders from column to column."""
    if rng.random() < 0.4:
        ends = rng.integers(0, height * width + 1, rng.integers(0, 40))
    else:
        columns = rng.integers(width) + np.arange(rng.integers(1, 120))
        steps = rng.normal(0, rng.choice([1, 8, 40]), (len(columns), rng.choice([2, 4])))
        rows = (rng.integers(height, size=steps.shape[1]) + steps.cumsum(0)).astype(int)
        ends = (columns[:, None] * height + rows.clip(0, height)).clip(0, height * width)
    return np.diff(np.r_[0, np.sort(ends, None), height * width]).tolist()


def damaged(rng, text):
    text = bytearray(text)
    for _ in range(rng.integers(0, 3)):
        place = rng.integers(len(text) + 1)
        low, high = [(0, 256), (48, 112), (80, 112)][rng.integers(3)]
        inserted = rng.integers(low, high, rng.choice([0, 1, 1, 10])).tolist()
        text[place : place + rng.choice([0, 1, 1, 1000])] = inserted
    return bytes(text)


def engine_extent(rle):
    shapes = measure(mask_records(mask_table([rle])), np.full((1, 2), np.nan), 1, exact=True)
    return [*shapes.boxes[0], shapes.areas[0]]


def test_a_string_is_read_as_the_plain_version_reads_it_or_refused():
    for rng in generators():
        height, width = random_size(rng)
        text = damaged(rng, plain_text(random_runs(rng, height, width)))
        rle, runs = {"size": [height, width], "counts": text}, plain_runs(text)
        if runs and min(runs) >= 0 and sum(runs) == height * width:
            expected = [*plain_box(runs, height), sum(runs[1::2])]
            assert [*mask.toBbox(rle), mask.area(rle)] == expected == engine_extent(rle)
            assert mask.merge([rle])["counts"] == plain_text(runs)
        else:
            for function in mask.area, mask.toBbox, engine_extent:
                with pytest.raises(InputError, match="counts"):
                    function(rle)


def test_runs_overlap_as_in_the_plain_version():
    for rng in generators():
        height, width = random_size(rng)
        a, b = (random_runs(rng, height, width) for _ in range(2))
        rles = mask.frPyObjects(
            [{"size": [height, width], "counts": runs} for runs in (a, b)], 0, 0
        )
        assert [rle["counts"] for rle in rles] == [plain_text(a), plain_text(b)]
        first, second = (np.array(plain_spans(runs), np.int64).reshape(-1, 2) for runs in (a, b))
        stops, starts = (
            np.minimum(first[:, 1:], second[:, 1]),
            np.maximum(first[:, :1], second[:, 0]),
        )
        both = int((stops - starts).clip(0).sum())
        either = sum(a[1::2]) + sum(b[1::2]) - both
        assert mask.area([mask.merge(rles, True), mask.merge(rles)]).tolist() == [both, either]
        assert mask.iou(rles[:1], rles[1:], [0]) == (both and both / either)


def test_polygons_get_the_pixels_of_stepping_along_every_edge():
    stepping = require("pycocotools.mask")
    for rng in generators():
        height, width = (2 ** rng.uniform(0, 9, 2)).astype(int).tolist()
        polygon = random_polygon(rng, height, width)
        if rng.random() < 0.03:
            polygon[rng.integers(len(polygon))] = rng.uniform(-5e4, 5e4)
        assert mask.frPyObjects([polygon], height, width) == stepping.frPyObjects(
            [polygon], height, width
        )
