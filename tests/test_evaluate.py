import copy
import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastmap
from fastmap import reference
from fastmap.engine import matching
from fastmap.sample import sample
from fastmap.threads import run_tasks, thread_count
from tests.scenes import awkward_scene, minus_one_for_nan, pycocotools_evaluation
from tests.support import require

TRUTH, RESULTS = sample(15, seed=1, classes=4, detections_per_image=30)
ROWS = np.array([[r["image_id"], *r["bbox"], r["score"], r["category_id"]] for r in RESULTS])
EXPECTED = fastmap.evaluate(TRUTH, RESULTS).to_dict()


def changed(records, **changes):
    return [
        record | {key: change(record[key]) for key, change in changes.items()} for record in records
    ]


def test_arrays_columns_and_frames_give_the_same_result():
    names = ["image_id", "x", "y", "width", "height", "score", "category_id"]
    frozen = np.asfortranarray(ROWS)
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"." + ROWS.tobytes(), offset=1).reshape(ROWS.shape)
    frame = require("pandas").DataFrame
    forms = [ROWS, frozen, unaligned, ROWS.astype(">f8"), ROWS.astype(np.float32), frame(RESULTS)]
    for detections in (*forms, dict(zip(names, ROWS.T, strict=True)), frame(ROWS, columns=names)):
        assert fastmap.evaluate(TRUTH, detections).to_dict() == EXPECTED


def test_the_inputs_are_left_as_they_were():
    truth, results, rows = copy.deepcopy((TRUTH, RESULTS, ROWS))
    fastmap.evaluate(truth, results, "ultralytics")
    fastmap.evaluate(truth, rows, box_format="cxcywh", class_agnostic=True)
    assert (truth, results, rows.tolist()) == (TRUTH, RESULTS, ROWS.tolist())


@pytest.mark.parametrize(
    "rename", [lambda n: -n, lambda n: n << 70, str, float, lambda n: str(n) if n % 2 else n]
)
def test_any_kind_of_id_gives_the_same_figures(rename):
    truth = TRUTH | {key: changed(TRUTH[key], id=rename) for key in ("images", "categories")}
    truth["annotations"] = changed(TRUTH["annotations"], image_id=rename, category_id=rename)
    result = fastmap.evaluate(truth, changed(RESULTS, image_id=rename, category_id=rename))
    assert result.to_dict()["per_class"] == EXPECTED["per_class"]


@pytest.mark.filterwarnings("ignore::fastmap.InputWarning")
@pytest.mark.parametrize("seed", range(10))
def test_the_reference_agrees(seed):
    scene = awkward_scene(seed)
    ours, plain = fastmap.evaluate(*scene).summary, reference.coco(*scene).summary
    assert ours == pytest.approx(plain, abs=1e-13, nan_ok=True)


@pytest.mark.parametrize("protocol", [name for name in fastmap.PROTOCOLS if name != "crowdpose"])
@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_empty_inputs_give_zero_or_nothing(protocol, iou_type):
    options = {"protocol": protocol, "iou_type": iou_type, "verified_only": False}
    nothing = fastmap.evaluate({"images": [], "categories": [], "annotations": []}, [], **options)
    assert np.isnan(list(nothing.summary.values())).all() and nothing.per_class == {}
    assert nothing.precision.size == 0 and "-" in nothing.table(per_class=True)
    if iou_type != "keypoints":
        assert fastmap.evaluate(TRUTH, [], **options).map == 0
        assert np.isnan(fastmap.evaluate(TRUTH, [], image_ids=[], **options).map)


def test_objects_without_an_area_take_their_masks():
    truth, known = copy.deepcopy(TRUTH), pycocotools_evaluation(TRUTH, RESULTS).cocoGt
    for annotation in truth["annotations"]:
        annotation["area"] = int(known.annToMask(annotation).sum())
    expected = pycocotools_evaluation(truth, RESULTS).stats
    for annotation in truth["annotations"][1:]:
        del annotation["area"]
    summary = fastmap.evaluate(truth, RESULTS).summary
    assert minus_one_for_nan(list(summary.values())).tolist() == expected.tolist()


def test_subsets_go_by_id_or_name_and_must_exist():
    image = TRUTH["images"][3]
    by_name = fastmap.evaluate(TRUTH, ROWS, image_ids=[image["file_name"]], category_ids="class 2")
    by_id = fastmap.evaluate(TRUTH, ROWS, image_ids=np.array([image["id"]]), category_ids={2})
    assert by_name.to_dict() == by_id.to_dict() and by_id.class_names == ["class 2"]
    with pytest.raises(fastmap.InputError, match="category_ids holds 77"):
        fastmap.evaluate(TRUTH, ROWS, category_ids=[1, 77])


