"""Times contenders side by side, each run in a fresh process, and prints tables.

A contender is a module-level function that does its imports and set-up and returns the call to
time. Its arguments must be JSON values (paths become strings). Whatever the call returns comes
back as JSON too, so that answers can be compared:

    def numpy_sort(size):
        values = numpy.random.default_rng(0).random(size)
        return lambda: numpy.sort(values)[:3]

    if __name__ == "__main__":
        figures = race({"numpy": (numpy_sort, 10**6), "fastmap": (fastmap_sort, 10**6)})
        print(table(HEADER, rows(figures)))

Run such a script as `python -m benchmarks.NAME`. This module imports nothing heavy, so that it adds
little to a contender's memory.
"""

import compileall
import contextlib
import importlib
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
HEADER = ("tool", "time", "x fastmap", "peak memory", "x fastmap", "runs")


@dataclass
class Figures:
    """One contender's runs, or why it has none."""

    times: list[float] = field(default_factory=list)
    peaks: list[int] = field(default_factory=list)
    answer: Any = None
    failure: str | None = None

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)

    @property
    def megabytes(self) -> float:
        return statistics.median(self.peaks) / 1e6


def race(
    contenders: Mapping[str, tuple], repeats: int = 5, patience: float = 30, timeout: float = 600
) -> dict[str, Figures]:
    """Run each `name: (function, *arguments)` in turn, `repeats` times over.

    Taking turns spreads the machine's drift over all contenders. One that has failed, or has used
    `patience` seconds, is not run again; a run is stopped after `timeout` seconds.
    """
    # pip compiled the peers' Python. A checkout has no bytecode under PYTHONDONTWRITEBYTECODE.
    for package in ("fastmap", "benchmarks"):
        compileall.compile_dir(ROOT / package, quiet=2)
    figures = {name: Figures() for name in contenders}
    for _ in range(repeats):
        for name, (function, *arguments) in contenders.items():
            own = figures[name]
            if own.failure or sum(own.times) > patience:
                continue
            try:
                seconds, peak, own.answer = run_fresh(function, arguments, timeout)
            except subprocess.TimeoutExpired:
                own.failure = f"stopped after {timeout:g} s"
            except subprocess.CalledProcessError as error:
                own.failure = last_words(error)
            else:
                own.times.append(seconds)
                own.peaks.append(peak)
    return figures


def run_fresh(function: Callable, arguments: list, timeout: float) -> tuple[float, int, Any]:
    module = sys.modules[function.__module__].__spec__.name
    request = json.dumps([module, function.__name__, arguments], default=os.fspath)
    command = [sys.executable, "-m", "benchmarks.harness", request]
    done = subprocess.run(
        command, cwd=ROOT, capture_output=True, text=True, timeout=timeout, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def last_words(error: subprocess.CalledProcessError) -> str:
    lines = [line for line in error.stderr.splitlines() if line and not line.startswith("note:")]
    return lines[-1] if lines else f"exit status {error.returncode}"


def whole_process(command: list[str]) -> Callable[[], str]:
    """A contender that times a command from start to exit, and answers with its output."""

    def run() -> str:
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        if done.returncode:
            sys.exit(done.returncode)  # The command's own message is then the last one printed.
        return done.stdout

    return run


def measure(call: Callable[[], Any]) -> tuple[float, int, Any]:
    """Return a call's time, this process's peak resident bytes during it, and its answer."""
    if sys.platform == "linux":
        Path("/proc/self/clear_refs").write_text("5")  # Forget the set-up's peak.
    # Importing NumPy starts BLAS threads, which spin on a core for a moment before they sleep.
    time.sleep(0.1)
    start = time.perf_counter()
    answer = call()
    seconds = time.perf_counter() - start

    of_commands = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    if sys.platform != "linux":
        return seconds, max(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, of_commands), answer
    # Linux's ru_maxrss starts at the peak of whichever process launched this one. VmHWM does not.
    own = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return seconds, 1024 * max(own, of_commands), answer


def serve(request: str) -> None:
    """The fresh process's side of `run_fresh`."""
    if sys.platform == "linux":  # A runaway contender then fails without taking the machine along.
        limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 3 // 4
        with contextlib.suppress(ValueError):  # A stricter limit is already in force.
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    module, function, arguments = json.loads(request)
    measured = measure(getattr(importlib.import_module(module), function)(*arguments))
    print("\n" + json.dumps(measured, default=lambda array: array.tolist()))


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e3)):
        if seconds * scale >= 0.9995:
            return f"{seconds * scale:,.{0 if seconds * scale >= 99.95 else 2}f} {unit}"
    return f"{seconds * 1e6:.3g} us"


def rows(figures: Mapping[str, Figures], ours: str = "fastmap") -> list[list[str]]:
    """Return one row under `HEADER` per contender, with ratios to the one named `ours`."""
    base = figures.get(ours)
    has_base = base is not None and not base.failure
    return [
        [name, "unable", "", "", "", ""]
        if own.failure
        else [
            name,
            duration(own.seconds),
            f"{own.seconds / base.seconds:,.2f}" if has_base else "",
            f"{own.megabytes:,.0f} MB",
            f"{own.megabytes / base.megabytes:,.2f}" if has_base else "",
            str(len(own.times)),
        ]
        for name, own in figures.items()
    ]


def table(header: Sequence[str], body: Iterable[Sequence[Any]], labels: int = 1) -> str:
    """Return a Markdown table that lines up in a terminal. The first `labels` columns go left."""
    lines = [[str(cell) for cell in line] for line in (header, *body)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * (w - 1) + ("-" if i < labels else ":") for i, w in enumerate(widths)])
    aligned = (
        [(cell.ljust if i < labels else cell.rjust)(widths[i]) for i, cell in enumerate(line)]
        for line in lines
    )
    return "\n".join(f"| {' | '.join(line)} |" for line in aligned)


if __name__ == "__main__":
    serve(sys.argv[1])
