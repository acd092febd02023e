"""What is built late looks as if it had been there all along."""

import copy
import gc
import json
import os
import pickle
import signal
import sys
import threading
import weakref
from collections import OrderedDict
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import fastmap
from fastmap import COCO
from fastmap.compat import pending
from fastmap.compat.accumulation import RunCurves
from fastmap.kernels.lazy_dicts import lazy_dict
from tests.drop_in_support import (
    IOU_TYPES,
    Scene,
    assert_equal,
    assert_indistinguishable,
    finish,
    interface,
)
from tests.test_patch import passes

OURS = interface("fastmap.compat")

pytestmark = pytest.mark.filterwarnings("ignore::fastmap.InputWarning")


@pytest.fixture
def scene(tmp_path):
    return Scene.random(tmp_path, 4)


def listed(value):
    return value.tolist()


def edit_a_shallow_copy(entry):
    copy.copy(entry)["dtMatches"][:] = 7
    return entry


@pytest.mark.parametrize(
    "use",
    [
        lambda entry: json.dumps(entry, default=listed),
        lambda entry: json.dumps([entry], default=listed, sort_keys=True, indent=1),
        lambda entry: {**entry},
        lambda entry: dict(**entry),
        lambda entry: {"own": 1} | entry,
        lambda entry: OrderedDict(entry),
        lambda entry: "{maxDet}".format_map(entry),
        lambda entry: pickle.loads(pickle.dumps(entry)),
        lambda entry: (len(entry), list(reversed(entry)), entry.popitem()),
        copy.deepcopy,
        edit_a_shallow_copy,
    ],
)
def test_an_unread_entry_serves_as_a_dict(scene, use):
    def client(api):
        evaluator = scene.evaluator(api)
        evaluator.evaluate()
        return [use(entry) for entry in evaluator.evalImgs if entry is not None]

    assert_indistinguishable(client)


def test_code_that_goes_around_the_methods_never_finds_an_unread_entry_empty():
    entry = lazy_dict(SimpleNamespace(contents=lambda number: {"number": number}), 3)
    assert list(dict.keys(entry)) == ["unread: pass dict(entry)"]
    assert entry["number"] == 3
    assert list(dict.items(entry)) == [("number", 3)]


def test_an_entry_that_two_threads_fill_keeps_the_first_ones_edit():
    def contents(_number):
        source.contents = lambda _number: {"score": 1}
        entry["score"] = 2  # As another thread might, while this one is still at work.
        return {"score": 1}

    entry = lazy_dict(source := SimpleNamespace(contents=contents), 0)
    assert entry["score"] == 2


def test_entries_leak_no_references():
    value = object()
    source = SimpleNamespace(contents=lambda _number: {"value": value})
    before = sys.getrefcount(source), sys.getrefcount(value)
    entries = [lazy_dict(source, number) for number in range(100)]
    assert all(map(len, entries[::2]))
    del entries
    assert (sys.getrefcount(source), sys.getrefcount(value)) == before


def stored_aside(name):
    return property(
        lambda self: vars(self)[f"own_{name}"],
        lambda self, value: vars(self).update({f"own_{name}": value}),
    )


@pytest.mark.parametrize("hide", [lambda _name: {}, stored_aside], ids=["default", "property"])
@pytest.mark.parametrize(
    "name", ["dataset", "anns", "imgs", "imgToAnns", "eval", "evalImgs", "ious", "_gts"]
)
def test_a_subclass_may_declare_an_attribute(scene, name, hide):
    def client(api):
        kinds = (type("Own", (base,), {name: hide(name)}) for base in (api.COCO, api.COCOeval))
        truth = next(kinds)(scene.truth_path)
        sizes = [len(part) for part in (truth.dataset, truth.anns, truth.imgs, truth.imgToAnns)]
        evaluator = next(kinds)(truth, truth.loadRes(scene.results_path), "bbox")
        return sizes, finish(evaluator), len(evaluator.ious), any(evaluator._gts.values())

    assert_indistinguishable(client)


def test_a_hook_may_be_another_evaluators(tmp_path):
    scene = Scene.random(tmp_path, 3, "segm")

    def client(api):
        masks, boxes = scene.evaluator(api), scene.evaluator(api)
        boxes.params.iouType = "bbox"
        masks._prepare()
        boxes.computeIoU = masks.computeIoU
        return finish(boxes)

    assert_indistinguishable(client)


