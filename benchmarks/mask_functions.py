"""Times each function of fastmap.mask, on one small mask and on a batch, beside its peers.

    python -m benchmarks.mask_functions [WORD ...]

Words pick the rows whose names hold one of them. Calls this short are timed in one process, taking
turns, and the best round counts. A peer that refuses a call or answers differently is marked.
"""

import importlib
import sys
import timeit
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import duration, table
from fastmap import mask, sample

MODULES = {
    "fastmap": "fastmap.mask",
    "pycocotools": "pycocotools.mask",
    "faster-coco-eval": "faster_coco_eval.core.mask",
    "hotcoco": "hotcoco.mask",
    "ultrafast": "ultrafast_pycocotools.mask",
}
ROUNDS = 5
ROUND_SECONDS = 0.01


def outlines(count: int, height: int, width: int) -> tuple[list[list[float]], np.ndarray]:
    scene = sample.scene(count, seed=count, image_size=(width, height))
    boxes = scene.object_box[:count].astype(float)
    return sample.outlines(boxes, scene.object_shape[:count])[0], boxes


def calls() -> Iterator[tuple[str, str, tuple]]:
    """Each row's function, a label, and the arguments."""
    polygon = [8.5, 30.0, 20.0, 9.5, 44.0, 12.0, 55.5, 35.0, 38.0, 41.5, 25.0, 56.0]
    one, other = mask.frPyObjects([polygon, polygon[2:]], 64, 64)
    small = "one 64 x 64 mask"
    yield "encode", small, (mask.decode(one),)
    for function in "decode", "area", "toBbox":
        yield function, small, (one,)
    yield "merge", "two 64 x 64 masks", ([one, other],)
    yield "iou", "two 64 x 64 masks", ([one], [other], [0])
    yield "iou", "two boxes", (mask.toBbox([one]), mask.toBbox([other]), [0])
    yield "frPyObjects", "one polygon", ([polygon], 64, 64)

    polygons, boxes = outlines(2000, 480, 640)
    rles = mask.frPyObjects(polygons, 480, 640)
    # Pages that were never written all read from one place, so a copy makes the test honest.
    yield "encode", "200 masks", (mask.decode(rles[:200]).copy("F"),)
    yield "encode", "200 masks, C order", (np.ascontiguousarray(mask.decode(rles[:200])),)
    large = mask.frPyObjects(outlines(8, 2160, 3840)[0], 2160, 3840)
    yield "encode", "8 4K masks", (mask.decode(large).copy("F"),)
    yield "decode", "200 masks", (rles[:200],)
    for function in "area", "toBbox", "merge":
        yield function, "2,000 masks", (rles,)
    yield "iou", "100 x 20 masks", (rles[:100], rles[100:120], [0] * 20)
    yield "iou", "1,000 x 200 masks", (rles[:1000], rles[1000:1200], [0] * 200)
    yield "iou", "1,000 x 200 boxes", (boxes[:1000], boxes[1000:1200], [0] * 200)
    listed = boxes[:100].tolist(), boxes[100:120].tolist()
    yield "iou", "100 x 20 boxes in lists", (*listed, [0] * 20)
    yield "frPyObjects", "2,000 polygons", (polygons, 480, 640)
    yield "frPyObjects", "2,000 boxes", (boxes, 480, 640)
    crowds = [sample.crowd_mask(box, 640, 480)[0] for box in boxes[:200].tolist()]
    yield "frPyObjects", "200 run lists", (crowds, 480, 640)


def load(name: str) -> Any:
    package, _, rest = name.partition(".")
    try:
        return importlib.import_module(name)
    except ImportError:  # A compiled submodule may be only an attribute.
        return getattr(importlib.import_module(package), rest)


def agrees(answer: Any, expected: Any) -> bool:
    if isinstance(expected, dict):
        return answer["counts"] in (expected["counts"], expected["counts"].decode())
    if isinstance(expected, list):
        return all(map(agrees, answer, expected))
    return np.array_equal(answer, expected)


def best_times(contenders: dict[str, Callable[[], Any]]) -> dict[str, float]:
    best = {name: timeit.timeit(call, number=1) for name, call in contenders.items()}
    for _ in range(ROUNDS):
        for name, call in contenders.items():
            number = 1 + int(ROUND_SECONDS / best[name])
            best[name] = min(best[name], timeit.timeit(call, number=number) / number)
    return best


def row(modules: dict[str, Any], function: str, label: str, arguments: tuple) -> list[str]:
    expected = getattr(mask, function)(*arguments)
    contenders, cells = {}, {}
    for name, module in modules.items():
        call = partial(getattr(module, function), *arguments)
        try:
            cells[name] = "" if agrees(call(), expected) else " (differs)"
            contenders[name] = call
        except Exception:
            cells[name] = "unable"
    times = best_times(contenders)
    for name, seconds in times.items():
        cells[name] = duration(seconds) + cells[name]
    ours = times.pop("fastmap")
    return [function, label, *cells.values(), f"{min(times.values(), default=np.nan) / ours:.2f}"]


def main(words: list[str]) -> None:
    warnings.simplefilter("ignore", DeprecationWarning)
    modules = {name: load(module) for name, module in MODULES.items()}
    body = [
        row(modules, function, label, arguments)
        for function, label, arguments in calls()
        if not words or any(word in f"{function} {label}" for word in words)
    ]
    print(table(["function", "input", *modules, "fastest other / fastmap"], body, labels=2))


if __name__ == "__main__":
    main(sys.argv[1:])
