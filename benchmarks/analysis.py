"""Times the analyses beside hotcoco's: `python -m benchmarks.analysis [WORKLOAD ...]`.

Both tools have matched before the clock starts. A comparison resamples two detectors and gives
intervals for all summary figures. Its time includes its set-up, and is divided by the resamples.
"""

import argparse

from benchmarks.harness import HEADER, race, rows, table
from benchmarks.workloads import MAIN, WORKLOADS, files

TASKS = ("errors", "confusion", "comparison")


def fastmap_task(task: str, workload: str, resamples: int):
    import fastmap
    from fastmap import analysis

    def evaluated():
        return fastmap.evaluate(*files(workload), **WORKLOADS[workload].options)

    result = evaluated()
    if task == "errors":
        return lambda: analysis.error_breakdown(result).lost
    if task == "confusion":
        return lambda: analysis.confusion_matrix(result).matrix.shape
    other = evaluated()
    return lambda: fastmap.compare(result, other, resamples).interval


def hotcoco_task(task: str, workload: str, resamples: int):
    import hotcoco

    truth_path, results_path = map(str, files(workload))
    truth, options = hotcoco.COCO(truth_path), WORKLOADS[workload].options

    def evaluated():
        evaluator = hotcoco.COCOeval(
            truth,
            truth.load_res(results_path),
            options.get("iou_type", "bbox"),
            lvis_style=options.get("protocol") == "lvis",
        )
        evaluator.evaluate()
        return evaluator

    result = evaluated()
    if task == "errors":
        return lambda: result.tide_errors()["delta_ap"]
    if task == "confusion":
        return lambda: result.confusion_matrix()["matrix"].shape
    other = evaluated()
    return lambda: hotcoco.compare(result, other, resamples)["deltas"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.analysis", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(MAIN)} (default: coco)")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--resamples", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    body = []
    for workload in options.workloads or ["coco"]:
        if workload not in WORKLOADS:
            parser.error(f"there is no workload named {workload}")
        files(workload)
        for task in options.tasks:
            job = task, workload, options.resamples
            contenders = {"fastmap": (fastmap_task, *job), "hotcoco": (hotcoco_task, *job)}
            figures = race(contenders, options.repeats)
            for own in figures.values() if task == "comparison" else ():
                own.times = [seconds / options.resamples for seconds in own.times]
            label = "comparison, a resample" if task == "comparison" else task
            body += [[workload, label, *row] for row in rows(figures)]
    print(table(("workload", "analysis", *HEADER), body, labels=3))


if __name__ == "__main__":
    main()
