import math

import numpy as np
import pytest

import fastmap
from fastmap import analysis
from tests.analysis_cases import CASES, case, evaluated, from_the_metric, records
from tests.scenes import awkward_scene, pycocotools_evaluation
from tests.support import require

pytestmark = pytest.mark.filterwarnings("ignore::fastmap.InputWarning")
every_case = pytest.mark.parametrize(("name", "seed"), [(n, s) for n in CASES for s in (1, 3)])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("row", [0, 5])
def test_matches_are_those_of_pycocotools(seed, row):
    truth, results = awkward_scene(seed)
    evaluator = pycocotools_evaluation(truth, results, maxDets=[1, 2, 9])
    expected, missed = dict.fromkeys(range(len(results)), ("ignored", -1)), []
    for cell in filter(None, evaluator.evalImgs):
        if cell["aRng"] == evaluator.params.areaRng[0]:
            columns = cell["dtIds"], cell["dtMatches"][row], cell["dtIgnore"][row]
            for id_, match, ignored in zip(*columns, strict=True):
                expected[id_ - 1] = "ignored" if ignored else "TP" if match else "FP", match - 1
            columns = cell["gtIds"], cell["gtMatches"][row], cell["gtIgnore"]
            missed += [id_ - 1 for id_, *flags in zip(*columns, strict=True) if not any(flags)]

    result, threshold = fastmap.evaluate(truth, results, max_detections=9), 0.5 + row / 20
    matches = records(analysis.detection_matches(result, threshold))
    assert [(m["status"], m["object_row"]) for m in matches] == list(expected.values())
    for match, given in zip(matches, results, strict=True):
        assert (match["image_id"], match["score"]) == (given["image_id"], given["score"])
        assert match["class"] == f"class {given['category_id']}" == f"class {match['class_id']}"
        target = truth["annotations"][match["object_row"]]
        iou = require("pycocotools.mask").iou(
            [given["bbox"]], [target["bbox"]], [target["iscrowd"]]
        )
        assert match["iou"] == iou if match["object_row"] >= 0 else math.isnan(match["iou"])
    assert analysis.missed_objects(result, None, threshold)["object_row"].tolist() == sorted(missed)


def plain_counts(matches, missed, score, **where):
    def own(rows):
        return [row for row in rows if all(row[key] == value for key, value in where.items())]

    kept = [match["status"] for match in own(matches) if match["score"] >= score]
    objects = [match["status"] for match in own(matches)].count("TP") + len(own(missed))
    return kept.count("TP"), kept.count("FP"), objects - kept.count("TP")


def f1(tp, fp, fn):
    return 2 * tp / (2 * tp + fp + fn)


