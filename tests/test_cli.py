import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import pytest

import fastmap
from fastmap.cli import main, progress
from fastmap.sample import sample
from fastmap.threads import run_tasks
from tests.scenes import pycocotools_evaluation
from tests.support import shared, stored

COMMAND = [sys.executable, "-m", "fastmap"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    truth, results = sample(12, classes=3)
    truth["categories"][0]["name"] = "red\x1b[31m 猫"
    paths = [tmp_path_factory.mktemp("cli") / name for name in ("gt.json", "dt.json")]
    for path, content in zip(paths, (truth, results), strict=True):
        path.write_text(json.dumps(content))
    return [str(path) for path in paths]


def printed_json(capsys, *arguments):
    assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_coco_gives_its_published_figures(capsys, iou_type):
    folder = shared("data/coco-val2014-100")
    results = folder / f"instances_val2014_fake{iou_type}100_results.json"
    truth = folder / "instances_val2014_100.json"
    document = printed_json(capsys, "eval", truth, results, "--iou-type", iou_type)
    expected = json.loads((folder / "expected.json").read_text())[iou_type]["stats"]
    assert list(document["summary"]) == list(expected)
    assert document["summary"] == stored(expected)
    assert (document["version"], document["map"]) == (1, document["summary"]["AP"])
    live = pycocotools_evaluation(*(json.loads(p.read_text()) for p in (truth, results)), iou_type)
    assert list(document["summary"].values()) == list(live.stats)


@pytest.mark.parametrize(
    ("name", "truth", "results"),
    [
        ("example_coco", "example_coco_val.json", "example_coco_preds.json"),
        ("small", "small_gt.json", "small_results.json"),
    ],
)
def test_coco_keypoints_give_their_expected_figures(capsys, name, truth, results):
    folder = shared("data/coco-keypoints")
    document = printed_json(
        capsys, "eval", folder / truth, folder / results, "--iou-type=keypoints"
    )
    expected = json.loads((folder / "expected.json").read_text())[name]["stats"]
    assert list(document["summary"].items()) == list(expected.items())


def test_options_reach_the_evaluation(capsys, files):
    flags = "--iou-thresholds 0.3:0.2:0.7 --max-detections 5,50 --area-range tiny=0:900"
    flags += " --rule strict=true --rule interpolation=none --threads 1"
    document = printed_json(capsys, "eval", *files, *flags.split(), "--classes", "class 2,3")
    expected = fastmap.evaluate(
        *files,
        iou_thresholds=[0.3, 0.5, 0.7],
        max_detections=[5, 50],
        area_ranges={"tiny": (0, 900)},
        strict=True,
        interpolation="none",
        category_ids=[2, 3],
    )
    assert document == expected.to_dict()
    assert list(document["summary"]) == ["AP", "AP50", "AP75", "AP_tiny", "AR5", "AR50", "AR_tiny"]


def test_the_table_shows_class_names_as_text(capsys, files):
    assert main(["eval", *files, "--per-class"]) == 0
    out = capsys.readouterr().out
    assert f"{fastmap.evaluate(*files).map:.4f}" in out
    assert "red\\x1b[31m 猫" in out and "\x1b" not in out


def test_all_protocols_stand_side_by_side(capsys, files):
    documents = printed_json(capsys, "eval", *files, "--protocol", "all")["protocols"]
    assert {"coco", "voc", "voc07", "textbook", "ultralytics"} <= documents.keys()
    assert not {"lvis", "openimages", "crowdpose"} & documents.keys()
    assert main(["eval", *files, "--protocol", "all", "--per-class"]) == 0
    rows = [line.split()[:2] for line in capsys.readouterr().out.splitlines()]
    for name, document in documents.items():
        assert document == fastmap.evaluate(*files, name).to_dict()
        assert [name, f"{document['map']:.4f}"] in rows


def test_the_demo_is_seeded(capsys):
    assert printed_json(capsys, "demo")["map"] == fastmap.evaluate(*sample(1000)).map


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (["--classes", "unicorn"], "unicorn"),
        (["--iou-thresholds", "50"], "between 0 and 1"),
        (["--rule", "strikt=true"], "did you mean strict"),
        (["--rule", "threads=3"], "threads"),
        (["--threads", "0"], "threads"),
        (["--iou-type", "segm"], "segmentation"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(capsys, files, extra, cause):
    assert main(["eval", *files, *extra]) == 2
    out, err = capsys.readouterr()
    assert out == "" and err.startswith("fastmap: error: ") and cause in err


def test_a_missing_file_and_swapped_files_are_named(capsys, files):
    assert main(["eval", "nowhere.json", files[1]]) == main(["eval", *files[::-1]]) == 2
    first, second = capsys.readouterr().err.splitlines()
    assert "nowhere.json" in first and "swapped" in second


def test_progress_shows_only_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    for on_terminal in (False, True):
        monkeypatch.setattr(sys.stderr, "isatty", lambda answer=on_terminal: answer)
        with progress.progress_line():
            run_tasks(abs, [1, 2], 1, "Matching")
        assert ("50% Matching" in capsys.readouterr().err) == on_terminal


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_ctrl_c_ends_a_long_read_without_a_traceback(files, tmp_path):
    os.mkfifo(pipe := tmp_path / "results.json")
    child = subprocess.Popen(
        [*COMMAND, "eval", files[0], pipe],
        stderr=subprocess.PIPE,
        # A shell's background job, which this run may be, passes on an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with ExitStack() as stack:
        stack.enter_context(child)
        stack.callback(child.kill)
        deadline = time.monotonic() + 60
        while child.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):  # Until the child is reading.
                stack.callback(os.close, os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))
                break
            time.sleep(0.02)
        time.sleep(0.05)
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=20)[1] == b""
    assert child.returncode == 130
