"""Repeats the images of a ranking by whole-number weights, without sorting it again.

The copies of an image stand side by side. A detection whose score is its own is thus followed by
its copies, and becomes one heavier hit. A block of detections of one image with one score repeats
as a whole (a b a b), so its hits are written out copy by copy.
"""

import numpy as np

from fastmap.kernels.types cimport index_t, offset_t


def sum_weights(
    const index_t[::1] images, const offset_t[::1] starts, const index_t[:, ::1] weights
):
    """For each row of weights and each group, the sum of the weights of its members' images."""
    result = np.empty((weights.shape[0], starts.shape[0] - 1), np.int64)
    cdef offset_t[:, ::1] sums = result
    cdef Py_ssize_t row, group, i
    cdef offset_t total
    with nogil:
        for row in range(weights.shape[0]):
            for group in range(starts.shape[0] - 1):
                total = 0
                for i in range(starts[group], starts[group + 1]):
                    total += weights[row, images[i]]
                sums[row, group] = total
    return result


cdef inline index_t add_up(
    const index_t* weights, const index_t* images, Py_ssize_t count, index_t total, index_t* before
) noexcept nogil:
    """Write the running total before each image and after the last. Fours spare loop tests."""
    cdef Py_ssize_t four, i
    for four in range(count >> 2):
        for i in range(4):
            before[4 * four + i] = total
            total += weights[images[4 * four + i]]
    for i in range(count & ~3, count):
        before[i] = total
        total += weights[images[i]]
    before[count] = total
    return total


def repeat_hits(plan, const index_t[:, ::1] weights, Py_ssize_t room):
    """Rank each row of weights as further classes. See `Plan` in analysis/repeating.py.

    Return the classes' starts and hit starts, and each hit's source, place and copies. `room` must
    exceed the number of hits, and the places must fit an int32.
    """
    cdef const index_t[::1] images = plan.images
    cdef const offset_t[::1] starts = plan.starts, hit_starts = plan.hit_starts
    cdef const index_t[::1] hit_images = plan.hit_images, firsts = plan.block_starts
    cdef const index_t[::1] sizes = plan.block_sizes, block_hits = plan.block_hits
    cdef const index_t[::1] places = plan.hit_places
    cdef Py_ssize_t classes = starts.shape[0] - 1
    bounds = np.zeros((2, weights.shape[0] * classes + 1), np.int64)
    columns = np.empty(room, np.intp), *np.empty((2, room), np.int32)
    cdef offset_t[::1] new_starts = bounds[0], new_hit_starts = bounds[1]
    cdef Py_ssize_t[::1] sources = columns[0]
    cdef index_t[::1] new_places = columns[1], copies = columns[2]
    cdef index_t[::1] sums = np.empty(np.diff(plan.starts).max(initial=0) + 1, np.int32)
    cdef index_t* before = &sums[0]
    cdef Py_ssize_t row, category, i, start, hit, count = 0
    cdef index_t weight, copy, place, total = 0
    cdef const index_t* own
    with nogil:
        for row in range(weights.shape[0]):
            own = &weights[row, 0]
            for category in range(classes):
                start = starts[category]
                total = add_up(own, &images[0] + start, starts[category + 1] - start, total, before)
                hit = hit_starts[category]
                while hit < hit_starts[category + 1]:
                    weight = own[hit_images[hit]]
                    if block_hits[hit] == 0:  # Written regardless, which spares a branch.
                        sources[count], copies[count] = hit, weight
                        new_places[count] = before[places[hit] - start]
                        count += weight > 0
                        hit += 1
                        continue
                    for copy in range(weight):
                        place = before[firsts[hit] - start] + copy * sizes[hit] - firsts[hit]
                        for i in range(hit, hit + block_hits[hit]):
                            sources[count], copies[count] = i, 1
                            new_places[count] = place + places[i]
                            count += 1
                    hit += block_hits[hit]
                new_starts[row * classes + category + 1] = total
                new_hit_starts[row * classes + category + 1] = count
    return (*bounds, *[column[:count] for column in columns])
