import copy
import gzip
import json
import os
import pickle
import threading
from collections import OrderedDict
from types import MappingProxyType

import numpy as np
import pytest

from fastmap import InputError
from fastmap.formats import json_lists, sources
from fastmap.formats.coco import JsonBytes, read_detections, read_ground_truth, read_objects
from fastmap.sample import sample
from tests.coco_support import plain_records, plain_truth, segmentations, text
from tests.support import require, shared

RESULT = {"image_id": 7, "category_id": 2, "bbox": [1, 2, 3.5, 4], "score": 0.5}
OBJECT = {"image_id": 7, "category_id": 2, "bbox": [1, 2, 3.5, 4], "area": 14, "id": 70}
POLYGON = [[0, 0, 4, 0, 4, 4]]

both_ways = pytest.mark.parametrize("given", [text, lambda value: value], ids=["text", "dicts"])


def without(record, *keys):
    return {key: value for key, value in record.items() if key not in keys}


@pytest.fixture(scope="module")
def results():
    return sample(images=80)[1]


@pytest.mark.parametrize(
    "path, iou_type",
    [
        ("coco-val2014-100/instances_val2014_100.json", "segm"),
        ("lvis-val-100/lvis_val_100.json", "segm"),
        ("lvis-val-100/lvis_val_100.json", "bbox"),
        ("crowdpose/example_crowdpose_val.json", "keypoints"),
    ],
)
def test_real_ground_truth_is_read_as_written(path, iou_type):
    path = shared(f"data/{path}")
    parsed = json.loads(path.read_text())
    found = plain_truth(read_ground_truth(path, iou_type, threads=3))
    assert found == plain_truth(read_ground_truth(parsed, iou_type))
    objects, images = parsed["annotations"], parsed["images"]
    assert found["boxes"] == [each["bbox"] for each in objects]
    assert found["image_ids"] == [each["image_id"] for each in objects]
    assert found["sizes"] == [[each["height"], each["width"]] for each in images]
    assert found["category_names"] == [each["name"] for each in parsed["categories"]]
    assert found["masks"] == ([o["segmentation"] for o in objects] if iou_type == "segm" else None)
    if "lvis" in path.name:
        assert found["absent"] == [(i["id"], c) for i in images for c in i["neg_category_ids"]]
        assert found["frequencies"] == [each["frequency"] for each in parsed["categories"]]
    if iou_type == "keypoints":
        assert np.ravel(found["keypoints"]).tolist() == [n for o in objects for n in o["keypoints"]]
        assert found["crowd_index"] == [each["crowdIndex"] for each in images]


