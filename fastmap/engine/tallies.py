"""Ranks dense rows of scores against flags, for classification and for score matrices.

kernels/tallies.pyx says what a tally is. Short rows go to threads a block at a time. A long row is
cut into bands of scores, whose tallies follow one another. Both cuts depend on the shape alone, so
the thread count changes no rounding.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastmap.arguments import unwrapped
from fastmap.errors import InputError, shown
from fastmap.kernels import tallies as kernel
from fastmap.tables import MOST_RECORDS, Array
from fastmap.threads import even_ranges, run_tasks

LEFT_OUT = 2  # A flag beside 0 for a negative and 1 for a positive.
BLOCK_CELLS = 1 << 18
BAND_LENGTH = 1 << 20
MOST_BANDS = 8  # Each band reads the whole row.


class Tally(NamedTuple):
    steps: Array  # (rows, steps, 2): the weight of each step's negatives and positives.
    columns: Array  # (rows, steps), if every score is a step: a column that has that score.


def as_array(values: Any, name: str) -> Array:
    """An array from lists, tensors, data frames or sparse matrices."""
    values = unwrapped(values)
    if hasattr(values, "toarray"):
        values = values.toarray()
    try:
        array = np.asarray(values)
        # NumPy 1.23 makes objects of ragged rows, where later releases raise.
        is_boxed = array.dtype == object and isinstance(values, list | tuple)
        if is_boxed and any(isinstance(item, list | tuple | np.ndarray) for item in array.flat):
            raise ValueError("its rows differ in length")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array: {error}") from None
    return array


def refuse_first(values: Array, wrong: Array, name: str, reason: str) -> None:
    if wrong.any():
        place = np.unravel_index(wrong.argmax(), wrong.shape)
        raise InputError(f"{name}[{', '.join(map(str, place))}] is {shown(values[place])}{reason}")


def score_array(values: Array, name: str, allow_infinite: bool = False) -> Array:
    """Non-empty `values` as float32 or float64, with the same order and the same ties."""
    if values.dtype.kind == "O":
        try:
            values = values.astype(np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{name} must hold real numbers: {error}") from None
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, but its type is {values.dtype}")
    low, high = values.min(), values.max()
    if low != low:
        refuse_first(values, values != values, name, ", but a score must be a number")
    if not allow_infinite and (np.isinf(low) or np.isinf(high)):
        refuse_first(values, np.isinf(values), name, ", but a score must be finite")
    if values.dtype.itemsize > 8 or (
        values.dtype.kind in "iu" and max(-int(low), int(high)) > 2**53
    ):  # As float64, distinct scores could tie.
        values = np.unique(values, return_inverse=True)[1].reshape(values.shape)
    exact = np.float32 if np.can_cast(values.dtype, np.float32) else np.float64
    return values.astype(exact, copy=not values.flags.aligned)


def _bands(scores: Array) -> list[tuple[float, float]]:
    """Inclusive (low, high) bounds by falling score, that share a long row about evenly."""
    count = min(MOST_BANDS, 2 * -(-len(scores) // (2 * BAND_LENGTH)))
    sample = np.sort(scores[:: len(scores) // 4096 | 1]).astype(np.float64)
    cuts = np.unique(sample[np.arange(1, count) * len(sample) // count])
    cuts = cuts[cuts > -np.inf][::-1]
    with np.errstate(over="ignore", under="ignore"):
        return list(zip([*cuts, -np.inf], [np.inf, *np.nextafter(cuts, -np.inf)], strict=True))


def measure_rows(
    scores: Array,
    flags_of: Callable[[int, int], Array],
    measure: Callable[[list[Tally]], Array],
    threads: int,
    weights: Array | None = None,
    ties_in_order: bool = False,
    every_score: bool = False,
) -> Array:
    """Join what `measure` makes of each block of rows, given the tallies of the block's bands.

    `flags_of(start, stop)` gives those rows' flags, as bool or uint8. Tied scores share a step,
    unless `ties_in_order`.
    """
    rows, length = scores.shape
    if length > MOST_RECORDS:
        raise InputError(f"a ranking has {length:,} scores; the limit is {MOST_RECORDS:,}")
    long = length > BAND_LENGTH

    def measure_block(block: tuple[int, int]) -> Array:
        own = np.ascontiguousarray(scores[block[0] : block[1]])
        flags = np.ascontiguousarray(flags_of(*block)).view(np.uint8)

        def tally_band(band: tuple[float, float]) -> Tally:
            return Tally(*kernel.tally(own, flags, weights, *band, ties_in_order, every_score))

        bands = _bands(own[0]) if long else [(-np.inf, np.inf)]
        return measure(run_tasks(tally_band, bands, threads))

    blocks = even_ranges(rows, max(1, BLOCK_CELLS // length))
    measured = run_tasks(measure_block, blocks, 1 if long else threads)
    return measured[0] if len(measured) == 1 else np.concatenate(measured)


def precision_sums(tallies: list[Tally], cutoff: float = np.inf) -> Array:
    """For each row: the sum of precisions and the positives up to rank `cutoff`; all positives."""
    sums = np.zeros((len(tallies[0].steps), 4))
    for tally in tallies:
        kernel.add_precisions(tally.steps, cutoff, sums)
    return sums[:, :3]


def running_counts(tallies: list[Tally]) -> Array:
    """The false and the true positives after each step, as (2, rows, steps)."""
    counts = np.concatenate([tally.steps for tally in tallies], axis=1)
    return np.cumsum(counts, axis=1, out=counts).transpose(2, 0, 1)


def share(part: Array, whole: Array) -> Array:
    """part / whole, with 0 where the whole is 0."""
    return np.divide(part, whole, out=np.zeros(part.shape), where=whole != 0)
