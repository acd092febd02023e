"""The one greedy matcher. It sees similarities and flags, never shapes.

Detections choose in the order given. Each takes its most similar free object that reaches the
threshold, and falls back on an ignored object or a crowd only if no regular one does. Every area
range and threshold is one bit, a lane, so one walk over a detection's candidates settles 64.
"""

import numpy as np

from fastmap.kernels.sorting cimport descending_key, sort_by_key
from fastmap.kernels.types cimport flag_t, index_t, lanes_t, sort_key_t

cpdef enum Kind:
    SINGLE = 0  # Matches once.
    REUSABLE = 1  # Matches any number of times, as a difficult object does.
    CROWD = 2  # Reusable, and always the last resort.
    GROUP = 3  # A crowd whose first detection, if scored above 0, is a weighted true positive.


cdef inline Py_ssize_t thresholds_reached(double value, const double[::1] edges) noexcept nogil:
    cdef Py_ssize_t half, start = 0, left = edges.shape[0]
    while left > 1:
        half = left // 2
        start += half * (edges[start + half] <= value)
        left -= half
    return start + (edges[start] <= value)


def match_pairs(
    index_t[::1] detections, index_t[::1] objects, double[::1] similarities,
    const double[::1] scores, const flag_t[::1] kinds, const flag_t[::1] bands,
    const double[::1] edges, const lanes_t[:, ::1] reached_lanes,
    const lanes_t[:, ::1] uncounted_lanes, bint second_choice, bint last_wins,
    lanes_t[:, ::1] true, lanes_t[:, ::1] absorbed,
):
    """Match the pairs, sorted by detection and object. Move the winners to the front; count them.

    `true` and `absorbed` (zeroed; pairs x words) get the lanes in which a pair makes its detection
    a true positive or ignored. Both bits together mark a group's weighted true positive.
    """
    cdef Py_ssize_t count = detections.shape[0], words = true.shape[1]
    if count == 0:
        return 0
    cdef Py_ssize_t pair, start = 0, stop, size, i, word, longest = 1, winners = 0
    cdef index_t target, lowest = objects[0], highest = objects[0]
    cdef index_t[::1] levels = np.empty(count, np.int32)
    with nogil:
        for pair in range(count):
            lowest, highest = min(lowest, objects[pair]), max(highest, objects[pair])
            start = start if detections[pair] == detections[start] else pair
            longest = max(longest, pair + 1 - start)
            levels[pair] = thresholds_reached(similarities[pair], edges)
    cdef lanes_t[:, ::1] taken = np.zeros((highest + 1 - lowest, words), np.uint64)
    cdef sort_key_t[:, ::1] keys = np.empty((2, longest), np.uint64)
    cdef index_t[:, ::1] items = np.empty((2, longest), np.int32)
    cdef index_t* best = &items[0, 0]
    cdef lanes_t unsettled, lanes, uncounted, last_resort, everything = ~(<lanes_t>0)
    cdef int falling_back
    with nogil:
        start = 0
        while start < count:
            stop = start + 1
            while stop < count and detections[stop] == detections[start]:
                stop += 1
            size, best[0] = stop - start, start
            if size > 1:  # The sort is stable, so the order of entry settles ties.
                for i in range(size):
                    best[i] = stop - 1 - i if last_wins else start + i
                    keys[0, i] = descending_key(similarities[best[i]])
                sort_by_key(&keys[0, 0], best, size, &keys[1, 0], &items[1, 0])

            for word in range(words):
                unsettled = everything
                for falling_back in range(1 + (size > 1)):  # A lone candidate needs no order.
                    for i in range(size):
                        pair = best[i]
                        target = objects[pair]
                        uncounted = uncounted_lanes[bands[target], word]
                        last_resort = uncounted if second_choice else 0
                        if kinds[target] >= CROWD:
                            last_resort = everything
                        lanes = last_resort if falling_back else ~last_resort
                        lanes |= -<lanes_t>(size == 1)
                        if not second_choice and not lanes:
                            continue
                        lanes &= reached_lanes[levels[pair], word] & unsettled
                        if kinds[target] == SINGLE:
                            lanes &= ~taken[target - lowest, word]
                        if kinds[target] != GROUP:
                            true[pair, word] |= lanes & ~uncounted
                            absorbed[pair, word] |= lanes & uncounted
                        else:
                            if scores[detections[pair]] > 0:
                                true[pair, word] |= (
                                    lanes & ~uncounted & ~taken[target - lowest, word]
                                )
                            absorbed[pair, word] |= lanes
                        taken[target - lowest, word] |= lanes
                        unsettled &= ~lanes
                        if not second_choice:
                            break
            start = stop

        for pair in range(count):
            detections[winners], objects[winners] = detections[pair], objects[pair]
            similarities[winners], lanes = similarities[pair], 0
            for word in range(words):
                true[winners, word] = true[pair, word]
                absorbed[winners, word] = absorbed[pair, word]
                lanes |= true[pair, word] | absorbed[pair, word]
            winners += lanes != 0
    return winners
