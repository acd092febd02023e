"""Seeded masks and polygons, and a way to put them in the engine's tables."""

import numpy as np

from fastmap.tables import Ids, Masks, Records


def random_pixels(rng, height, width):
    """Noise, an empty or full mask, or a few rectangles that may touch the edges."""
    if rng.random() < 0.3:
        return (rng.random((height, width)) < rng.choice([0, 0.02, 0.5, 0.98, 1])).astype(np.uint8)
    pixels = np.zeros((height, width), np.uint8)
    for _ in range(rng.integers(1, 5)):
        top, bottom = np.sort(rng.integers(-2, height + 3, 2)).clip(0)
        left, right = np.sort(rng.integers(-2, width + 3, 2)).clip(0)
        pixels[top:bottom, left:right] ^= 1
    return pixels


def random_polygon(rng, height, width):
    """Concave or self-crossing, often partly outside, and often on a grid that provokes ties."""
    points = rng.choice([3, 4, 6, 12, 80])
    if rng.random() < 0.5:
        angles = np.sort(rng.random(points)) * 2 * np.pi
        xy = np.c_[np.cos(angles), np.sin(angles)] * rng.random((points, 1)) * rng.random()
        xy += rng.random(2)
    else:
        xy = 0.5 + (rng.random((points, 2)) - 0.5) * rng.choice([0.2, 1, 1.5, 6])
    grid = rng.choice([1, 2, 5, 10, 100, 2**30])
    xy = np.round(xy * (width, height) * grid) / grid
    if rng.random() < 0.2:
        xy = np.repeat(xy, rng.integers(1, 3, points), axis=0)
    return xy.ravel().tolist()


def run_lengths(pixels):
    flat = np.r_[0, pixels.ravel("F") != 0]
    return np.diff(np.r_[0, np.flatnonzero(np.diff(flat)), pixels.size]).tolist()


def mask_table(segmentations):
    kinds, sizes, spans, parts, numbers, text = [], [], [], [], [], bytearray()
    for segmentation in segmentations:
        if not segmentation:
            kind, size, span = Masks.NONE, (0, 0), (0, 0)
        elif isinstance(segmentation, list):
            kind, size, span = Masks.POLYGONS, (0, 0), (len(parts), len(parts) + len(segmentation))
            for part in segmentation:
                parts.append((len(numbers), len(numbers) + len(part)))
                numbers += part
        else:
            size, counts = segmentation["size"], segmentation["counts"]
            kind, buffer = (Masks.RUNS, numbers) if isinstance(counts, list) else (Masks.TEXT, text)
            span = len(buffer), len(buffer) + len(counts)
            buffer += counts
        kinds.append(kind), sizes.append(size), spans.append(span)
    pairs = (np.array(rows, np.int64).reshape(-1, 2) for rows in (sizes, spans, parts))
    return Masks(
        np.array(kinds, np.uint8), *pairs, np.array(numbers, float), np.frombuffer(text, np.uint8)
    )


def mask_records(masks, count=None):
    ids = Ids(np.arange(len(masks.kinds) if count is None else count) + 700)
    return Records("sample", ids, ids, masks=masks)
