"""From precision peaks to the envelope, and from the envelope to average precision."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastmap import memory
from fastmap.arguments import check_output_size
from fastmap.engine.grouping import even_groups
from fastmap.engine.lanes import Lanes
from fastmap.engine.match_table import MatchTable
from fastmap.engine.ordering import Ranking, cap_classes, rank_hits
from fastmap.engine.standings import Gaps, Standings
from fastmap.engine.tracing import Trace
from fastmap.kernels.matching import Kind
from fastmap.kernels.peaks import Tracer
from fastmap.rules import Protocol
from fastmap.tables import Array, offsets
from fastmap.threads import even_ranges, run_tasks

_CAPS_AT_ONCE = 4  # The gaps of one cap take about as much memory as the hits.
_HITS_PER_TASK = 200_000
_WORTH_A_THREAD = 100_000  # Detections.


def envelope(precision: Array, axis: int = -1, out: Array | None = None) -> Array:
    """Each precision raised to the best one at its own or any later place along the axis."""
    out = precision.copy() if out is None else out
    backwards = np.moveaxis(out, axis, 0)[::-1]
    if backwards.size < 256 * len(backwards) or not len(backwards):
        np.maximum.accumulate(backwards, axis=0, out=backwards)
    else:  # `accumulate` goes cell by cell, whereas this takes whole planes in vector instructions.
        best = backwards[0]
        for plane in backwards[1:]:
            best = np.maximum(plane, best, out=plane)
    return out


def _envelope_within_classes(precision: Array, slots: Array) -> Array:
    """May overwrite `precision`."""
    if precision.size > 500 * len(slots):  # Few enough classes to take one at a time.
        for part in np.split(precision, slots[1:-1], axis=1):
            envelope(part, out=part)
        return precision
    # Complex numbers order by their real part first, so a falling class number restarts it.
    classes = np.repeat(-np.arange(len(slots) - 1.0), np.diff(slots))
    return envelope(classes + 1j * precision).imag


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """One area range under one cap, for the classes that have objects there."""

    categories: Array
    recall: Array  # (thresholds, classes)
    # (thresholds, samples, classes), whose mean is the AP: the envelope at each recall threshold,
    # or the AP alone where the protocol integrates.
    samples: Array | None = None
    scores: Array | None = None  # Like `samples`: the score at which each recall is reached.


class Curves:
    """A ranked match table, ready to give the curve of any area range and cap."""

    def __init__(self, table: MatchTable, protocol: Protocol, threads: int) -> None:
        self.uncapped = table  # A subset or resample of the images is capped anew.
        if protocol.max_per_class is not None:
            table = cap_classes(table, protocol.max_per_class, threads)
        self.table, self.protocol, self.threads = table, protocol, threads
        self.lanes = Lanes(protocol)
        self.ranking = rank_hits(table, protocol.score_ties, threads)
        self._gaps: dict[int | None, Gaps] = {}  # By cap.
        self._resample: Standings | None = None
        # (area ranges, classes)
        self.object_counts = self._count_objects(slice(None))
        self.totals = self.object_counts.astype(np.float64)
        if protocol.crowds == "group" and protocol.group_weight != 1:
            groups = self._count_objects(table.objects.kinds == Kind.GROUP)
            self.totals = self.totals - groups + groups * protocol.group_weight
        self.gaps()  # Now, as the curves that share them may be traced side by side.

    def __getstate__(self) -> dict[str, Any]:
        return {"uncapped": self.uncapped, "protocol": self.protocol, "threads": self.threads}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Curves(state["uncapped"], state["protocol"], state["threads"])))

    @property
    def curve_threads(self) -> int:
        """How many curves are worth tracing side by side."""
        return self.threads if len(self.table.scores) > _WORTH_A_THREAD else 1

    def reranked(
        self,
        ranking: Ranking,
        object_counts: Array,
        totals: Array,
        resample: Standings | None = None,
    ) -> "Curves":
        """The same rules on an edited or resampled ranking, on one thread."""
        other = object.__new__(Curves)
        vars(other).update(vars(self))
        other.ranking, other.table, other.threads = ranking, ranking.table, 1
        other.object_counts, other.totals, other._resample = object_counts, totals, resample
        other._gaps = self._gaps if ranking is self.ranking else {}
        return other

    def _lower_cap(self, cap: int | None) -> int | None:
        """Matching has applied the largest cap already."""
        return None if cap == max(self.protocol.max_detections, default=None) else cap

    def gaps(self, cap: int | None = None, keep: bool = True) -> Gaps:
        cap = self._lower_cap(cap)
        gaps = self._gaps.get(cap) or Gaps(self.ranking, self.lanes, cap, self.threads)
        return self._gaps.setdefault(cap, gaps) if keep else gaps

    def _count_objects(self, chosen: Any) -> Array:
        objects, classes = self.table.objects, self.table.category_count
        counted = self.lanes.counted[:, self.lanes.possible_bands]
        band_count = counted.shape[1]
        bands = np.minimum(objects.bands[chosen], band_count - 1).astype(np.intp)
        cells = np.bincount(
            bands * classes + objects.categories[chosen], minlength=band_count * classes
        )
        return counted.astype(np.int64) @ cells.reshape(band_count, classes)

    def _blank_trace(self, area: int, cap: int | None, with_standings: bool = True) -> Trace:
        protocol, thresholds = self.protocol, len(self.protocol.iou_thresholds)
        categories = np.flatnonzero(self.totals[area]).astype(np.int32)
        standings = self._resample
        if with_standings and standings is None:
            standings = self.gaps(cap).standings(self.lanes.counted[area])
        return Trace(
            categories,
            self.totals[area, categories],
            area * thresholds,
            self._lower_cap(cap),
            protocol.precision_epsilon,
            protocol.group_weight,
            np.empty((thresholds, len(categories))),
            np.empty((thresholds, len(categories))),
            standings,
        )

    def _run(self, trace: Trace) -> Array:
        """Fill the trace, and return its recall."""
        tracer, starts = Tracer(self.ranking, trace), self.ranking.hit_starts
        runs = even_groups(np.append(starts[trace.categories], starts[-1]), _HITS_PER_TASK)
        run_tasks(lambda run: tracer.run(*run), runs, self.threads)
        return trace.found / trace.totals

    def recall(self, area: int, cap: int | None = None) -> Curve:
        trace = self._blank_trace(area, cap, with_standings=False)
        return Curve(trace.categories, self._run(trace))

    def _sample(self, trace: Trace, steps: Array) -> Curve:
        # Steps lead, so that the envelope works on whole planes.
        shape = (len(steps), *trace.found.shape)
        check_output_size(len(steps) * trace.found.size, "the precision array")
        peaks = memory.full(shape, 0)
        scores = None if trace.top_scores is None else memory.full(shape, 0)
        recall = self._run(replace(trace, steps=steps, peaks=peaks, notes=scores))
        samples = envelope(peaks, axis=0, out=peaks).swapaxes(0, 1)
        return Curve(
            trace.categories, recall, samples, None if scores is None else scores.swapaxes(0, 1)
        )

    def sampled(self, area: int, cap: int | None = None) -> Curve:
        """The envelope at the protocol's recall thresholds."""
        steps = np.array(self.protocol.recall_thresholds)
        return self._sample(self._blank_trace(area, cap), steps)

    def _sampled_with_scores(self, area: int, cap: int | None, gaps: Gaps) -> Curve:
        trace = replace(
            self._blank_trace(area, cap, with_standings=False),
            standings=gaps.standings(self.lanes.counted[area]),
            top_scores=gaps.top_scores,
        )
        return self._sample(trace, np.array(self.protocol.recall_thresholds))

    def _sampled_means(self, area: int, cap: int | None) -> Curve:
        """The mean of `sampled`, bar its last bit, without the array that resamples would flood."""
        trace, steps = self._blank_trace(area, cap), np.array(self.protocol.recall_thresholds)
        scratch, means = np.zeros((len(steps), len(trace.found))), np.zeros(trace.found.T.shape)
        peaks = as_strided(scratch, (*scratch.shape, len(means)), (*scratch.strides, 0))
        Tracer(self.ranking, replace(trace, steps=steps, peaks=peaks, means=means)).run(
            0, len(trace.categories)
        )
        return Curve(trace.categories, trace.found / trace.totals, means.T[:, None])

    def _summed(self, area: int, cap: int | None) -> Curve:
        """The sum of recall steps times precision, over every true positive."""
        trace = self._blank_trace(area, cap)
        slots = offsets(self.object_counts[area, trace.categories])
        precision, weights = np.zeros((2, len(trace.found), slots[-1]))
        peaks, notes = precision.T[:, :, None], weights.T[:, :, None]
        recall = self._run(replace(trace, slots=slots, peaks=peaks, notes=notes))
        if self.protocol.interpolation == "all-point":
            precision = _envelope_within_classes(precision, slots)
        sums = np.add.reduceat(precision * weights, slots[:-1], axis=1)
        return Curve(trace.categories, recall, (sums / trace.totals)[:, None])

    def _trapezoid(self, area: int, cap: int | None) -> Curve:
        """The trapezoid rule over the linearly interpolated envelope.

        Precision rises at each true positive, so between two of them the envelope is flat at the
        later one's value. Interpolating is thus sampling just past each threshold.
        """
        trace, steps = self._blank_trace(area, cap), np.array(self.protocol.recall_thresholds)
        curve = self._sample(trace, np.nextafter(steps, 2))
        assert curve.samples is not None
        heights, recalls, reached = curve.samples, steps[:, None], curve.recall[:, None]
        if self.protocol.interpolation == "trapezoid-sloped":
            # Past the last recall, the curve runs straight from the last precision to (1, 0).
            last = trace.found / np.maximum(trace.found + trace.wrong, np.finfo(float).tiny)
            slope = last[:, None] / np.maximum(1 - reached, np.finfo(float).eps)
            heights = np.where(recalls < reached, heights, slope * (1 - recalls))
        half_widths = np.diff(steps) / 2
        weights = np.append(half_widths, 0) + np.append(0, half_widths)
        return replace(curve, samples=np.einsum("trk,r->tk", heights, weights)[:, None])

    def average_precision(self, area: int, cap: int | None = None) -> Curve:
        """The curve whose samples average to the protocol's AP."""
        interpolation = self.protocol.interpolation
        if interpolation == "sampled":
            return (self.sampled if self._resample is None else self._sampled_means)(area, cap)
        return (self._trapezoid if "trapezoid" in interpolation else self._summed)(area, cap)

    def arrays(self, undefined: float) -> tuple[Array, Array, Array]:
        """Precision, recall and scores, indexed as in pycocotools."""
        protocol = self.protocol
        caps: tuple[int | None, ...] = protocol.max_detections or (None,)
        outer, thresholds = (len(protocol.area_ranges), len(caps)), len(protocol.iou_thresholds)
        inner = (thresholds, len(protocol.recall_thresholds), self.table.category_count)
        check_output_size(int(np.prod((*outer, *inner), dtype=float)), "the precision array")
        # Area range and cap lead in memory, so that each curve is one block.
        precision, scores = memory.empty((2, *outer, *inner))
        recall = np.empty((*outer, thresholds, inner[-1]))

        def fill(gaps: dict[int, Gaps], block: tuple[int, int]) -> None:
            area, place = block
            curve = self._sampled_with_scores(area, caps[place], gaps[place])
            parts = ((precision, curve.samples), (scores, curve.scores), (recall, curve.recall))
            for whole, part in parts:
                if len(curve.categories) == inner[-1]:
                    whole[block] = part
                else:
                    whole[block] = undefined
                    whole[block][..., curve.categories] = part

        for span in even_ranges(len(caps), _CAPS_AT_ONCE):
            gaps = {place: self.gaps(caps[place], keep=False) for place in range(*span)}
            blocks = [(area, place) for area in range(outer[0]) for place in gaps]
            run_tasks(partial(fill, gaps), blocks, self.threads)
        first, second, third = (
            np.moveaxis(a, (0, 1), (-2, -1)) for a in (precision, recall, scores)
        )
        return first, second, third