SAVED = {
    "plain": lambda rows: json.dumps(rows).encode(),
    "indented": lambda rows: json.dumps(rows, indent="\t").replace("\n", "\r\n").encode(),
    "marked": lambda rows: json.dumps(rows).encode("utf-8-sig"),
    "wrapped": lambda rows: json.dumps({"images": [{}], "annotations": rows, "z": 1}).encode(),
    "lines": lambda rows: "".join(json.dumps(row) + "\n" for row in rows).encode(),
    "gzip": lambda rows: gzip.compress(json.dumps(rows).encode(), 1),
    "gzip members": lambda rows: b"".join(
        gzip.compress("\n".join(map(json.dumps, half)).encode() + b"\n", 1)
        for half in (rows[:9], rows[9:])
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_results_gives_the_same_columns(form, results, tmp_path):
    data = SAVED[form](results)
    (tmp_path / "dt").write_bytes(data)
    for source in (tmp_path / "dt", JsonBytes("dt", data)):
        found = read_detections(source, threads=2)
        assert found.boxes.tolist() == [row["bbox"] for row in results]
        assert found.scores.tolist() == [row["score"] for row in results]
        assert found.category_ids.tolist() == [row["category_id"] for row in results]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("form", ["lines", "gzip"])
def test_a_pipe_is_read(form, results, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_bytes, args=[SAVED[form](results)])
    writer.start()
    assert read_detections(pipe, threads=2).scores.tolist() == [row["score"] for row in results]
    writer.join()


@both_ways
def test_ids_may_be_of_any_size_sign_or_type(given):
    ids = [0, -5, 2**63 - 1, 2**63, -(2**63), -(2**63) - 1, 10**30, 3.0, 1e22, "7", "7", 7, "é", ""]
    found = read_detections(given([{**RESULT, "image_id": each} for each in ids])).image_ids
    assert found.tolist() == ids
    assert len(found.values) == len(set(ids))
    assert not any(isinstance(each, float) for each in found.values)


@both_ways
def test_a_large_id_late_in_a_list_leaves_the_earlier_ones_intact(given):
    ids = [*range(-5000, 5000), 2**31, 3]
    found = read_detections(given([{**RESULT, "image_id": each} for each in ids]), threads=2)
    assert found.image_ids.tolist() == ids


@both_ways
@pytest.mark.parametrize(
    "change, said",
    [
        ({"score": None}, "score is null"),
        ({"score": "0.5"}, "score must be a number, not '0.5'"),
        ({"bbox": [1, 2, 3]}, r"bbox must be a list of 4 numbers, not \[1, 2, 3\]"),
        ({"bbox": [1, 2, None, 4]}, "bbox must be a list of 4 numbers"),
        ({"bbox": [[1, 2], [3, 4], [5], []]}, "bbox must be a list of 4 numbers"),
        ({"bbox": []}, "bbox is empty"),
        ({"category_id": 1.5}, "category_id must be a whole number or a string, not 1.5"),
        ({"category_id": True}, "category_id must be"),
        ({"category_id": 10**500}, "category_id must be"),
        ({"bbox": None, "segmentation": [1, 2, 3, 4, 5, 6]}, "segmentation must be a list of poly"),
        ({"bbox": None, "segmentation": {"counts": "a"}}, "segmentation must be"),
        ({"bbox": None, "keypoints": [1, 2]}, "keypoints must be"),
    ],
)
def test_a_fault_names_its_record_field_and_value(given, change, said):
    with pytest.raises(InputError, match=rf": result 2 \(id 'x'\), image 7: {said}"):
        read_detections(given([RESULT, RESULT, {**RESULT, "id": "x", **change}, RESULT]))


def test_a_fault_deep_in_a_file_is_the_first_one_and_has_its_position(results):
    rows = [*results[:7000], without(results[7000], "score"), *results[7001:-1], None]
    with pytest.raises(InputError, match=r"result 7000, .*score is missing"):
        read_detections(text(rows), threads=3)
    data = json.dumps(results, indent=1).encode()
    position = data.index(b'"score"', 1_000_000)
    line = data.count(b"\n", 0, position) + 1
    with pytest.raises(InputError, match=f"dt: invalid JSON at line {line}, byte {position}:"):
        read_detections(JsonBytes("dt", data[:position] + data[position + 1 :]), threads=3)


@pytest.mark.parametrize(
    "data, said",
    [
        (b"", "empty"),
        (b"[]]", "expected nothing more"),
        (text([RESULT]).data[:-1] + b",]", "a comma must not follow the last item"),
        (b"[" * 20_000_000, "more values than the limit"),
        (b"[1]", "result 0 must be an object"),
        (b"image_id,score", "expected a list or an object"),
        (b'{"results": []}', r"annotations is missing from the keys \['results'\]"),
        (b'{"annotations": null}', "annotations must be a list"),
        (b'[{"image_id": nan}]', "image_id is missing or malformed"),
        ("[]".encode("utf-16"), "UTF-8"),
        (gzip.compress(b"[]")[:-3], "stops short"),
        (gzip.compress(b"[]")[:-8] + b"damaged!", "damaged"),
        (b'[{"a": ' + b"[" * 200 + b"]" * 200 + b"}]", "nested deeper than the limit"),
        (b"{" + b'"a": 1,' * 10_001, "more keys than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_text_that_is_no_results_file_is_refused(data, said):
    with pytest.raises(InputError, match=said):
        read_detections(JsonBytes("dt", data))


def test_nesting_up_to_the_limit_is_read():
    nested = json.loads("[" * 199 + "1, " * 300 + "1" + "]" * 199)
    assert len(read_detections(text([{**RESULT, "extra": nested}] * 3))) == 3


def test_long_records_and_streams_stop_at_their_limits(monkeypatch):
    rows = [RESULT, {**RESULT, "note": "x" * 3_000_000}, RESULT]
    assert len(read_detections(text(rows), threads=2)) == 3
    monkeypatch.setattr(json_lists, "LONGEST_RECORD", 1 << 20)
    with pytest.raises(InputError, match="record at line 1, byte 74 is longer than the limit"):
        read_detections(text(rows), threads=2)
    monkeypatch.setattr(sources, "MOST_STREAM_BYTES", 1 << 20)
    with pytest.raises(InputError, match="text is longer than the limit"):
        read_detections(JsonBytes("dt", gzip.compress(text([RESULT] * 30_000).data, 1)), threads=2)


@both_ways
def test_swapped_arguments_are_named(given):
    with pytest.raises(InputError, match="swapped"):
        read_ground_truth(given([RESULT]))
    with pytest.raises(InputError, match="swap"):
        read_detections(given({"images": [], "annotations": [OBJECT]}))


@both_ways
def test_shapes_are_read_only_where_they_are_needed(given):
    masked = {**RESULT, "segmentation": POLYGON, "keypoints": [1, 2, 1]}
    assert read_detections(given([masked])).masks is None
    rows = [masked, {**masked, "bbox": []}, without(masked, "bbox", "segmentation")]
    found = plain_records(read_detections(given(rows)))
    assert found["boxes"] == [RESULT["bbox"], [None] * 4, [None] * 4]
    assert found["masks"] == [None, POLYGON, None]
    assert found["keypoints"][2] == [[1, 2, 1]]
    outlined = {**OBJECT, "segmentation": POLYGON}
    objects = read_objects(given([outlined] * 3 + [without(outlined, "area"), outlined]))
    assert segmentations(objects.masks) == [None, None, None, POLYGON, None]


@both_ways
def test_a_results_own_area_is_read_only_on_request(given):
    rows = [{**RESULT, "area": 9, "iscrowd": 1}]
    assert read_detections(given(rows)).areas is None
    found = read_detections(given(rows), own_areas=True)
    assert (found.areas.tolist(), found.crowd.tolist()) == ([9], [True])


@both_ways
def test_keypoint_counts_must_agree(given):
    rows = [{**OBJECT, "keypoints": points} for points in ([1, 2, 2], [], [[3, 4, True]])]
    found = read_objects(given(rows), "keypoints").keypoints
    assert found.tolist() == [[[1, 2, 2]], [[0, 0, 0]], [[3, 4, 1]]]
    with pytest.raises(InputError, match=r"annotation 3 .*has 6 numbers, but most records have 3"):
        read_objects(given([*rows, {**OBJECT, "keypoints": [0] * 6}]), "keypoints")


@both_ways
def test_metadata_is_optional_and_tables_can_be_pickled(given):
    images = [{"id": 1, "coco_url": "http://host/a.jpg", "height": "4", "width": 5}, {"id": "b"}]
    objects = [{**OBJECT, "id": "first", "difficult": "1"}, {**OBJECT, "id": None, "ignore": True}]
    truth = {"images": images, "categories": [{"id": 2}], "annotations": objects}
    found = plain_truth(pickle.loads(pickle.dumps(read_ground_truth(given(truth)))))
    assert found["file_names"] == ["a.jpg", ""]
    assert found["category_names"] == ["2"]
    assert found["names"] == ["annotation 0 (id 'first')", "annotation 1"]
    assert (found["difficult"], found["ignore"]) == ([True, False], [False, True])


def test_arrays_scalars_and_tuples_in_dicts_are_read_and_left_alone():
    odd = {
        "image_id": np.int64(7),
        "category_id": np.array([2.0]),
        "bbox": np.array([1, 2, 3.5, 4], np.float32),
        "score": np.float32(0.5),
        "segmentation": {"size": (np.int32(4), 5), "counts": b"12"},
        7: "a key that is no string",
    }
    outlined = {**odd, "bbox": tuple(odd["bbox"]), "segmentation": [[0, 1], np.array([2, 3])]}
    rows = (odd, OrderedDict(outlined), MappingProxyType(odd))
    before = repr(copy.deepcopy(rows[:2]))
    masks = [{"size": [4, 5], "counts": "12"}, [[0, 1], [2, 3]], {"size": [4, 5], "counts": "12"}]
    expected = read_detections([{**RESULT, "segmentation": mask} for mask in masks], "segm")
    assert plain_records(read_detections(rows, "segm")) == plain_records(expected)
    assert repr(rows[:2]) == before


def test_a_dense_mask_does_not_pass_for_polygons():
    with pytest.raises(InputError, match="dense array"):
        read_detections([{**RESULT, "segmentation": np.ones((6, 6))}], "segm")


def test_a_float64_array_is_not_copied():
    array = np.array([[7, 1, 2, 3.5, 4, 0.5, 2]] * 3)
    found = read_detections(array)
    assert plain_records(found) == plain_records(read_detections([RESULT] * 3))
    for column in (found.boxes, found.scores, found.image_ids.codes):
        assert np.shares_memory(column, array)
    for other in (array.astype(np.float32), array.astype(">f8"), array.tolist(), list(array)):
        assert plain_records(read_detections(other)) == plain_records(found)


def test_columns_and_data_frames_equal_records():
    pandas = require("pandas")
    rows = [{**RESULT, "image_id": name, "segmentation": POLYGON} for name in "aba"]
    rows[1] = without(rows[1], "bbox")
    frame = pandas.DataFrame(rows)
    for iou_type in ("segm", "bbox"):
        expected = plain_records(read_detections(rows, iou_type))
        if iou_type == "bbox":
            expected["masks"] = [POLYGON] * 3
        for columns in (frame, frame.convert_dtypes(), frame.to_dict("list")):
            assert plain_records(read_detections(columns, iou_type)) == expected
    sides = {"x": [1], "y": np.uint8([2]), "width": (3.5,), "height": np.float16([4])}
    columns = {"image_id": np.uint64([7]), "category_id": np.int16([2]), "score": [0.5], **sides}
    assert plain_records(read_detections(columns)) == plain_records(read_detections([RESULT]))


def test_ground_truth_may_be_columns():
    columns = {"image_id": ["b", "a", "b"], "category_id": [5, 5, 3], "bbox": np.ones((3, 4))}
    alone = plain_truth(read_ground_truth({**columns, "iscrowd": np.array([0, 1, np.nan])}))
    assert (sorted(alone["images"]), alone["categories"]) == (["a", "b"], [3, 5])
    assert alone["crowd"] == [False, True, False]
    images = {"id": ["a", "b", "c"], "file_name": ["x", "y", "z"]}
    listed = plain_truth(read_ground_truth({"images": images, "annotations": columns}))
    assert (listed["images"], listed["file_names"]) == (images["id"], images["file_name"])


@pytest.mark.parametrize(
    "source, said",
    [
        (np.zeros((2, 6)), r"N x 7 .* shape \(2, 6\)"),
        ([[1] * 7, [1] * 6], "N x 7"),
        (None, "type NoneType"),
        (np.float32([[2**24, 1, 1, 1, 1, 1, 1]]), "too large for float32"),
        (RESULT, "put a single record in a list"),
        ({"image_id": [1], "category_id": [1, 2]}, "category_id has 2 rows, but image_id has 1"),
        ({"image_id": [1], "category_id": [1], "score": [1]}, "column bbox .* is missing"),
        ({**{key: [1] for key in RESULT}, "bbox": np.ones((1, 5))}, "result 0, image 1: bbox must"),
    ],
)
def test_faulty_arrays_and_columns_are_refused(source, said):
    with pytest.raises(InputError, match=said):
        read_detections(source)


@pytest.mark.parametrize(
    "source",
    [[], text([]), JsonBytes("none.jsonl", b""), np.empty((0, 7)), {key: [] for key in RESULT}],
)
def test_no_results_are_valid(source):
    found = read_detections(source)
    assert (len(found), found.boxes.shape, found.scores.shape) == (0, (0, 4), (0,))


@both_ways
def test_null_categories_count_as_absent(given):
    truth = {"images": [{"id": 7}], "annotations": [OBJECT]}
    found = read_ground_truth(given({"categories": None, **truth}))
    assert plain_truth(found) == plain_truth(read_ground_truth(given(truth)))


@both_ways
@pytest.mark.parametrize("blank", [{}, ""])
def test_a_blank_segmentation_counts_as_absent_unless_masks_are_scored(given, blank):
    bare = without(OBJECT, "area")
    objects = [bare | {"segmentation": blank}] * 300
    expected = plain_records(read_objects(given([bare] * 300)))
    assert plain_records(read_objects(given(objects))) == expected
    columns = {key: [record[key] for record in objects] for key in objects[0]}
    assert plain_records(read_objects(columns))["masks"] == expected["masks"]
    with pytest.raises(InputError, match="segmentation"):
        read_objects(given(objects), "segm")
