"""Odd and broken input through the drop-in."""

import gzip
import json
import warnings

import numpy as np
import pytest

import fastmap
from fastmap import COCO, COCOeval, InputError
from fastmap.compat import kept_files
from fastmap.compat.plain_results import PlainResults
from fastmap.formats.sources import JsonBytes
from tests.cases import assert_mentions, case, every_case
from tests.drop_in_support import IOU_TYPES, Scene, Stepwise, assert_equal, finish, interface
from tests.scenes import awkward_scene

OURS = interface("fastmap.compat")


@pytest.fixture
def scene(tmp_path):
    return Scene.random(tmp_path, 4)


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
