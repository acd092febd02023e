"""Odd and broken input through the drop-in, and the places where it departs from pycocotools."""

import gzip
import json
import os
import pickle
import warnings

import numpy as np
import pytest

import fastmap
from fastmap import COCO, COCOeval, InputError
from fastmap.compat import kept_files
from fastmap.compat.plain_results import PlainResults
from fastmap.formats.sources import JsonBytes
from tests.cases import assert_mentions, case, every_case
from tests.drop_in_support import IOU_TYPES, Scene, assert_equal, finish, interface
from tests.scenes import awkward_scene
from tests.support import require, shared

OURS = interface("fastmap.compat")


@pytest.fixture
def scene(tmp_path):
    return Scene.random(tmp_path, 4)


class Stepwise(COCOeval):
    def evaluateImg(self, *arguments):
        return super().evaluateImg(*arguments)


def stats_of_case(name, way):
    truth_path, results, expected = case(name)
    truth = COCO(truth_path)
    if way == "list" and name != "truncated-results":
        results = json.loads(results.read_bytes())
    results = truth.loadRes(results)
    if way == "dicts":
        assert truth.imgToAnns is not results.imgToAnns
    evaluator = (Stepwise if way == "steps" else COCOeval)(truth, results, expected["iou_type"])
    vars(evaluator.params).update(expected.get("params", {}))
    evaluator.evaluate()
    if way == "entries":
        evaluator.evalImgs = [entry and dict(entry) for entry in evaluator.evalImgs]
    return finish(evaluator, evaluate=False)["stats"].tolist()


@every_case
@pytest.mark.parametrize("way", ["files", "list", "dicts", "entries", "steps"])
def test_each_case_has_its_outcome(name, way):
    expected = case(name)[2]
    if "error_mentions" in expected:
        with pytest.raises(InputError) as error:
            stats_of_case(name, way)
        assert_mentions(error.value, expected["error_mentions"])
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert stats_of_case(name, way) == expected["stats"]
    assert len(caught) == ("warning_mentions" in expected)
    for warning in caught:
        assert (warning.category, warning.filename) == (fastmap.InputWarning, __file__)
        assert_mentions(warning.message, expected["warning_mentions"])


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
@pytest.mark.parametrize("seed", [3, 4])
def test_plain_results_are_rebuilt_from_columns_to_the_letter(tmp_path, iou_type, seed):
    scene = Scene.random(tmp_path, seed, iou_type)
    rebuilt = PlainResults.of_file(scene.results_path, 1).plain_dicts()
    assert json.dumps(rebuilt) == json.dumps(scene.results)


@pytest.mark.parametrize(
    "change",
    [
        {"note": 1},
        {"id": 9},
        {"segmentation": []},
        {"segmentation": [[0, 0, 5, 0, 5, 5]]},
        {"bbox": None, "keypoints": [1, 2, 2]},
        {"bbox": [1, 2, 3, 4]},
        {"image_id": None},
    ],
    ids=str,
)
@pytest.mark.parametrize("rows", [slice(1), slice(-9, -8), slice(-9, None), slice(None)], ids=str)
def test_no_field_of_a_results_file_is_lost(scene, change, rows):
    results = json.loads(json.dumps(scene.results * 12))
    for result in results[rows]:
        result.update(change if "image_id" not in change else {"file": {"deep": [1, 2]}})
    with open(scene.results_path, "w") as file:
        json.dump(results, file)
    loaded = COCO(scene.truth_path).loadRes(scene.results_path).dataset["annotations"]
    for ours, given in zip(loaded, results, strict=True):
        assert all(ours[key] == given[key] for key in given.keys() - {"id", "bbox"})
        assert ours["bbox"] == given["bbox"] or given["bbox"] is None


def test_gzip_json_lines_and_wrapped_results_give_the_same_dicts(scene, tmp_path):
    results = [{**result, "note": "é"} for result in scene.results]
    forms = {
        "a.json.gz": gzip.compress(json.dumps(results).encode()),
        "b.jsonl": "\n".join(map(json.dumps, results)).encode(),
        "c.json": b"\xef\xbb\xbf" + json.dumps({"annotations": results}).encode(),
    }
    truth = COCO(scene.truth_path)
    for name, data in forms.items():
        (tmp_path / name).write_bytes(data)
        assert truth.loadRes(tmp_path / name).anns == truth.loadRes(results).anns


