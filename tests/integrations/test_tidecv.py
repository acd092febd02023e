"""The error breakdown beside the tidecv package, on real COCO annotations."""

import json

import numpy as np
import pytest

import fastmap
from fastmap import analysis
from tests.support import require, shared

NAMES = {
    "Cls": "class",
    "Loc": "localisation",
    "Both": "both",
    "Dupe": "duplicate",
    "Bkg": "background",
    "Miss": "missed",
    "FalsePos": "false positives",
    "FalseNeg": "false negatives",
}
pytestmark = pytest.mark.parametrize("iou_type", ["bbox", "segm"])


def paths(iou_type):
    folder = shared("data/coco-val2014-100")
    results = folder / f"instances_val2014_fake{iou_type}100_results.json"
    return folder / "instances_val2014_100.json", results


def tide(truth_path, results_path, iou_type, threshold):
    """Its AP, losses and errors. Given a path, it downloads nothing."""
    tidecv = require("tidecv")
    run = tidecv.TIDE().evaluate(
        tidecv.datasets.COCO(str(truth_path)),
        tidecv.datasets.COCOResult(str(results_path)),
        pos_threshold=threshold,
        mode=tidecv.TIDE.BOX if iou_type == "bbox" else tidecv.TIDE.MASK,
    )
    lost = run.fix_main_errors() | run.fix_special_errors()
    errors = {NAMES[kind.short_name]: own for kind, own in run.error_dict.items()}
    return run.ap / 100, {NAMES[kind.short_name]: v / 100 for kind, v in lost.items()}, errors


@pytest.fixture
def mean_over_classes_with_objects(monkeypatch):
    def mean(self):
        return np.mean([own.get_ap() for own in self.objs.values() if own.num_gt_positives])

    monkeypatch.setattr(require("tidecv.ap").ClassedAPDataObject, "get_mAP", mean)


def test_as_shipped_the_counts_agree_and_classes_without_objects_lower_its_ap(iou_type):
    ap, _, errors = tide(*paths(iou_type), iou_type, 0.5)
    result = fastmap.evaluate(*paths(iou_type), iou_type=iou_type)
    ours = analysis.error_breakdown(result)
    for kind, own in errors.items():
        counted = [e for e in own if not hasattr(e, "pred") or e.pred["used"] is not None]
        assert ours.counts[kind] == len(counted), kind
    points = analysis.at_threshold(result, 0).per_class.values()
    with_objects, with_any = np.count_nonzero(
        [(p.tp + p.fn, p.tp + p.fn + p.fp) for p in points], axis=0
    )
    assert ours.ap * with_objects / with_any == pytest.approx(ap, abs=1e-3)


@pytest.mark.usefixtures("mean_over_classes_with_objects")
def test_over_the_same_classes_the_losses_are_close(iou_type):
    ours = analysis.error_breakdown(fastmap.evaluate(*paths(iou_type), iou_type=iou_type))
    assert ours.lost == pytest.approx(tide(*paths(iou_type), iou_type, 0.5)[1], abs=1e-3)


@pytest.mark.usefixtures("mean_over_classes_with_objects")
@pytest.mark.parametrize("threshold", [0.5, 0.75])
def test_with_the_same_steps_and_no_ties_the_losses_are_equal(iou_type, threshold, tmp_path):
    truth_path, results_path = paths(iou_type)
    results, untied = json.loads(results_path.read_text()), tmp_path / "untied.json"
    untied.write_text(
        json.dumps([r | {"score": r["score"] + i * 1e-9} for i, r in enumerate(results)])
    )

    ap, lost, _ = tide(truth_path, untied, iou_type, threshold)
    steps = np.arange(101) / 100
    result = fastmap.evaluate(truth_path, untied, iou_type=iou_type, recall_thresholds=steps)
    ours = analysis.error_breakdown(result, threshold)
    assert ours.ap == pytest.approx(ap, abs=1e-12)
    assert ours.lost == pytest.approx(lost, abs=1e-12)
