"""`fastmap eval --protocol all`: the same files, read once, under each protocol that applies."""

import json
from argparse import Namespace
from collections.abc import Iterator

from fastmap.api import evaluate_tables
from fastmap.cli.inputs import input_options
from fastmap.cli.options import changed_rules
from fastmap.cli.progress import progress_line
from fastmap.engine.advice import looks_normalised
from fastmap.formats.loading import InputOptions, load
from fastmap.protocols import PROTOCOLS, resolve
from fastmap.result import Result
from fastmap.rules import Protocol
from fastmap.tables import GroundTruth
from fastmap.text import Row, format_table, threshold_text
from fastmap.threads import thread_count


def _applies(protocol: Protocol, iou_type: str, truth: GroundTruth) -> bool:
    if iou_type == "keypoints" or protocol.iou_type == "keypoints":
        is_crowdpose = truth.images.crowd_index is not None
        return iou_type == "keypoints" and protocol.name == (
            "crowdpose" if is_crowdpose else "coco"
        )
    if protocol.figures == "lvis":
        return truth.absent is not None and truth.categories.frequencies is not None
    if protocol.verified_only:
        return truth.present is not None
    if protocol.inclusive_corners:
        return iou_type == "bbox" and not looks_normalised(truth.objects.boxes)
    return True


def _results(options: Namespace) -> Iterator[Result]:
    rules, threads = changed_rules(options), thread_count(options.threads)
    iou_type = resolve("coco", **rules).iou_type
    about_inputs = InputOptions(**input_options(options))
    truth, found = load(options.ground_truth, options.detections, iou_type, about_inputs, threads)
    for protocol in PROTOCOLS.values():
        if _applies(protocol, iou_type, truth):
            protocol = resolve(protocol, **rules)
            yield evaluate_tables(truth, found, protocol, threads, options.images, options.classes)


def run(options: Namespace) -> None:
    rows: list[Row] = [("protocol", "mAP", "IoU", "at 0.50", "at 0.75")]
    documents = {}
    class_columns: dict[str, Row] = {}
    with progress_line():
        for result in _results(options):  # One at a time, since each holds a match table.
            name, thresholds = result.protocol.name, threshold_text(result.protocol)
            rows.append((name, result.map, thresholds, result.map50, result.map75))
            if options.json:
                documents[name] = result.to_dict()
            elif options.per_class:
                class_columns["class"] = result.class_names
                class_columns[name] = [
                    next(iter(row.values())) for row in result.per_class.values()
                ]
    if options.json:
        print(json.dumps({**next(iter(documents.values())), "protocols": documents}, indent=2))
        return
    print(format_table(rows))
    if options.per_class:
        print()
        print(format_table([list(class_columns), *zip(*class_columns.values(), strict=True)]))
