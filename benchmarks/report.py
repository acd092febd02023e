"""What the benchmark says about its races: agreement, tables, the ranked gaps, and a chart."""

import math
import platform
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from benchmarks.harness import HEADER, Figures, duration, rows, table
from fastmap import __version__
from fastmap.threads import thread_count

# Room for another order of summation, and none for another match.
TOLERANCE = 1e-12


@dataclass
class Race:
    workload: str
    interface: str
    figures: dict[str, Figures]
    # Under LVIS, the peers keep detections without area, which the lvis package drops. They are
    # held to this: fastmap's summary with that one rule changed.
    peers_answer: list | None = None

    @property
    def title(self) -> str:
        return f"{self.workload} ({self.interface})"

    @property
    def finishers(self) -> dict[str, Figures]:
        return {tool: own for tool, own in self.figures.items() if not own.failure}

    def differences(self) -> dict[str, float]:
        """Return how far each tool's summary is from the first finisher's."""
        summaries = {tool: own.answer for tool, own in self.finishers.items()}
        first = next(iter(summaries.values()), None)
        return {
            tool: difference(first if tool == "fastmap" else self.peers_answer or first, summary)
            for tool, summary in summaries.items()
        }

    def is_sound(self) -> bool:
        """Say whether fastmap finished, and agrees with the baselines and at least one tool."""
        if "fastmap" not in self.figures:
            return True
        agrees = {tool: gap <= TOLERANCE for tool, gap in self.differences().items()}
        return (
            agrees.pop("fastmap", False)
            and (not agrees or any(agrees.values()))
            and all(agrees.get(judge, True) for judge in ("pycocotools", "reference"))
        )


def difference(first: list, second: list) -> float:
    """Return the largest gap between two summaries, where -1, NaN and null all mean undefined."""
    if len(first) != len(second):
        return math.inf
    a, b = ([-1 if x is None or math.isnan(x) else x for x in each] for each in (first, second))
    return max(abs(x - y) for x, y in zip(a, b, strict=True))


def environment(tools: list[str]) -> dict:
    installed = {package.name: package.version for package in metadata.distributions()}
    installed["fastmap"] = __version__
    return {
        "platform": platform.platform(),
        "cores": thread_count(),
        "python": platform.python_version(),
        **{name: installed[name] for name in ["numpy", *tools] if name in installed},
    }


def section(race: Race) -> str:
    verdicts = {
        tool: "agrees" if gap <= TOLERANCE else f"OFF BY {gap:.2g}"
        for tool, gap in race.differences().items()
        if len(race.finishers) > 1
    }
    body = [[*row, verdicts.get(row[0], "")] for row in rows(race.figures)]
    notes = [f"- {tool}: {own.failure}" for tool, own in race.figures.items() if own.failure]
    if race.peers_answer:
        notes.append("- The peers keep empty detections, so they are checked against that rule.")
    parts = [f"## {race.title}", table([*HEADER, "summary"], body), "\n".join(notes)]
    return "\n\n".join(filter(None, parts))


def ranking(races: list[Race]) -> str:
    """Return the races from fastmap's smallest lead to its largest."""
    gaps = []
    for race in races:
        peers = race.finishers
        peers.pop("reference", None)
        ours = peers.pop("fastmap", None)
        if ours and peers:
            fastest = min(peers, key=lambda tool: peers[tool].seconds)
            speed = peers[fastest].seconds / ours.seconds
            memory = ours.megabytes / min(own.megabytes for own in peers.values())
            times = duration(ours.seconds), duration(peers[fastest].seconds)
            gaps.append((speed, [race.title, fastest, *times, f"{speed:.2f}", f"{memory:.2f}"]))
    header = ["workload", "fastest peer", "fastmap", "peer", "speed-up", "memory / leanest"]
    return "## Smallest lead first\n\n" + table(header, [row for _, row in sorted(gaps)], labels=2)


def to_json(races: list[Race]) -> list[dict]:
    return [
        {
            "workload": race.workload,
            "interface": race.interface,
            "tool": tool,
            "seconds": own.times,
            "peak_bytes": own.peaks,
            "agrees": None if own.failure else race.differences()[tool] <= TOLERANCE,
            "failure": own.failure,
        }
        for race in races
        for tool, own in race.figures.items()
    ]


def draw(races: list[Race], path: Path) -> None:
    """Draw each race's times as bars on a linear scale, with far slower tools cut short."""
    from matplotlib.figure import Figure

    races = [race for race in races if race.finishers]
    across = min(2, len(races))
    down = math.ceil(len(races) / across)
    figure = Figure(figsize=(6.4 * across, 2.2 * down), layout="constrained")
    for position, race in enumerate(races, 1):
        axes = figure.add_subplot(down, across, position)
        tools = sorted(race.finishers, key=lambda tool: race.figures[tool].seconds)
        times = [race.figures[tool].seconds for tool in tools]
        longest = min(times[-1], 2.5 * times[:3][-1])
        bars = axes.barh(
            tools,
            [min(seconds, longest) for seconds in times],
            color=["#d9480f" if tool == "fastmap" else "#adb5bd" for tool in tools],
        )
        labels = [
            f"{duration(seconds)}, {race.figures[tool].megabytes:,.0f} MB"
            + (" (bar cut)" if seconds > longest else "")
            for tool, seconds in zip(tools, times, strict=True)
        ]
        axes.bar_label(bars, labels, padding=4, fontsize=9)
        axes.set_title(f"{race.title}: median time, peak memory", loc="left", fontsize=10)
        axes.set(xlim=(0, 1.7 * longest), xticks=[], ylim=(len(tools) - 0.4, -0.6))
        axes.tick_params(left=False)
        axes.spines[:].set_visible(False)
    figure.savefig(path, dpi=130)
