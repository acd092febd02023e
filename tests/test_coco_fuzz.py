"""JSON text, read in tiny windows, against json.loads. FUZZ_SECONDS makes each test run longer."""

import gzip
import itertools
import json
import os
import random
import re
import time

import pytest

from fastmap import InputError
from fastmap.formats import json_lists, sources
from fastmap.formats.coco import JsonBytes, read_detections, read_ground_truth
from tests.coco_support import plain_records, plain_truth

NASTY = ["},{", '}, {"image_id": 1}, {', "]", "\\", '"', "é☃😀", "}\n{", "[[1, 2]]", "", "plain"]
SCRAPS = [*'{}[],:"\\ \n0123456789.-e/x\0', "},{", "null", "true", "00", "..", "[]", "\xff"]


def seeds(usual):
    deadline = time.monotonic() + float(os.environ.get("FUZZ_SECONDS", 0))
    return itertools.takewhile(
        lambda n: n < usual or time.monotonic() < deadline, itertools.count()
    )


def number(rng):
    plain = rng.choice([rng.randrange(700), round(rng.uniform(-9, 999), 2), rng.random()])
    return plain if rng.random() < 0.97 else rng.choice([1e-7, 123456.5, 2**70, -(2**63), 1e22])


def numbers(rng, count):
    return [number(rng) for _ in range(count)]


def extra(rng):
    nested = [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "score": 1}] * 3
    return rng.choice([rng.choice(NASTY), nested, numbers(rng, 3), None, True, {}, [[], {}], 2**80])


def mask(rng):
    if rng.random() < 0.8:
        return [numbers(rng, rng.randrange(12)) for _ in range(rng.randrange(1, 3))]
    return {"size": [4, 5], "counts": rng.choice([numbers(rng, 3), "0a\\3", "12b"])}


def records(rng):
    ids = rng.choice([[1, 2, 3], ["a", "b", "image-000001", "image-000002"], [0, "é", 2**64, 4.0]])
    optional = {
        "area": number,
        "iscrowd": lambda rng: rng.choice([0, 0, 1, False]),
        "id": lambda rng: rng.choice(ids),
        "segmentation": mask,
        "extra": extra,
    }
    shares = {key: rng.choice([0, 0.9, 1, 1]) for key in optional}
    is_shuffled = rng.random() < 0.2
    for _ in range(rng.randrange(25)):
        items = [(key, make(rng)) for key, make in optional.items() if rng.random() < shares[key]]
        items += [("image_id", rng.choice(ids)), ("category_id", rng.choice(ids))]
        items += [("bbox", numbers(rng, 4)), ("score", number(rng)), ("keypoints", numbers(rng, 3))]
        yield dict(rng.sample(items, len(items)) if is_shuffled else items)


def document(rng):
    images = [{"id": i, "file_name": rng.choice(NASTY), "height": 4, "width": 5} for i in range(9)]
    items = [
        ("images", [{**image, "neg_category_ids": [1] * rng.randrange(3)} for image in images]),
        ("annotations", list(records(rng))),
        ("categories", [{"id": 1, "name": rng.choice(NASTY)}]),
        ("licenses", [extra(rng) for _ in range(rng.randrange(9))]),
        ("info", extra(rng)),
    ]
    return dict(rng.sample(items, len(items)))


def dumped(rng, value):
    style = rng.choice(
        [{}, {"separators": (",", ":")}, {"indent": 1}, {"separators": (" , ", " : ")}]
    )
    return json.dumps(value, ensure_ascii=rng.random() < 0.5, **style).encode()


def mutated(rng, data):
    for _ in range(rng.choice([0, 0, 1, 1, 2])):
        start = rng.randrange(1, len(data) + 1)
        scrap = rng.choice([*SCRAPS, ""]).encode("latin-1")
        data = data[:start] + scrap + data[start + rng.choice([0, 0, 1, 1, 5, 10**6]) :]
    return data


