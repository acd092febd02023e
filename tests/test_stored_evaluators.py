"""Results and drop-in evaluators pickle their inner state, which must stay able to load."""

import gzip
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import fastmap
from fastmap import analysis, ranking
from tests.scenes import awkward_scene
from tests.support import ROOT

pytestmark = [
    pytest.mark.filterwarnings("ignore::fastmap.InputWarning"),
    pytest.mark.skipif(np.__version__ < "2", reason="NumPy 2 pickled the arrays"),
]


def evaluators():
    """What tests/data/evaluators-1.pickle.gz holds. Never write that file anew."""
    truth, results = awkward_scene(3)
    for number, record in enumerate(truth["annotations"] + results):
        x, y = record["bbox"][:2]
        record["keypoints"] = [x + number % 3, y, 2] * 17
        record["num_keypoints"] = 17
    paths = Path("truth.json"), Path("results.json")
    for path, contents in zip(paths, (truth, results), strict=True):
        path.write_text(json.dumps(contents))
    made = {}
    for iou_type in ("bbox", "keypoints"):
        coco = fastmap.COCO(str(paths[0]))
        evaluator = fastmap.COCOeval(coco, coco.loadRes(str(paths[1])), iou_type)
        evaluator.evaluate()
        made[iou_type] = fastmap.evaluate(*paths, iou_type=iou_type), evaluator
    return made | {"rankings": rankings()}


def rankings():
    qrels, run = (
        {"q": {"a": 1, "c": 1}, "r": {"b": 1}},
        {"q": {"a": 1.0, "b": 2.0}, "r": {"b": 1.0}},
    )
    return ranking.evaluate(qrels, run, cutoffs=[1, 5]), ranking.map_at_k([[1], [2]], [[3, 1], [2]])


def stored():
    return pickle.loads(gzip.decompress((ROOT / "tests/data/evaluators-1.pickle.gz").read_bytes()))


@pytest.fixture(params=["bbox", "keypoints"])
def old_and_new(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return zip(stored()[request.param], evaluators()[request.param], strict=True)


def test_a_stored_result_gives_what_a_new_one_does(old_and_new):
    (old, new), _ = old_and_new
    assert old.map > 0 and old.to_dict() == new.to_dict()
    assert np.array_equal(old.scores, new.scores, equal_nan=True)
    np.testing.assert_equal(analysis.error_breakdown(old).lost, analysis.error_breakdown(new).lost)
    assert not np.nansum(np.abs(fastmap.compare(old, new, 40).samples["AP"]))
    some = {"some": new.legend.image_ids.tolist()[:3]}
    assert analysis.subsets(old, some)["some"].map == analysis.subsets(new, some)["some"].map


def test_a_stored_evaluator_carries_on(old_and_new):
    _, (old, new) = old_and_new
    for _ in range(2):
        for evaluator in (old, new):
            evaluator.accumulate()
            evaluator.summarize()
        assert old.stats[0] > 0 and np.array_equal(old.stats, new.stats)
        assert old.cocoDt.dataset == new.cocoDt.dataset
        for evaluator in (old, new):
            evaluator.params.imgIds = evaluator.params.imgIds[1:]
            evaluator.evaluate()


def test_a_stored_ranking_result_gives_what_a_new_one_does():
    for old, new in zip(stored()["rankings"], rankings(), strict=True):
        assert 0 < old.map == new.map < 1
        assert (old.to_dict(), old.map_at, str(old)) == (new.to_dict(), new.map_at, str(new))