@every_case
def test_counts_and_the_best_f1_equal_a_search_over_every_score(name, seed):
    result = evaluated(name, seed)[2]
    matches, missed = (
        records(analysis.detection_matches(result)),
        records(analysis.missed_objects(result)),
    )
    scores = sorted({m["score"] for m in matches if m["status"] != "ignored"}, reverse=True)
    middle = scores[len(scores) // 2] if scores else 0
    best, fixed = analysis.best_f1(result), analysis.at_threshold(result, middle)
    for label in (None, *result.class_names):
        where = {} if label is None else {"class": label}
        point, peak = (p.overall if label is None else p.per_class[label] for p in (fixed, best))
        tp, fp, fn = plain_counts(matches, missed, middle, **where)
        assert (point.tp, point.fp, point.fn) == (tp, fp, fn)
        with np.errstate(invalid="ignore"):
            ratios = np.divide([tp, tp, 2 * tp], [tp + fp, tp + fn, 2 * tp + fp + fn])
        np.testing.assert_equal([point.precision, point.recall, point.f1], ratios)

        counts = {score: plain_counts(matches, missed, score, **where) for score in scores}
        curve = analysis.score_curve(result, label)
        assert list(zip(curve.tp, curve.fp, strict=True)) == [counts[s][:2] for s in curve.scores]
        assert len(curve.scores) == len({own for own in counts.values() if own[0] + own[1]})
        if found := [score for score in scores if counts[score][0]]:
            winner = max(found, key=lambda score: f1(*counts[score]))
            assert (peak.score_threshold, peak.f1) == (winner, f1(*counts[winner]))
            assert (peak.tp, peak.fp, peak.fn) == counts[winner]
        else:
            assert math.isnan(peak.score_threshold) and peak.tp == peak.fp == 0

    for image in records(analysis.image_counts(result, middle)):
        expected = plain_counts(matches, missed, middle, image_id=image["image_id"])
        assert (image["tp"], image["fp"], image["fn"]) == expected
        assert image["file_name"] == f"{image['image_id']}.jpg"
    assert len(analysis.missed_objects(result, middle)["class"]) == fixed.overall.fn


@pytest.mark.parametrize("name", [name for name in CASES if name != "half-groups"])
def test_the_statuses_give_the_results_own_curve(name):
    result = evaluated(name, 3)[2]
    row = result.protocol.iou_thresholds.index(0.5)
    matches = records(analysis.detection_matches(result))
    for k, point in enumerate(analysis.at_threshold(result, -math.inf).per_class.values()):
        np.testing.assert_equal(point.recall, result.recall[row, k, 0, -1])
        own = [
            m for m in matches if m["class_id"] == result.class_ids[k] and m["status"] != "ignored"
        ]
        hits = np.array([m["status"] == "TP" for m in sorted(own, key=lambda m: -m["score"])], int)
        if point.tp and name != "agnostic":  # Joining classes reorders tied scores.
            best = (hits.cumsum() / np.arange(1, len(hits) + 1)).max()
            assert result.precision[row, 0, k, 0, -1] == pytest.approx(best)


@every_case
def test_a_subset_equals_evaluating_its_images(name, seed):
    truth, results, options = case(name, seed)
    ids = [image["id"] for image in truth["images"]]
    named = {"day": ids[:4], "night": [f"{id_}.jpg" for id_ in ids[3:]] * 2, "none": []}
    for label, part in analysis.subsets(fastmap.evaluate(truth, results, **options), named).items():
        plain = fastmap.evaluate(truth, results, image_ids=named[label], **options)
        for view in (lambda result: result, analysis.error_breakdown, analysis.best_f1):
            assert view(part).to_dict() | {"warnings": 0} == view(plain).to_dict() | {"warnings": 0}
        assert records(analysis.image_counts(part)) == records(analysis.image_counts(plain))


def test_the_metrics_result_gives_what_needs_no_shapes():
    truth, results, result = evaluated("coco", 2)
    bare, flags = from_the_metric(truth, results), {"some": np.arange(6) % 2 == 0}
    assert analysis.best_f1(bare).to_dict() == analysis.best_f1(result).to_dict()
    assert (
        analysis.image_counts(bare)["fn"].tolist() == analysis.image_counts(result)["fn"].tolist()
    )
    assert list(analysis.detection_matches(bare)) == [
        "image_position",
        "class_id",
        "class",
        "score",
        "status",
    ]
    assert analysis.subsets(bare, flags)["some"].map == analysis.subsets(result, flags)["some"].map
    for function in (analysis.missed_objects, analysis.confusion_matrix, analysis.error_breakdown):
        with pytest.raises(fastmap.InputError, match="which a metric discards"):
            function(bare)
    with pytest.raises(fastmap.InputError, match="no image ids"):
        analysis.subsets(bare, {"some": [1]})


def test_string_ids_reach_a_data_frame():
    truth, results = awkward_scene(1)
    for record in (*truth["annotations"], *results):
        record["image_id"] = f"frame {record['image_id']}"
    for image in truth["images"]:
        image["id"] = f"frame {image['id']}"
    result = fastmap.evaluate(truth, results)
    frame = require("pandas").DataFrame(analysis.detection_matches(result))
    assert frame["image_id"].tolist() == [record["image_id"] for record in results]
    part = analysis.subsets(result, {"one": results[0]["image_id"]})["one"]
    assert analysis.image_counts(part)["image_id"].tolist() == [results[0]["image_id"]]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (
            lambda r: analysis.best_f1(r, 0.42),
            "iou_threshold is 0.42, but the result was matched at",
        ),
        (lambda r: analysis.at_threshold(r, math.nan), "score_threshold must be a number"),
        (lambda r: analysis.confusion_matrix(r, "0.5"), "score_threshold must be a number"),
        (lambda r: analysis.score_curve(r, "unicorn"), "no class with the name or id 'unicorn'"),
        (lambda r: analysis.error_breakdown(r, 0.5, 0.6), "background_threshold must lie between"),
        (lambda r: analysis.subsets(r, {"day": [777]}), "subset 'day' holds 777"),
        (lambda r: analysis.subsets(r, {"day": [True]}), "has 1 values, but needs 6"),
        (lambda r: analysis.subsets(r, [1, 2]), "must map each subset's name"),
        (lambda r: analysis.image_counts(r.to_dict()), "must be what fastmap.evaluate"),
    ],
)
def test_bad_arguments_are_refused(call, cause):
    with pytest.raises(fastmap.InputError, match=cause):
        call(evaluated("coco", 1)[2])