def outcome(read, plain, *arguments):
    try:
        return plain(read(*arguments))
    except InputError as error:
        return str(error).partition(": ")[2]


def shrink_windows(rng, monkeypatch):
    for name in ("WINDOW", "OVERLAP", "FIRST_WINDOW"):
        monkeypatch.setattr(json_lists, name, rng.choice([1 + rng.randrange(300), 40, 2000, 9000]))
    monkeypatch.setattr(json_lists, "WORTH_THREADS", 0)
    monkeypatch.setattr(json_lists, "USES_PATTERNS", rng.random() < 0.8)
    monkeypatch.setattr(sources, "BLOCK", rng.choice([50, 1000]))


@pytest.mark.parametrize("form", ["list", "lines", "wrapped", "ground truth"])
def test_any_windows_give_what_json_loads_gives(form, monkeypatch):
    read, plain = read_detections, plain_records
    if form == "ground truth":
        read, plain = read_ground_truth, plain_truth
    for seed in seeds(250):
        rng = random.Random(seed)
        shrink_windows(rng, monkeypatch)
        iou_type = rng.choice(["bbox", "bbox", "segm", "keypoints"])
        if form == "lines":
            parsed = list(records(rng)) or [{"image_id": 1}]
            data = rng.choice(["\n", "\r\n", "\n\n"]).join(map(json.dumps, parsed)).encode()
        else:
            data = mutated(
                rng, dumped(rng, list(records(rng)) if form == "list" else document(rng))
            )
        source = JsonBytes("input.json", gzip.compress(data, 1) if seed % 5 == 0 else data)
        found = outcome(read, plain, source, iou_type, rng.choice([1, 1, 3]))
        try:
            parsed = parsed if form == "lines" else json.loads(data.decode())
        except ValueError:
            assert isinstance(found, str), seed
            continue
        if isinstance(found, str) and "surrogate" in found:  # Half a character is not UTF-8.
            continue
        expected = outcome(read, plain, parsed, iou_type)
        if isinstance(expected, str) and form != "list":  # They may meet different faults first.
            assert isinstance(found, str), seed
        else:
            assert found == expected, seed


def test_skipped_polygons_are_still_held_to_json():
    record = '{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "score": 1, "outline": %s}'
    for seed in seeds(3000):
        rng = random.Random(seed)
        outline = json.dumps([numbers(rng, rng.randrange(9)) for _ in range(rng.randrange(3))])
        for _ in range(rng.randrange(3)):
            start = rng.randrange(len(outline) + 1)
            scrap = rng.choice([*"0019..,,--  \n\t\v/[]e+", ""])
            outline = outline[:start] + scrap + outline[start + rng.randrange(2) :]
        data = "[" + ", ".join(record % value for value in ("[[1.5]]", outline, "[]")) + "]"
        found = outcome(read_detections, len, JsonBytes("input.json", data.encode()))
        try:
            assert found == len(json.loads(data)), outline
        except ValueError:
            assert re.match("invalid JSON", str(found)), outline


@pytest.mark.parametrize("after", [",", ", ", " ,"])
def test_an_id_that_starts_like_the_last_one_is_read_whole(after):
    rng = random.Random(0)
    ids = ["0", "12", "12.0", "12e1", "-12", '"12"', *("1234567890"[:n] for n in range(3, 11))]
    rest = '"category_id": 1, "bbox": [1, 2, 3, 4], "score": 0.5}'
    texts = [id_ for _ in range(400) for id_ in [rng.choice(ids)] * rng.randint(1, 4)]
    for start in range(0, len(texts), 20):  # A window gives up patterns that keep failing.
        data = ", ".join(f'{{"image_id": {id_}{after}{rest}' for id_ in texts[start : start + 20])
        found = read_detections(JsonBytes("input.json", f"[{data}]".encode())).image_ids.tolist()
        assert found == list(map(json.loads, texts[start : start + 20]))
