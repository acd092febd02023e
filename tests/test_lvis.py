"""The LVIS protocols and look-alikes against the lvis package."""

import copy
import json
import pickle

import numpy as np
import pytest

import fastmap
from fastmap.compat import faster
from tests.drop_in_support import assert_equal, observed
from tests.lvis_support import lvis_scene, real_lvis
from tests.scenes import minus_one_for_nan
from tests.support import shared, stored

pytestmark = pytest.mark.filterwarnings("ignore::fastmap.InputWarning", "ignore:.*'warn' method")

both_types = pytest.mark.parametrize("iou_type", ["bbox", "segm"])


@pytest.fixture
def lvis():
    with real_lvis() as package:
        yield package


def assert_indistinguishable(client, lvis):
    assert_equal(observed(client, fastmap), observed(client, lvis))


def evaluated(api, scene, results, cap):
    truth = api.LVIS(scene.truth_path)
    evaluator = api.LVISEval(truth, api.LVISResults(truth, results, max_dets=cap), scene.iou_type)
    evaluator.run()
    return evaluator


def figures(evaluator):
    evaluator.print_results()
    arrays = {key: evaluator.eval[key] for key in ("counts", "precision", "recall", "dt_pointers")}
    return list(evaluator.get_results().items()), arrays


def assert_same_result(result, evaluator):
    summary = minus_one_for_nan(list(result.summary.values())).tolist()
    assert summary == list(evaluator.results.values())
    for name in ("precision", "recall"):
        assert_equal(minus_one_for_nan(getattr(result, name))[..., 0], evaluator.eval[name], name)


@both_types
@pytest.mark.parametrize("seed", range(12))
def test_the_lvis_protocol_agrees(tmp_path, lvis, seed, iou_type):
    scene, cap = lvis_scene(tmp_path, seed, iou_type), [300, 12, 3][seed % 3]
    inputs = scene.truth_path, scene.results_path
    result = fastmap.evaluate(*inputs, "lvis", iou_type, max_per_image=cap)
    assert_same_result(result, evaluated(lvis, scene, scene.results_path, cap))


@both_types
@pytest.mark.parametrize("seed", range(12))
def test_the_fixed_protocol_agrees(tmp_path, lvis, seed, iou_type):
    scene, cap = lvis_scene(tmp_path, seed, iou_type), [10_000, 9, 2][seed % 3]
    rows, kept = scene.results, []
    for category in {row["category_id"] for row in rows}:
        own = [row for row in rows if row["category_id"] == category]
        kept += sorted(own, key=lambda row: -row["score"])[:cap]
    result = fastmap.evaluate(scene.truth, scene.results, "lvis-fixed", iou_type, max_per_class=cap)
    assert_same_result(result, evaluated(lvis, scene, kept, -1))


@both_types
@pytest.mark.parametrize("seed", range(12))
def test_the_look_alikes_show_the_same_inside_and_out(tmp_path, lvis, seed, iou_type):
    scene, cap = lvis_scene(tmp_path, seed, iou_type), [300, 12, -1][seed % 3]

    def client(api):
        evaluator = evaluated(
            api, scene, scene.results if seed % 5 < 2 else scene.results_path, cap
        )
        evaluator = pickle.loads(pickle.dumps(evaluator))
        seen = [figures(evaluator), evaluator.eval_imgs, evaluator.ious, vars(evaluator.params)]
        evaluator.accumulate()
        evaluator.summarize()
        groups = [
            {k: [a["id"] for a in v] for k, v in side.items() if v}
            for side in (evaluator._gts, evaluator._dts)
        ]
        return seen, figures(evaluator), groups, evaluator.freq_groups, evaluator.img_nel

    assert_indistinguishable(client, lvis)


@both_types
@pytest.mark.parametrize("seed", range(4))
def test_edits_subsets_and_overrides_take_effect(tmp_path, lvis, seed, iou_type):
    scene = lvis_scene(tmp_path, seed, iou_type)

    def client(api):
        class Lenient(api.LVISEval):
            def compute_iou(self, img_id, cat_id):
                return np.sqrt(super().compute_iou(img_id, cat_id))

        seen = []
        for kind in (api.LVISEval, Lenient):
            truth = api.LVIS(scene.truth_path)
            evaluator = kind(truth, api.LVISResults(truth, scene.results, 15), iou_type)
            truth.load_imgs(None)[1]["neg_category_ids"] = truth.get_cat_ids()
            if seed % 2:
                truth.load_anns()[0]["ignore"] = 1
                evaluator.lvis_dt.load_anns()[0]["score"] = 7
            evaluator.params.img_ids = evaluator.params.img_ids[:0:-1]
            evaluator.params.cat_ids = evaluator.params.cat_ids[:0:-1]
            evaluator.run()
            seen += [figures(evaluator), evaluator.eval_imgs]
        return seen

    assert_indistinguishable(client, lvis)


