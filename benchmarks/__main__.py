"""Time fastmap and its peers on the same inputs, each run in a fresh process."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

from benchmarks import report, workloads
from benchmarks.harness import race
from benchmarks.tools import INTERFACES, TOOLS, Job, contender

GROUPS = {"main": workloads.MAIN, "odd": workloads.ODD, "all": workloads.WORKLOADS}
OWN_FILES = "your files"

# Unless --tools names them, the slow baselines run only on these.
SLOW_TOOLS = {
    "faster-coco-eval": {"tiny", "coco", "segm", "keypoints", OWN_FILES},
    "pycocotools": {"tiny", "coco", "segm", "keypoints", OWN_FILES},
    "reference": {"tiny"},
}


def parse(words: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)

    def choose(flag: str, choices, default) -> None:
        text = f"any of {', '.join(choices)} (default: {default or 'all that suit the workload'})"
        parser.add_argument(
            flag,
            nargs="+",
            choices=choices,
            default=default and [default],
            metavar="NAME",
            help=text,
        )

    parser.add_argument("files", nargs="*", type=Path, help="your own ground truth and results")
    parser.add_argument("--iou-type", choices=["bbox", "segm", "keypoints"], help="of your files")
    choose("--workloads", [*GROUPS, *workloads.WORKLOADS], "main")
    choose("--interfaces", INTERFACES, "files")
    choose("--tools", list(TOOLS), None)
    parser.add_argument("--repeats", type=int, default=5, help="runs of each tool (default: 5)")
    parser.add_argument("--timeout", type=float, default=600, help="seconds allowed for one run")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every run's figures")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="save the tables")
    parser.add_argument(
        "--chart",
        type=Path,
        metavar="FILE",
        default=workloads.folder() / "chart.png",
        help="where to draw the chart (default: %(default)s)",
    )
    arguments = parser.parse_args(words)
    if len(arguments.files) not in (0, 2) or (arguments.iou_type and not arguments.files):
        parser.error("give two files, the ground truth and the results")
    for path in arguments.files:
        if not path.is_file():
            parser.error(f"{path} is not a file")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    return arguments


def jobs(arguments: argparse.Namespace):
    """Yield each workload's name with its job for each interface that can carry it."""
    chosen = [name for word in arguments.workloads for name in GROUPS.get(word, [word])]
    for name in [OWN_FILES] if arguments.files else dict.fromkeys(chosen):
        if name == OWN_FILES:
            paths, string_ids = arguments.files, False
            options = {"iou_type": arguments.iou_type or "bbox"}
        else:
            workload = workloads.WORKLOADS[name]
            paths, string_ids, options = (
                workloads.files(name),
                workload.string_ids,
                workload.options,
            )
        truth, results = (str(path.resolve()) for path in paths)
        for interface in arguments.interfaces:
            job = Job(
                interface=interface,
                truth=truth,
                results=results,
                options=options,
                string_ids=string_ids,
            )
            if interface == "arrays" and (job.iou_type != "bbox" or string_ids):
                print(f"Skipping {name} (arrays): N x 7 numbers cannot hold it", file=sys.stderr)
            else:
                yield name, job


def run(name: str, job: Job, arguments: argparse.Namespace) -> report.Race:
    named = arguments.tools or [tool for tool in TOOLS if name in SLOW_TOOLS.get(tool, [name])]
    contenders = {tool: (contender, tool, vars(job)) for tool in TOOLS if tool in named}
    print(f"Timing {name} ({job.interface})", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(os.environ, TMPDIR=scratch):
        figures = race(contenders, arguments.repeats, timeout=arguments.timeout)
    if "max_detections" in job.options:  # Without a cap of 100, some tools give no headline AP.
        for own in figures.values():
            own.answer = own.answer and own.answer[1:]
    peers_answer = None
    if job.is_lvis and "fastmap" in figures:
        options = job.options | {"drop_empty_detections": False}
        lenient = vars(job) | {"interface": "files", "options": options}
        peers_answer = race({"fastmap": (contender, "fastmap", lenient)}, 1)["fastmap"].answer
    return report.Race(name, job.interface, figures, peers_answer)


def main(words: list[str] | None = None) -> int:
    arguments = parse(words)
    for path in filter(None, [arguments.json, arguments.markdown, arguments.chart]):
        path.parent.mkdir(parents=True, exist_ok=True)
    environment = report.environment(arguments.tools or list(TOOLS))
    sections, races = [], []

    def say(text: str) -> None:
        sections.append(text)
        print(text, end="\n\n", flush=True)

    say(", ".join(f"{name} {value}" for name, value in environment.items()))
    for name, job in jobs(arguments):
        races.append(run(name, job, arguments))
        say(report.section(races[-1]))
    say(report.ranking(races))

    if arguments.markdown:
        arguments.markdown.write_text("\n\n".join(sections) + "\n")
    if arguments.json:
        saved = {"version": 1, "environment": environment, "figures": report.to_json(races)}
        arguments.json.write_text(json.dumps(saved, indent=1))
    if any(each.finishers for each in races):
        report.draw(races, arguments.chart)
        print(f"The chart is in {arguments.chart}", file=sys.stderr)
    unsound = [each.title for each in races if not each.is_sound()]
    if unsound:
        print(f"fastmap failed or disagrees on: {', '.join(unsound)}", file=sys.stderr)
    return 1 if unsound else 0


if __name__ == "__main__":
    sys.exit(main())
