"""A workload's two files in the forms that tools take, and the steps for those that need help."""

import gzip
import json
import tempfile
from pathlib import Path


def plain_json(path: str) -> bytes:
    """Return a file's records as one JSON document, without parsing them."""
    data = Path(path).read_bytes()
    if path.endswith(".gz"):
        return gzip.decompress(data)
    if path.endswith(".jsonl"):
        return b"[%b]" % b",".join(data.splitlines())
    return data


def plain_path(path: str) -> str:
    """Return a plain JSON file with these records, since peers read files faster than dicts."""
    if not path.endswith((".gz", ".jsonl")):
        return path
    with tempfile.NamedTemporaryFile(suffix=".json", delete=False) as file:
        file.write(plain_json(path))
    return file.name


def parsed(source):
    return json.loads(plain_json(source)) if isinstance(source, str) else source


def renumbered(truth, results) -> tuple[dict, list]:
    """Replace image ids by integers in the same order, for tools that refuse strings."""
    truth, results = parsed(truth), parsed(results)
    number = {name: n for n, name in enumerate(sorted(image["id"] for image in truth["images"]))}
    for image in truth["images"]:
        image["id"] = number[image["id"]]
    for record in truth["annotations"] + results:
        record["image_id"] = number[record["image_id"]]
    return truth, results


def with_boxes(results) -> list:
    """Give masks and poses the box around them, for tools that insist on one."""
    from pycocotools.mask import toBbox

    results = parsed(results)
    for result in results:
        if "keypoints" in result:
            xs, ys = result["keypoints"][0::3], result["keypoints"][1::3]
            result["bbox"] = [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
        else:
            result["bbox"] = toBbox(result["segmentation"]).tolist()
    return results


def columns(annotations: list[dict]) -> dict:
    import numpy as np

    types = {"id": int, "image_id": int, "category_id": int, "bbox": float, "area": float}
    table = {key: np.array([a[key] for a in annotations], kind) for key, kind in types.items()}
    return table | {"iscrowd": np.array([a.get("iscrowd", 0) for a in annotations], np.uint8)}


def arrays(truth_path: str, results_path: str):
    """Return ground truth whose annotations are columns, and an N x 7 array of box results.

    They are kept in the temporary folder, which lasts for one race, so only one run parses them.
    """
    import pickle

    import numpy as np

    kept = Path(tempfile.gettempdir(), "arrays.pickle")
    if not kept.exists():
        truth = parsed(truth_path)
        truth["annotations"] = columns(truth["annotations"])
        rows = (
            (r["image_id"], *r["bbox"], r["score"], r["category_id"]) for r in parsed(results_path)
        )
        kept.write_bytes(pickle.dumps((truth, np.fromiter(rows, (float, 7)))))
    with kept.open("rb") as file:
        return pickle.load(file)


def as_records(truth: dict) -> dict:
    """Turn columns of annotations into dicts, for tools with no array form of ground truth."""
    table = {key: column.tolist() for key, column in truth["annotations"].items()}
    rows = zip(*table.values(), strict=True)
    return truth | {"annotations": [dict(zip(table, row, strict=True)) for row in rows]}