@pytest.mark.parametrize("extra", [{}, {"note": 1}])
def test_files_that_change_after_loading_change_nothing(tmp_path, extra):
    scene = Scene.random(tmp_path, 3, "segm")
    scene = Scene(tmp_path, scene.truth, [result | extra for result in scene.results], "segm")
    expected, evaluator = finish(scene.evaluator(OURS)), scene.evaluator(OURS)
    (tmp_path / "gt.json").write_text("{}")
    (tmp_path / "dt.json").unlink()
    assert_equal(finish(evaluator), expected)
    assert evaluator.cocoGt.dataset == scene.truth
    assert len(evaluator.cocoDt.anns) == len(scene.results)


def test_plain_use_builds_no_dicts(scene):
    evaluator = scene.evaluator(OURS)
    truth = evaluator.cocoGt
    assert truth.loadCats(truth.getCatIds()) and truth.getImgIds()
    finish(evaluator)
    assert evaluator.evalImgs and evaluator.ious and truth._fm_unbuilt_images()
    assert truth.loadImgs(truth.getImgIds())
    assert truth._fm_source() and evaluator.cocoDt._fm_source()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_dicts_are_built_once_before_a_data_loader_forks(scene):
    truth = COCO(scene.truth_path)
    if not (child := os.fork()):
        os._exit(0)
    os.waitpid(child, 0)
    assert truth._fm_source() is None
    assert truth.dataset == scene.truth


def test_captions_load_as_in_pycocotools(tmp_path):
    images = [{"id": 1}, {"id": 2}]
    captions = [{"id": 7, "image_id": 2, "caption": "A cat."}]
    scene = Scene(tmp_path, {"images": images, "annotations": captions}, captions)
    seen = []
    for api in (OURS, interface("pycocotools")):
        truth = api.COCO(scene.truth_path)
        seen.append((truth.anns, truth.loadRes(scene.results_path).dataset))
    assert_equal(*seen)


def test_faults_outside_the_chosen_classes_do_not_matter(tmp_path):
    scene = Scene.random(tmp_path, 3, "keypoints")
    truth, person = scene.truth, scene.truth["annotations"][0]["category_id"]
    for annotation in truth["annotations"]:
        if annotation["category_id"] != person:
            del annotation["keypoints"]
    scene, seen = Scene(tmp_path, truth, scene.results, "keypoints"), []
    for api in (OURS, interface("pycocotools")):
        evaluator = scene.evaluator(api)
        evaluator.params.catIds = [person]
        seen.append(finish(evaluator))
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


def test_an_entry_behaves_as_a_dict_from_its_first_use(scene):
    def fresh():
        evaluator = scene.evaluator(OURS)
        evaluator.evaluate()
        return next(filter(None, evaluator.evalImgs))

    keys = list(fresh())
    assert len(keys) == len(fresh()) == 11
    for plain in (dict(fresh()), {**fresh()}, fresh() | {}, {} | fresh(), fresh().copy()):
        assert list(plain) == keys
    assert "dtIds" in fresh() and "dtIds" in repr(fresh()) and fresh() != {}
    assert fresh().get("maxDet") == fresh().pop("maxDet") == fresh().setdefault("maxDet") == 100
    assert list(reversed(fresh())) == keys[::-1]
    edited = fresh()
    edited["maxDet"] = 5
    del edited["aRng"]
    assert (pickle.loads(pickle.dumps(edited))["maxDet"], len(edited)) == (5, 10)
    with pytest.raises(KeyError):
        fresh()["absent"]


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


def test_ids_of_mixed_types_survive_batches():
    truth, results = awkward_scene(4)
    odd = truth["images"][0]["id"]
    for record in truth["annotations"] + results:
        record["image_id"] = "odd" if record["image_id"] == odd else record["image_id"]
    truth["images"][0]["id"] = "odd"
    expected = fastmap.evaluate(truth, results).map
    coco = COCO(truth)
    evaluator = COCOeval(coco, coco.loadRes(results), "bbox")
    evaluator.evaluate()
    assert evaluator.evalImgs
    assert finish(evaluator, evaluate=False)["stats"][0] == expected


