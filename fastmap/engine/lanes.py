"""Gives each (area range, IoU threshold) one bit, a lane: number `area * thresholds + threshold`.

An area is reduced to a band: its place among all the ranges' bounds, which settles every range.
"""

import math

import numpy as np

from fastmap.kernels.columns import count_edges
from fastmap.rules import Protocol
from fastmap.tables import Array

UNCOUNTED = 255  # The band of a record that no area range counts.

# A threshold of 1 must admit identical boxes, whose computed IoU can fall just short of it.
_HIGHEST_THRESHOLD = 1 - 1e-10


def pack_lanes(flags: Array) -> Array:
    """Flags of shape (rows, area ranges, thresholds) as (rows, words) of lanes."""
    rows, lanes = len(flags), flags.shape[1] * flags.shape[2]
    padded = np.zeros((rows, -(-lanes // 64) * 64), bool)
    padded[:, :lanes] = flags.reshape(rows, lanes)
    return np.packbits(padded, axis=1, bitorder="little").view("<u8").astype(np.uint64, copy=False)


def in_lane(words: Array, lane: int) -> Array:
    """For each row of (rows, words), whether the lane is set."""
    return words[:, lane // 64] & np.uint64(1 << lane % 64) != 0


class Lanes:
    def __init__(self, protocol: Protocol) -> None:
        thresholds = np.array(protocol.iou_thresholds)
        if protocol.single_precision:
            thresholds = thresholds.astype(np.float32).astype(np.float64)
        if protocol.strict:
            needed = np.nextafter(thresholds, 2)
        else:
            needed = np.minimum(thresholds, _HIGHEST_THRESHOLD)
        self.threshold_edges = np.sort(needed)
        # Rounding to float32 can lift a similarity onto the lowest threshold.
        self.floor = float(needed.min()) * (1 - 1e-6 * protocol.single_precision)

        bounds = [(low, math.nextafter(high, math.inf)) for _, low, high in protocol.area_ranges]
        self.area_edges = np.array(sorted({edge for pair in bounds for edge in pair}))
        # counted[area range, band]. Band b starts at edge b - 1.
        self.counted = np.zeros((len(bounds), UNCOUNTED + 1), bool)
        for area, pair in enumerate(bounds):
            first, stop = np.searchsorted(self.area_edges, pair, side="right")
            self.counted[area, first : stop + math.isinf(pair[1])] = True

        # reached[n]: the lanes of the n lowest thresholds. uncounted[band]: the lanes outside it.
        passed = needed <= np.append(-1.0, self.threshold_edges)[:, None, None]
        self.reached = pack_lanes(passed.repeat(len(bounds), axis=1))
        self.uncounted = pack_lanes(~self.counted.T[:, :, None].repeat(len(needed), axis=2))
        self.words = self.reached.shape[1]

    @property
    def possible_bands(self) -> list[int]:
        """Every band that a record can have, rising."""
        return [*range(len(self.area_edges) + 1), UNCOUNTED]

    def bands(self, areas: Array, out: Array | None = None) -> Array:
        out = np.empty(len(areas), np.uint8) if out is None else out
        count_edges(np.ascontiguousarray(areas), self.area_edges, out)
        return out