@pytest.mark.parametrize("seed", range(4))
def test_lookups_agree(tmp_path, lvis, seed):
    scene = lvis_scene(tmp_path, seed, "segm")

    def client(api):
        truth, seen = api.LVIS(scene.truth_path), []
        images, classes = truth.get_img_ids(), truth.get_cat_ids()
        given = (scene.results, scene.results_path)
        for side in (truth, *(api.LVISResults(scene.truth_path, own, 9) for own in given)):
            seen += [side.get_ann_ids(), side.get_ann_ids(images[::-1], classes[1:], [0, 3000])]
            seen += [side.dataset, side.load_anns(), side.load_cats(classes[:2]), side.cat_img_map]
            seen += [side.ann_to_mask(side.anns[1]), copy.deepcopy(side).imgs]
        return seen, side.get_top_results(images[0], 0.4)

    assert_indistinguishable(client, lvis)


@both_types
@pytest.mark.parametrize("seed", range(6))
def test_lvis_style_agrees_where_the_two_rules_coincide(tmp_path, lvis, seed, iou_type):
    scene = lvis_scene(tmp_path, seed, iou_type, awkward=False)
    truth = faster.COCO(scene.truth_path)
    results = truth.loadRes(scene.results_path)
    evaluator = faster.COCOeval_faster(truth, results, iou_type, lvis_style=True)
    evaluator.params.maxDets = [300]
    evaluator.run()
    expected = evaluated(lvis, scene, scene.results_path, 300).results
    names = {"AP_all": "AP", "AP_50": "AP50", "AP_small": "APs", "AR_all": "AR@300"}
    names |= {name: name for name in ("APr", "APc", "APf")}
    assert [evaluator.stats_as_dict[name] for name in names] == [
        expected[n] for n in names.values()
    ]


@both_types
def test_real_data_gives_the_stored_figures(iou_type):
    folder = shared("data/lvis-val-100")
    results = folder / f"generated_{iou_type}_results.json"
    evaluator = fastmap.LVISEval(folder / "lvis_val_100.json", results, iou_type)
    evaluator.run()
    expected = json.loads((folder / "expected.json").read_text())[iou_type]
    assert evaluator.get_results() == stored(expected["standard_300_per_image"])


def test_running_twice_counts_nothing_twice(tmp_path):
    scene = lvis_scene(tmp_path, 1)
    evaluator = evaluated(fastmap, scene, scene.results, 300)
    first = dict(evaluator.results)
    evaluator._prepare()
    evaluator.run()
    assert evaluator.results == first


@pytest.mark.parametrize("stepwise", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_subclass_may_relabel_images_and_classes_as_it_loads_them(tmp_path, lvis, seed, stepwise):
    scene = lvis_scene(tmp_path, seed)

    def client(api):
        class Relabelled(api.LVIS):
            def load_imgs(self, ids):
                labels = {"neg_category_ids": list(self.cats), "not_exhaustive_category_ids": []}
                return [image | labels for image in super().load_imgs(ids)]

            def load_cats(self, ids):
                return [category | {"frequency": "r"} for category in super().load_cats(ids)]

        evaluator = api.LVISEval(Relabelled(scene.truth_path), scene.results, "bbox")
        if stepwise:
            evaluator.compute_iou = lambda *cell: api.LVISEval.compute_iou(evaluator, *cell)
        evaluator.run()
        return dict(evaluator.results), evaluator.eval["precision"], evaluator.img_nel

    assert_indistinguishable(client, lvis)


def test_private_names_are_the_originals_or_carry_our_prefix(tmp_path):
    scene = lvis_scene(tmp_path, 1)
    ours = evaluated(fastmap, scene, scene.results, 300)
    truth = faster.COCO(scene.truth_path)
    other = faster.COCOeval(truth, truth.loadRes(scene.results), "bbox")
    other.run()
    instances = ours, ours.lvis_gt, ours.lvis_dt, other, other.params, truth, other.cocoDt
    private = {name for instance in instances for name in dir(instance) if name.startswith("_")}
    assert {name for name in private if not name.startswith(("__", "_fm_", "_FM_"))} == {
        *("_gts", "_dts", "_prepare", "_paramsEval", "_evalImgs_cpp", "_load_json", "_load_helper"),
        *("_create_index", "_to_mask", "_get_gt_dt", "_prepare_freq_group", "_summarize"),
    }