def test_the_mask_module_may_be_replaced(scene):
    def client(api):
        lenient = SimpleNamespace(iou=lambda *sides: np.sqrt(api.mask.iou(*sides)))
        with mock.patch.object(api.cocoeval, "maskUtils", lenient):
            return finish(scene.evaluator(api))

    assert_indistinguishable(client)


def test_iou_may_be_replaced_before_the_evaluator_is_imported(scene):
    passes(f"""
        import fastmap
        fastmap.patch_pycocotools()
        from pycocotools import mask
        stock = mask.iou
        mask.iou = lambda *sides: stock(*sides) * 0
        from pycocotools.coco import COCO
        from pycocotools.cocoeval import COCOeval
        truth = COCO({scene.truth_path!r})
        evaluator = COCOeval(truth, truth.loadRes({scene.results_path!r}), "bbox")
        evaluator.evaluate(), evaluator.accumulate(), evaluator.summarize()
        assert evaluator.stats[0] == 0
    """)


def test_none_is_an_id_that_matches_nothing(scene):
    def client(api):
        truth = api.COCO(scene.truth_path)
        return truth.getAnnIds(None), truth.getAnnIds(catIds=None), truth.getImgIds(catIds=None)

    assert_indistinguishable(client)


def test_an_interruption_while_eval_is_built_loses_nothing(scene):
    evaluator = scene.evaluator(interface("fastmap.compat"))
    expected = finish(evaluator)["precision"]
    evaluator.accumulate()
    interrupted = mock.patch.object(RunCurves, "arrays", side_effect=KeyboardInterrupt)
    with interrupted, pytest.raises(KeyboardInterrupt):
        evaluator.eval.keys()
    assert np.array_equal(evaluator.eval["precision"], expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_reads_dicts_that_a_thread_was_waiting_for_at_the_fork(scene):
    truth, waiting, build = fastmap.COCO(scene.truth_path), threading.Event(), pending.Pending.build

    def announced(pending):
        waiting.set()
        return build(pending)

    reader = threading.Thread(target=lambda: truth.anns)
    with mock.patch.object(pending.Pending, "build", announced), pending._BUILDING:
        reader.start()
        waiting.wait()
        if not (child := os.fork()):
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(5)
            os._exit(0 if len(truth.anns) == len(scene.truth["annotations"]) else 1)
    reader.join()
    assert os.waitpid(child, 0)[1] == 0


def test_a_data_set_may_be_merged_into_an_empty_one(scene):
    def client(api):
        own = api.COCO()
        vars(own).update(vars(api.COCO(scene.truth_path)))
        figures = finish(api.COCOeval(own, own.loadRes(scene.results), "bbox"))
        empty = api.COCO()
        return figures, [*own.anns], own.imgs, empty.dataset, empty.imgs, empty.imgToAnns[1]

    assert_indistinguishable(client)


@pytest.mark.parametrize("is_copied", [False, True])
def test_the_clients_list_is_the_data_sets_list(scene, is_copied):
    def client(api):
        truth, rows = api.COCO(scene.truth_path), scene.results
        results = truth.loadRes(rows)
        if is_copied:
            results, rows = copy.deepcopy((results, rows))
        del rows[::2]
        before = finish(api.COCOeval(truth, results, "bbox")), len(results.anns)
        results.createIndex()
        after = finish(api.COCOeval(truth, results, "bbox"))
        return before, after, results.dataset["annotations"] is rows

    assert_indistinguishable(client)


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


@pytest.mark.parametrize("iou_type", IOU_TYPES)
def test_the_summary_is_the_same_with_and_without_the_arrays(tmp_path, iou_type):
    evaluator = Scene.random(tmp_path, 3, iou_type).evaluator(OURS)
    stats = finish(evaluator)["stats"]
    evaluator.summarize()
    assert_equal(evaluator.stats, stats)
    assert type(evaluator.eval) is dict


def test_an_entry_that_is_made_to_point_at_itself_is_collected(scene):
    evaluator = scene.evaluator(OURS)
    evaluator.evaluate()
    entry = next(filter(None, evaluator.evalImgs))
    entry["itself"], watched = entry, weakref.ref(entry["dtMatches"])
    del entry, evaluator
    gc.collect()
    assert watched() is None
