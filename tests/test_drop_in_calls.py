"""The drop-in's methods outside the usual five calls, and where they depart from pycocotools."""

import numpy as np
import pytest

from fastmap import COCO, COCOeval, InputError
from tests.drop_in_support import IOU_TYPES, Scene, Stepwise, assert_equal, finish, interface
from tests.support import require, shared

OURS = interface("fastmap.compat")


@pytest.fixture
def scene(tmp_path):
    return Scene.random(tmp_path, 4)


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_real_data_gives_the_stored_figures(iou_type):
    folder = shared("data/coco-val2014-100")
    seen = []
    for api in (OURS, interface("pycocotools")):
        truth = api.COCO(str(folder / "instances_val2014_100.json"))
        results = truth.loadRes(str(folder / f"instances_val2014_fake{iou_type}100_results.json"))
        seen.append(finish(api.COCOeval(truth, results, iou_type)))
    assert_equal(*seen)


@pytest.mark.parametrize("iou_type", IOU_TYPES)
def test_the_real_package_and_ours_can_be_mixed(tmp_path, iou_type):
    scene, real = Scene.random(tmp_path, 3, iou_type), interface("pycocotools")
    expected = finish(scene.evaluator(real))
    assert_equal(finish(scene.evaluator(real, COCOeval)), expected)
    assert_equal(finish(scene.evaluator(OURS, real.COCOeval)), expected)
    truth = real.COCO(scene.truth_path)
    assert_equal(finish(COCOeval(truth, COCO.loadRes(truth, scene.results), iou_type)), expected)


@pytest.mark.parametrize("read_entries", [False, True])
def test_narrowing_before_accumulate_picks_by_value(scene, read_entries):
    def narrow(p):
        p.imgIds, p.catIds, p.areaRng = p.imgIds[2:], p.catIds[1:], p.areaRng[1:]
        p.iouThrs, p.maxDets = p.iouThrs[5:], p.maxDets[1:]

    late, early = scene.evaluator(OURS), scene.evaluator(interface("pycocotools"))
    late.evaluate()
    assert not read_entries or late.evalImgs
    narrow(late.params)
    narrow(early.params)
    assert_equal(finish(late, False, False), finish(early, True, False))


@pytest.mark.parametrize("name", ["imgIds", "catIds"])
@pytest.mark.parametrize("kind", [COCOeval, Stepwise])
def test_nothing_to_evaluate_is_undefined(scene, name, kind):
    evaluator = scene.evaluator(OURS, kind)
    setattr(evaluator.params, name, [])
    assert finish(evaluator)["stats"].tolist() == [-1] * 12


def test_steps_out_of_order_and_half_done_merges_are_refused(scene):
    evaluator = scene.evaluator(OURS)
    with pytest.raises(InputError, match=r"run evaluate\(\) first"):
        evaluator.accumulate()
    with pytest.raises(InputError, match=r"run accumulate\(\) first"):
        evaluator.summarize()
    every_image, evaluator.params.imgIds = evaluator.params.imgIds, evaluator.params.imgIds[:2]
    evaluator.evaluate()
    evaluator.params.imgIds = every_image
    with pytest.raises(InputError, match="were not evaluated"):
        evaluator.accumulate()
    evaluator.evalImgs = evaluator.evalImgs * 3
    with pytest.raises(InputError, match="_paramsEval"):
        evaluator.accumulate()


def test_a_failed_run_leaves_no_earlier_figures_to_accumulate(scene):
    evaluator = scene.evaluator(OURS)
    evaluator.evaluate()
    evaluator.cocoDt.anns[1]["score"] = float("nan")
    with pytest.raises(InputError, match="nan"):
        evaluator.evaluate()
    with pytest.raises(InputError, match="evaluate"):
        evaluator.accumulate()


def test_a_pickle_of_another_version_is_refused(scene):
    truth = COCO(scene.truth_path)
    with pytest.raises(InputError, match="state version 99"):
        COCO().__setstate__(truth.__getstate__() | {"_state_version": 99})


def test_printing_can_be_silenced(scene, capsys, monkeypatch):
    truth = COCO(scene.truth_path, verbose=False)
    finish(COCOeval(truth, truth.loadRes(scene.results), "bbox", verbose=False))
    for kind in (COCO, COCOeval):
        monkeypatch.setattr(kind, "verbose", False)
    finish(scene.evaluator(OURS))
    assert capsys.readouterr().out == ""


