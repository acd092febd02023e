import gzip
import json
import math
import sys
from functools import partial

import pytest

from benchmarks import generators, harness, inputs, report, tools, workloads
from benchmarks.__main__ import main
from fastmap import reference
from tests.support import require


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("count", [0, 1, 7])
def test_chunked_writing_gives_the_bytes_of_json_dump(monkeypatch, indent, count):
    monkeypatch.setattr(workloads, "CHUNK", 3)
    records = [{"score": n / 7, "bbox": [n, 1.5]} for n in range(count)]
    assert "".join(workloads.dumped(iter(records), indent)) == json.dumps(records, indent=indent)


@pytest.mark.parametrize("name", ["dt.json", "dt.jsonl", "dt.json.gz"])
def test_every_file_form_holds_the_same_results(tmp_path, name):
    generate = partial(generators.boxes, images=2, seed=0)
    workloads.Workload(generate).write(tmp_path / "gt.json", tmp_path / name)
    assert inputs.parsed(str(tmp_path / name)) == list(generate()[1])
    if name.endswith(".gz"):
        assert gzip.decompress((tmp_path / name).read_bytes()).startswith(b"[{")


def test_each_draw_has_files_of_its_own(tmp_path, monkeypatch):
    def results(draw):
        monkeypatch.setenv("FASTMAP_DRAW", draw)
        return workloads.files("tiny")[1].read_bytes()

    monkeypatch.setenv("FASTMAP_WORKLOADS", str(tmp_path))
    assert results("0") != results("1") != results("0")


@pytest.mark.parametrize(("name", "iou_type"), [("masks", "segm"), ("keypoints", "keypoints")])
def test_generated_masks_and_poses_score_like_a_real_model(name, iou_type):
    require("pycocotools")
    generate = getattr(generators, name)
    truth, results = generate(images=8, detections_per_image=20, image_size=(640, 480))
    assert 0.2 < reference.coco(truth, results, iou_type=iou_type).summary["AP"] < 0.8


def test_lvis_negative_classes_are_absent_and_incomplete_ones_present():
    truth, _ = generators.lvis(images=30, classes=20, detections_per_image=1)
    present = {(a["image_id"], a["category_id"]) for a in truth["annotations"]}
    negative, incomplete = (
        {(image["id"], class_id) for image in truth["images"] for class_id in image[key]}
        for key in ("neg_category_ids", "not_exhaustive_category_ids")
    )
    assert negative and not negative & present
    assert incomplete and incomplete <= present
    assert {category["frequency"] for category in truth["categories"]} == set("rcf")


def test_a_race_reports_each_contenders_own_memory_answer_or_failure():
    def python(code):
        return harness.whole_process, [sys.executable, "-S", "-c", code]

    ballast = b"x" * 300_000_000
    contenders = {
        "lean": python("print(1)"),
        "heavy": python("print(len(b'x' * 100_000_000))"),
        "broken": python("raise SystemExit('no such tool')"),
    }
    lean, heavy, broken = harness.race(contenders, repeats=2).values()
    assert (lean.answer, len(lean.times), heavy.answer) == ("1\n", 2, "100000000\n")
    assert lean.megabytes < 100 < heavy.megabytes < len(ballast) / 1e6
    assert (broken.times, broken.failure) == ([], "no such tool")


@pytest.mark.parametrize(
    ("answers", "is_sound"),
    [
        ({"fastmap": [0.5, math.nan], "hotcoco": [0.5, -1]}, True),
        ({"fastmap": [0.5], "hotcoco": [0.5], "vernier": [0.4]}, True),
        ({"fastmap": [0.5], "hotcoco": [0.5], "pycocotools": [0.4]}, False),
        ({"fastmap": [0.5], "hotcoco": [0.5 + 1e-9]}, False),
        ({"fastmap": [0.5], "hotcoco": [0.5, 0.5]}, False),
        ({"fastmap": None, "hotcoco": [0.5]}, False),
    ],
)
def test_a_race_is_sound_only_if_fastmap_finishes_and_agrees(answers, is_sound):
    figures = {
        tool: harness.Figures([1], [1], answer, None if answer else "failed")
        for tool, answer in answers.items()
    }
    assert report.Race("tiny", "files", figures).is_sound() == is_sound


def test_the_benchmark_times_a_users_own_files(tmp_path):
    require("pycocotools"), require("matplotlib")
    files = tmp_path / "gt.json", tmp_path / "dt.json"
    workloads.Workload(partial(generators.boxes, images=3, classes=3, seed=0)).write(*files)
    outputs = [
        f"--{kind}={tmp_path / kind}.{suffix}"
        for kind, suffix in [("json", "json"), ("markdown", "md"), ("chart", "png")]
    ]
    assert (
        main([*map(str, files), *outputs, "--repeats=1", "--tools", "reference", "pycocotools"])
        == 0
    )
    saved = json.loads((tmp_path / "json.json").read_text())["figures"]
    assert [each["agrees"] for each in saved] == [True, True]
    assert "| pycocotools" in (tmp_path / "markdown.md").read_text()
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("interface", ["files", "arrays", "dicts", "command"])
def test_fastmap_gives_the_references_summary_through_each_interface(
    tmp_path, monkeypatch, interface
):
    files = tmp_path / "gt.json", tmp_path / "dt.json"
    workloads.Workload(partial(generators.boxes, images=3, classes=3, seed=0)).write(*files)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    options = {"iou_thresholds": [0.25, 0.5], "max_detections": [1, 10, 50]}
    job = {"interface": interface, "truth": files[0], "results": files[1], "string_ids": False}
    *_, summary = harness.run_fresh(tools.contender, ["fastmap", job | {"options": options}], 60)
    expected = reference.coco(*(json.loads(path.read_text()) for path in files), **options).summary
    assert report.difference(summary, list(expected.values())) <= report.TOLERANCE
