"""Times each protocol beside `coco` on the same boxes: python -m benchmarks.protocols [NAME ...]

Federated protocols run on the workloads that have image labels. `crowdpose` needs poses of its own
kind, so it runs on the pose workload with COCO's keypoints and sigmas.
"""

import argparse
import os
import tempfile

from benchmarks import inputs, workloads
from benchmarks.harness import duration, race, table
from fastmap.protocols import COCO_SIGMAS, PROTOCOLS

HEADER = ("workload", "from", "protocol", "time", "x coco", "peak memory")


def with_protocol(protocol, route, truth, results, iou_type):
    import fastmap.api

    if route == "arrays":
        truth, results = inputs.arrays(truth, results)
    rules = {"keypoint_sigmas": COCO_SIGMAS} if iou_type == "keypoints" else {}
    return lambda: fastmap.evaluate(truth, results, protocol, iou_type, **rules).map


def rows(workload, route, protocols, repeats):
    options = workloads.WORKLOADS[workload].options
    iou_type, has_labels = options.get("iou_type", "bbox"), options.get("protocol") == "lvis"
    if route == "arrays" and iou_type != "bbox":
        return []
    names = [
        name
        for name in protocols
        if PROTOCOLS[name].iou_type == iou_type
        and (has_labels or not PROTOCOLS[name].verified_only)
    ]
    arguments = route, *workloads.files(workload), iou_type
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TMPDIR"] = scratch  # Where `inputs.arrays` keeps this workload's arrays.
        figures = race(
            {name: (with_protocol, name, *arguments) for name in ["coco", *names]}, repeats
        )
    for name, own in figures.items():
        if own.failure:
            raise SystemExit(f"{name} on {workload}: {own.failure}")
    base = figures["coco"].seconds
    return [
        [
            workload,
            route,
            name,
            duration(own.seconds),
            f"{own.seconds / base:.2f}",
            f"{own.megabytes:,.0f} MB",
        ]
        for name, own in figures.items()
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["coco", "dense", "lvis", "keypoints"])
    routes = ["files", "arrays"]
    parser.add_argument("--routes", nargs="+", choices=routes, default=routes)
    parser.add_argument("--protocols", nargs="+", choices=PROTOCOLS, default=list(PROTOCOLS))
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    body = [
        row
        for workload in options.workloads
        for route in options.routes
        for row in rows(workload, route, options.protocols, options.repeats)
    ]
    print(table(HEADER, body, labels=3))


if __name__ == "__main__":
    main()