def test_download_fetches_what_is_missing_and_stays_in_its_folder(tmp_path):
    (tmp_path / "source.jpg").write_bytes(b"new")
    url, folder = (tmp_path / "source.jpg").as_uri(), tmp_path / "images"
    names = ["a.jpg", "b.jpg", "../c.jpg"]
    images = [{"id": i, "file_name": name, "coco_url": url} for i, name in enumerate(names)]
    coco = COCO({"images": images})
    assert coco.download() == -1
    coco.download(folder, [0])
    (folder / "a.jpg").write_bytes(b"old")
    with pytest.raises(InputError, match="leads out"):
        coco.download(folder)
    assert {p.name: p.read_bytes() for p in folder.iterdir()} == {"a.jpg": b"old", "b.jpg": b"new"}


def test_annotations_are_drawn(tmp_path):
    require("matplotlib").use("Agg")
    pyplot = require("matplotlib.pyplot")
    truth = Scene.random(tmp_path, 1, "segm").truth
    polygon, crowd = (next(a for a in truth["annotations"] if a["iscrowd"] == c) for c in (0, 1))
    polygon["keypoints"] = [5, 5, 2, 9, 9, 1, 0, 0, 0]
    for category in truth["categories"]:
        category["skeleton"] = [[1, 2], [2, 3]]
    axes = pyplot.figure().gca()
    COCO(truth).showAnns([polygon, crowd], draw_bbox=True)
    pyplot.close()
    assert (len(axes.images), len(axes.lines), len(axes.collections[0].get_paths())) == (1, 3, 3)
    assert np.array_equal(axes.lines[0].get_xydata(), [[5, 5], [9, 9]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dtScores": [0.5] * 500}, "differ in their numbers"),
        ({"dtMatches": np.zeros((3, 1))}, "a row for each of 10"),
        ({"dtIgnore": None}, "a row for each of 10"),
        ({"dtScores": {5: 0.5}}, "dict of arrays"),
        ({"dtScores": ["high"]}, "dict of arrays"),
        ({"dtScores": [np.nan]}, "finite"),
    ],
    ids=str,
)
def test_a_broken_entry_is_refused(scene, change, message):
    evaluator = scene.evaluator(OURS)
    evaluator.evaluate()
    next(e for e in evaluator.evalImgs if e and len(e["dtIds"]) == 1).update(change)
    with pytest.raises(InputError, match=message):
        evaluator.accumulate()


@pytest.mark.parametrize(
    "convert", [np.asfortranarray, np.float32, lambda array: array > 0, lambda array: array / 2]
)
def test_an_entry_may_hold_arrays_of_any_type_and_order(scene, convert):
    evaluator = scene.evaluator(OURS)
    expected = finish(evaluator)
    for entry in filter(None, evaluator.evalImgs):
        for key in ("dtMatches", "dtIgnore", "gtIgnore", "dtScores"):
            entry[key] = np.array(entry[key]) if key == "dtScores" else convert(entry[key])
    assert_equal(finish(evaluator, evaluate=False), expected)


def test_an_entrys_scores_go_by_position_and_not_by_label(scene):
    pandas, evaluator = require("pandas"), scene.evaluator(OURS)
    expected = finish(evaluator)
    for entry in filter(None, evaluator.evalImgs):
        entry["dtScores"] = pandas.Series(
            entry["dtScores"], range(len(entry["dtIds"]))[::-1], float
        )
    assert_equal(finish(evaluator, evaluate=False), expected)


def test_results_load_where_a_client_keeps_only_the_image_ids(scene):
    truth = COCO(scene.truth_path)
    truth.imgs = list(truth.imgs)
    assert len(truth.loadRes(scene.results).anns) == len(scene.results)


@pytest.mark.parametrize("kind", [COCOeval, Stepwise])
@pytest.mark.parametrize("most_kept", [0, 500])
def test_entries_of_over_64_thresholds(scene, kind, most_kept, monkeypatch):
    monkeypatch.setattr("fastmap.compat.stepwise._MOST_KEPT_PAIRS", most_kept)
    seen = []
    for evaluator in (scene.evaluator(OURS, kind), scene.evaluator(interface("pycocotools"))):
        evaluator.params.iouThrs = np.arange(20, 90) / 100
        evaluator.evaluate()
        seen.append(([e and dict(e) for e in evaluator.evalImgs], finish(evaluator, False)))
    assert_equal(*seen)
