"""Ranks rows of scores, as far as precision at the positives needs it.

A row's tally is a list of steps by falling score. Each step holds the weight of the negatives and
of the positives since the step before. Precision matters only where recall rises, so a step ends at
a positive, and one last step takes the negatives below them all. Unused steps are zero.
"""

from libc.stdint cimport uint64_t

import numpy as np

from fastmap.kernels.sorting cimport descending_key, sort_by_key
from fastmap.kernels.types cimport flag_t, index_t, sort_key_t

cdef enum:
    POSITIVE = 1  # Flags are 0 for a negative, and above 1 for an item to leave out.
    LANES = 8  # Searches that run interleaved, to hide each one's wait for memory.
    MOST_SEARCHED = 32768  # More positives than this no longer fit the cache.

cdef struct Row:
    sort_key_t* keys
    index_t* items  # A negative's column, or ~column for a positive.
    Py_ssize_t count
    sort_key_t* positives  # Their keys.
    Py_ssize_t positive_count
    sort_key_t* spare_keys
    index_t* spare_items
    index_t* cursors
    const double* weights  # By column. NULL means 1 for each.

ctypedef fused score_t:
    float
    double


cdef inline index_t column_of(index_t item) noexcept nogil:
    return item ^ -(item < 0)


cdef inline double weight_of(const double* weights, index_t item) noexcept nogil:
    return weights[column_of(item)] if weights else 1.0


cdef void gather(
    const score_t* scores, const flag_t* flags, Py_ssize_t length, double low, double high, Row* row
) noexcept nogil:
    """Every item is written and only some are kept, since a branch here could not be predicted."""
    cdef Py_ssize_t i, count = 0, positive_count = 0
    cdef sort_key_t* keys = row.keys
    cdef sort_key_t* positives = row.positives
    cdef index_t* items = row.items
    cdef sort_key_t key
    cdef score_t score
    for i in range(length):
        items[count] = <index_t>i ^ -(flags[i] == POSITIVE)
        count += (flags[i] <= POSITIVE) & (scores[i] >= low) & (scores[i] <= high)
    for i in range(count):
        score = scores[column_of(items[i])]
        key = descending_key(score)
        keys[i] = positives[positive_count] = key
        positive_count += items[i] < 0
    row.count, row.positive_count = count, positive_count


cdef Py_ssize_t tally_by_sorting(
    Row row, bint ties_in_order, double* steps, index_t* columns
) noexcept nogil:
    """With `columns`, each distinct score ends a step, and one of its columns is noted there."""
    cdef Py_ssize_t i, step = 0
    cdef bint positive, ends, rose = False, always = columns != NULL
    sort_by_key(row.keys, row.items, row.count, row.spare_keys, row.spare_items)
    row.keys[row.count] = ~<uint64_t>0  # No score has this key.
    for i in range(row.count):
        positive = row.items[i] < 0
        steps[2 * step + positive] += weight_of(row.weights, row.items[i])
        if always:
            columns[step] = column_of(row.items[i])
        rose |= positive | always
        ends = rose & (ties_in_order | (row.keys[i] != row.keys[i + 1]))
        step += ends
        rose ^= ends
    return step + 1


cdef Py_ssize_t tally_by_searching(Row row, bint ties_in_order, double* steps) noexcept nogil:
    """Sort only the positives. The order of the negatives between two of them changes nothing.

    A search finds the first positive that an item does not trail. Where ties go in order, the
    items arrive in that order, so a cursor for each tie counts the positives that have passed.
    """
    cdef Py_ssize_t places[LANES]
    cdef Py_ssize_t i, lane, span, half, step, start = 0
    cdef bint positive
    sort_by_key(row.positives, row.cursors, row.positive_count, row.spare_keys, row.spare_items)
    row.positives[row.positive_count] = ~<uint64_t>0
    for i in range(row.positive_count + 1):
        row.cursors[i] = 0
    for lane in range(LANES):
        row.keys[row.count + lane] = 0

    while start < row.count:
        for lane in range(LANES):
            places[lane] = 0
        span = row.positive_count + 1
        while span > 1:
            half = span >> 1
            for lane in range(LANES):
                step = places[lane] + half
                places[lane] = step if row.positives[step - 1] < row.keys[start + lane] else (
                    places[lane]
                )
            span -= half
        for i in range(start, min(start + LANES, row.count)):
            step, positive = places[i - start], row.items[i] < 0
            if ties_in_order and row.positives[step] == row.keys[i]:
                row.cursors[step] += positive
                step += row.cursors[step] - positive
            steps[2 * step + positive] += weight_of(row.weights, row.items[i])
        start += LANES
    return row.positive_count + 1


cdef Py_ssize_t most_positives(const flag_t[:, ::1] flags) noexcept nogil:
    cdef Py_ssize_t r, i, most = 0
    cdef index_t count
    for r in range(flags.shape[0]):
        count = 0
        for i in range(flags.shape[1]):
            count += flags[r, i] == POSITIVE
        most = max(most, count)
    return most


def tally(
    const score_t[:, ::1] scores, const flag_t[:, ::1] flags, const double[::1] weights,
    double low, double high, bint ties_in_order, bint every_score,
):
    """Tally the scores from `low` to `high` in each row. There is at least one row and column.

    Returns steps (rows, steps, 2) and, with `every_score`, a column that has each step's score.
    """
    cdef Py_ssize_t r, width, used = 0, rows = scores.shape[0], length = scores.shape[1]
    with nogil:
        width = 1 + (length if every_score else most_positives(flags))
    all_steps = np.zeros((rows, width, 2))
    all_columns = np.zeros((rows, width if every_score else 1), np.int32)
    cdef double[:, :, ::1] steps = all_steps
    cdef index_t[:, ::1] columns = all_columns
    cdef sort_key_t[:, ::1] keys = np.empty((3, length + LANES), np.uint64)
    cdef index_t[:, ::1] items = np.empty((3, length + 1), np.int32)
    cdef Row row
    row.keys, row.positives, row.spare_keys = &keys[0, 0], &keys[1, 0], &keys[2, 0]
    row.items, row.cursors, row.spare_items = &items[0, 0], &items[1, 0], &items[2, 0]
    row.weights = NULL
    if weights is not None:
        row.weights = &weights[0]
    with nogil:
        for r in range(rows):
            gather(&scores[r, 0], &flags[r, 0], length, low, high, &row)
            if every_score or row.positive_count > min(<Py_ssize_t>MOST_SEARCHED, row.count // 2):
                width = tally_by_sorting(
                    row, ties_in_order, &steps[r, 0, 0], &columns[r, 0] if every_score else NULL
                )
            else:
                width = tally_by_searching(row, ties_in_order, &steps[r, 0, 0])
            used = max(used, width)
    return all_steps[:, :used], all_columns[:, :used]


def add_precisions(const double[:, :, :] steps, double cutoff, double[:, ::1] sums):
    """Continue each row's sums over more steps.

    The sums are: the positives times their precision, and the positives, both as far as rank
    `cutoff`; all positives; all items.
    """
    cdef Py_ssize_t r, step
    cdef double area, found, positives, ranked, gain
    with nogil:
        for r in range(steps.shape[0]):
            area, found, positives, ranked = sums[r, 0], sums[r, 1], sums[r, 2], sums[r, 3]
            for step in range(steps.shape[1]):
                gain = steps[r, step, 1]
                positives += gain
                ranked += gain + steps[r, step, 0]
                if ranked <= cutoff and ranked != 0:
                    area += gain * (positives / ranked)
                    found = positives
            sums[r, 0], sums[r, 1], sums[r, 2], sums[r, 3] = area, found, positives, ranked