@pytest.mark.parametrize(
    "odd", [0, "}, {", [{}, {"": [{}, {}]}], 2**64 - 1, 2**70, -(2**70), np.inf]
)
def test_dicts_are_those_of_the_json_module(odd, monkeypatch):
    monkeypatch.setattr(kept_files, "_PIECE", 30)
    values = [-0.0, 1e-320, 0.1 + 0.2, -(2**63), True, False, None, "é\n\0😀", [], {}]
    records = [{f"key {i % 300}": values, "odd": odd if i % 7 else i} for i in range(400)]
    for value in (records, {"list": records}):
        for text in (json.dumps(value), json.dumps(value, indent=1, ensure_ascii=False)):
            ours = kept_files.parsed(JsonBytes("text", text.encode()))
            assert json.dumps(ours) == json.dumps(value)
    with pytest.raises(InputError, match="invalid JSON"):
        kept_files.parsed(JsonBytes("text", b"[" * 100_000 + b"]" * 100_000))


@pytest.mark.parametrize("iou_type", IOU_TYPES)
def test_the_summary_is_the_same_with_and_without_the_arrays(tmp_path, iou_type):
    evaluator = Scene.random(tmp_path, 3, iou_type).evaluator(OURS)
    stats = finish(evaluator)["stats"]
    evaluator.summarize()
    assert_equal(evaluator.stats, stats)
    assert type(evaluator.eval) is dict


@pytest.mark.parametrize("number", [int, np.float32, np.float64, lambda value: -value])
def test_the_quick_look_at_a_list_agrees_with_the_general_reader(scene, number):
    plain = [{**row, "bbox": [float(number(int(x))) for x in row["bbox"]]} for row in scene.results]
    odd = [{**row, "bbox": [number(int(x)) for x in row["bbox"]]} for row in scene.results]
    general = [{**row, "bbox": tuple(row["bbox"])} for row in plain]
    truth = COCO(scene.truth_path)
    areas = [
        [record["area"] for record in truth.loadRes(rows).anns.values()]
        for rows in (plain, odd, general)
    ]
    assert areas[0] == areas[1] == areas[2]
    with pytest.raises(InputError, match="result 93, image 777"):
        truth.loadRes([*scene.results, {**scene.results[0], "image_id": 777}])


@pytest.mark.parametrize("kind", [COCOeval, Stepwise])
def test_ids_that_are_arrays_of_one_number_are_found(scene, kind):
    keys, truth, seen = ("image_id", "category_id"), COCO(scene.truth_path), []
    wrapped = [row | {key: np.array(row[key]) for key in keys} for row in scene.results]
    for rows in (scene.results, wrapped):
        evaluator = kind(truth, truth.loadRes(rows), "bbox")
        evaluator.params.imgIds = list(evaluator.cocoDt.imgToAnns)[1:]
        seen.append(finish(evaluator))
    assert_equal(*seen)


def test_an_extra_field_cannot_hide_behind_a_missing_one(tmp_path):
    scene = Scene.random(tmp_path, 3, "segm")
    results = scene.results
    results[-1]["corners"] = results[-1].pop("bbox")
    scene = Scene(tmp_path, scene.truth, results, "segm")
    loaded = COCO(scene.truth_path).loadRes(scene.results_path)
    assert loaded.dataset["annotations"][-1]["corners"] == results[-1]["corners"]


@pytest.mark.parametrize("blank", [{}, ""])
def test_a_blank_segmentation_changes_no_box_figure(tmp_path, blank):
    scene = Scene.random(tmp_path, 3)
    truth = scene.truth
    for record in truth["annotations"]:
        del record["area"]

    def figures(**fields):
        objects = [record | fields for record in truth["annotations"]]
        own = Scene(tmp_path, truth | {"annotations": objects}, scene.results)
        quick, stepwise = own.evaluator(fastmap), own.evaluator(fastmap)
        stepwise.computeIoU = lambda *cell: COCOeval.computeIoU(stepwise, *cell)
        return finish(quick), finish(stepwise)

    assert_equal(figures(segmentation=blank), figures())


def test_null_categories_load_as_absent_ones_do(tmp_path):
    scene = Scene.random(tmp_path, 3)
    scene = Scene(tmp_path, scene.truth | {"categories": None}, scene.results)
    for truth in (COCO(scene.truth_path), COCO(scene.truth)):
        assert truth.anns and not truth.cats and not truth.catToImgs
        assert truth.loadRes(scene.results).dataset["categories"] == []