def test_classes_that_share_a_name_stay_apart():
    truth = TRUTH | {"categories": changed(TRUTH["categories"], name=lambda _: "crane")}
    assert list(fastmap.evaluate(truth, ROWS).per_class) == [f"crane ({n})" for n in range(1, 5)]


def test_a_result_is_plain_json_and_pickles():
    result = fastmap.evaluate(TRUTH, RESULTS, iou_thresholds=0.6)
    document = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert document == result.to_dict() and document["map50"] is None
    assert pickle.loads(pickle.dumps(result)).to_dict() == document


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        (0, 0.5, "image_id is 0.5"),
        (0, np.nan, "image_id is nan"),
        (0, 1e300, "no such image"),
        (3, np.inf, "bbox.*inf"),
        (5, -np.inf, "score is -inf"),
        (6, 1.5, "category_id is 1.5"),
    ],
)
def test_a_bad_value_is_named_with_its_row(column, value, cause):
    rows = ROWS.copy()
    rows[123, column] = value
    with pytest.raises(fastmap.InputError, match=f"123.*{cause}"):
        fastmap.evaluate(TRUTH, rows)


def test_a_masked_value_counts_as_missing():
    rows = np.ma.masked_array(ROWS)
    assert fastmap.evaluate(TRUTH, rows).to_dict() == EXPECTED
    rows[123, 5] = np.ma.masked
    with pytest.raises(fastmap.InputError, match=r"123.*score"):
        fastmap.evaluate(TRUTH, rows)
    with pytest.raises(fastmap.InputError, match=r"scores\[123\]"):
        fastmap.average_precision(np.ones(len(rows)), rows[:, 5])


def test_too_many_candidate_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(matching, "MOST_PAIRS", 10)
    with pytest.raises(fastmap.InputError, match="pairs"):
        fastmap.evaluate(TRUTH, ROWS)


@pytest.mark.parametrize("seed", range(8))
def test_a_poor_model_gets_no_warning(seed):
    rng, rows = np.random.default_rng(seed), ROWS.copy()
    rows[:, 1:5] = rng.random((len(rows), 4)) * [(1, 1, 600, 400), (600, 400, 900, 900)][seed % 2]
    rows[:, 5], rows[:, 6] = [0.5, 0.0][seed % 2], rng.choice([1, 2, 3, 4][seed // 2 :], len(rows))
    rows[:, 3:5] *= 0.6 if seed % 2 == 0 else 1
    assert fastmap.evaluate(TRUTH, rows).warnings == ()


def test_class_positions_in_place_of_ids_get_a_warning():
    truth, results = sample(40, classes=20)
    position = {category["id"]: i for i, category in enumerate(truth["categories"])}
    with pytest.warns(fastmap.InputWarning, match="positions in the list of classes"):
        fastmap.evaluate(truth, changed(results, category_id=position.get))


def test_corners_get_a_warning_without_image_sizes_too():
    truth, rows = TRUTH | {"images": [{"id": i["id"]} for i in TRUTH["images"]]}, ROWS.copy()
    rows[:, 3:5] += rows[:, 1:3]
    with pytest.warns(fastmap.InputWarning, match="xyxy"):
        fastmap.evaluate(truth, rows)
    assert fastmap.evaluate(truth, rows, box_format="xyxy").to_dict() == EXPECTED


def test_several_threads_can_evaluate_at_once():
    with ThreadPoolExecutor(4) as pool:
        documents = pool.map(lambda _: fastmap.evaluate(TRUTH, ROWS).to_dict(), range(12))
    assert all(document == EXPECTED for document in documents)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threaded_evaluation_works_after_fork():
    program = """
import multiprocessing, fastmap, fastmap.sample
inputs = fastmap.sample.sample(1500)
def score(_):
    return fastmap.evaluate(*inputs, threads=3).map
before = score(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(score, range(2)) == [before] * 2)
"""
    assert subprocess.check_output([sys.executable, "-c", program], timeout=120).strip() == b"True"


def test_a_plain_evaluation_imports_only_numpy():
    program = "import sys; old = set(sys.modules); from fastmap import evaluate; "
    program += "print(*set(sys.modules) - old)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    packages = {name.partition(".")[0] for name in modules if "cython" not in name} - {
        "_memoryviews"
    }
    assert packages - sys.stdlib_module_names <= {"fastmap", "numpy"}
    assert not [name for name in modules if name.startswith("fastmap.analysis")]


def test_the_first_failing_task_is_the_one_reported():
    with pytest.raises(ValueError, match="'b'"):
        run_tasks(int, ["1", "b", "c", "d"], threads=3)


def test_local_ranks_share_the_cpus(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert (thread_count(), thread_count(7)) == (4, 7)
