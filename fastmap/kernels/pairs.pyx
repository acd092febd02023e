"""Finds the detections and objects of one image and class whose boxes overlap enough to matter.

Nearly all pairs fall short of the lowest threshold t, and are never visited. To reach t, an object
must cover a share t of the detection's width and of its height, so each of its four edges must pass
a line that the detection sets. Each axis of the image is cut into bins, and each bin holds one bit
for every object whose edge passes it. A detection's candidates are then the AND of five bit sets,
its class being the fifth. Bins only ever err towards keeping an object.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memset

import numpy as np

from fastmap.kernels.boxes cimport Box, box_at, box_iou
from fastmap.kernels.prefetch cimport prefetch
from fastmap.kernels.types cimport flag_t, index_t, larger, offset_t, smaller
from fastmap.kernels.words cimport trailing_zeros

cdef enum:
    MOST_BINS = 256
    BLOCK = 128  # Detections that are sifted together.
    CLASS_SETS = 256  # Classes beyond these share sets, and are told apart afterwards.

ctypedef struct Target:
    Box box
    index_t category
    index_t crowd

ctypedef struct Probe:  # A detection, and where in `sets` its five bit sets start.
    index_t position
    offset_t sets[5]

ctypedef struct Ruler:
    double origin, scale, first, last
    # Where the [bin, word] tables start: of the objects that begin in or before each bin, and of
    # those that end in or after it.
    offset_t begun, unfinished


cdef inline Py_ssize_t bin_of(const Ruler* ruler, double x) noexcept nogil:
    """Never decreases as x grows. A NaN, from an overflow or an empty axis, gives the first."""
    return <Py_ssize_t>smaller(larger((x - ruler.origin) * ruler.scale, ruler.first), ruler.last)


cdef inline Py_ssize_t bin_count(Py_ssize_t objects) noexcept nogil:
    return min(<Py_ssize_t>MOST_BINS, 8 + <Py_ssize_t>(3 * sqrt(objects)))


@cython.final
cdef class PairFinder:
    """Holds the objects of a run of images, and indexes them one image at a time."""

    cdef const offset_t[::1] starts
    cdef const index_t[::1] rows, categories
    cdef const flag_t[::1] crowd
    cdef const double[:, :] boxes
    cdef double padding
    cdef double[:, ::1] target_memory
    cdef uint64_t[::1] set_memory
    cdef Target* targets
    cdef uint64_t* sets
    cdef Py_ssize_t words
    cdef flag_t has_objects[CLASS_SETS]
    cdef Ruler across, down

    def __init__(self, starts, rows, categories, crowd, boxes, padding):
        """`boxes` is by input row, and the other columns by position."""
        self.starts, self.rows, self.categories, self.crowd = starts, rows, categories, crowd
        self.boxes, self.padding = boxes, padding
        cdef Py_ssize_t image, longest = 1
        for image in range(self.starts.shape[0] - 1):
            longest = max(longest, self.starts[image + 1] - self.starts[image])
        self.target_memory = np.empty((longest, sizeof(Target) // sizeof(double)))
        set_count = <Py_ssize_t>CLASS_SETS + 4 * bin_count(longest)
        self.set_memory = np.empty(set_count * ((longest + 63) // 64), np.uint64)
        self.targets, self.sets = <Target*>&self.target_memory[0, 0], &self.set_memory[0]

    cdef void load(self, Py_ssize_t first, Py_ssize_t count, bint binned) noexcept nogil:
        cdef Py_ssize_t i, words = (count + 63) // 64, bins = bin_count(count) if binned else 1
        cdef Py_ssize_t start = CLASS_SETS * words, size = bins * words
        cdef double left = INFINITY, top = INFINITY, right = -INFINITY, bottom = -INFINITY
        cdef Target* target
        for i in range(first + count, min(first + count + 16, self.rows.shape[0])):
            prefetch(&self.boxes[self.rows[i], 0])
            prefetch(&self.boxes[self.rows[i], 3])
        for i in range(count):
            target = &self.targets[i]
            target.box = box_at(self.boxes, self.rows[first + i], self.padding)
            target.category, target.crowd = self.categories[first + i], self.crowd[first + i]
            left, right = smaller(left, target.box.left), larger(right, target.box.right)
            top, bottom = smaller(top, target.box.top), larger(bottom, target.box.bottom)
        self.words = words
        self.across = Ruler(left, bins / (right - left), 0, bins - 1, start, start + size)
        start += 2 * size
        self.down = Ruler(top, bins / (bottom - top), 0, bins - 1, start, start + size)
        memset(self.sets, 0, (start + 2 * size) * sizeof(uint64_t))
        memset(self.has_objects, 0, CLASS_SETS)
        cdef Probe own
        for i in range(count):
            self.has_objects[self.targets[i].category & (CLASS_SETS - 1)] = True
            self.aim(&own, self.targets[i].category, &self.targets[i].box)
            for start in range(5):
                self.sets[own.sets[start] + (i >> 6)] |= <uint64_t>1 << (i & 63)
        cdef uint64_t* tables = self.sets + self.across.begun
        for i in range(words, size):
            tables[i] |= tables[i - words]
            tables[2 * size - 1 - i] |= tables[2 * size - 1 - i + words]
            tables[2 * size + i] |= tables[2 * size + i - words]
            tables[4 * size - 1 - i] |= tables[4 * size - 1 - i + words]

    cdef inline void aim(self, Probe* probe, index_t category, const Box* lines) noexcept nogil:
        """Pick the sets of the objects that begin by (left, top) and end from (right, bottom)."""
        probe.sets[0] = (category & (CLASS_SETS - 1)) * self.words
        probe.sets[1] = self.across.begun + bin_of(&self.across, lines.left) * self.words
        probe.sets[2] = self.across.unfinished + bin_of(&self.across, lines.right) * self.words
        probe.sets[3] = self.down.begun + bin_of(&self.down, lines.top) * self.words
        probe.sets[4] = self.down.unfinished + bin_of(&self.down, lines.bottom) * self.words

    cdef inline uint64_t candidates(self, const Probe* probe, Py_ssize_t word) noexcept nogil:
        cdef const uint64_t* sets = self.sets + word
        return (
            sets[probe.sets[0]] & sets[probe.sets[1]] & sets[probe.sets[2]] & sets[probe.sets[3]]
            & sets[probe.sets[4]]
        )

    cdef Py_ssize_t sift(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t last, const index_t* rows,
        const index_t* categories, const double[:, :] boxes, double floor, Probe* probes,
        const Probe** chosen,
    ) noexcept nogil:
        """Keep the detections that may have a candidate. Each step writes first and counts after,
        since a branch on the outcome could not be predicted."""
        cdef index_t positions[BLOCK]
        cdef Py_ssize_t i, count = 0, kept = 0, ahead = stop
        cdef double dx, dy, share = 0.99 * floor  # The slack covers rounding.
        cdef Box box
        for i in range(start, stop):
            positions[count] = i
            count += self.has_objects[categories[i] & (CLASS_SETS - 1)] & (categories[i] >= 0)
        for i in range(count):
            prefetch(&boxes[rows[min(ahead, last)], 0])  # The next block loads meanwhile.
            prefetch(&boxes[rows[min(ahead + 1, last)], 0])
            ahead += 2
            box = box_at(boxes, rows[positions[i]], self.padding)
            dx, dy = share * (box.right - box.left), share * (box.bottom - box.top)
            box = Box(box.right - dx, box.bottom - dy, box.left + dx, box.top + dy, 0)
            self.aim(&probes[i], categories[positions[i]], &box)
            probes[i].position = positions[i]
        for i in range(ahead, min(2 * stop - start, last)):
            prefetch(&boxes[rows[i], 0])
        for i in range(count):
            chosen[kept] = &probes[i]
            kept += (self.words > 1) | (self.candidates(&probes[i], 0) != 0)
        return kept

    def find(
        self, const offset_t[::1] starts, const index_t[::1] rows, const index_t[::1] categories,
        const double[:, :] boxes, double floor, Py_ssize_t limit, index_t[::1] detections,
        index_t[::1] objects, double[::1] ious,
    ):
        """Write the pairs with IoU >= floor, in order, while one more fits. Count up to `limit`."""
        cdef Py_ssize_t image, first, start, stop, sifted, probe, word, i, slot, count = 0
        cdef Py_ssize_t last = starts[starts.shape[0] - 1] - 1
        cdef index_t position
        cdef double iou
        cdef Probe probes[BLOCK]
        cdef const Probe* chosen[BLOCK]
        cdef uint64_t bits
        cdef Box box
        cdef const Target* target
        with nogil:
            for image in range(starts.shape[0] - 1):
                first, stop = self.starts[image], starts[image]
                if first == self.starts[image + 1]:
                    continue
                self.load(first, self.starts[image + 1] - first, floor > 0)
                while stop < starts[image + 1] and count <= limit:
                    start, stop = stop, min(stop + BLOCK, starts[image + 1])
                    sifted = self.sift(
                        start, stop, last, &rows[0], &categories[0], boxes, floor, probes, chosen
                    )
                    for probe in range(sifted):
                        position = chosen[probe].position
                        box = box_at(boxes, rows[position], self.padding)
                        for word in range(self.words):
                            bits = self.candidates(chosen[probe], word)
                            while bits:
                                i = 64 * word + trailing_zeros(bits)
                                bits &= bits - 1
                                target = &self.targets[i]
                                iou = box_iou(&box, &target.box, target.crowd)
                                slot = min(count, ious.shape[0] - 1)
                                detections[slot], objects[slot] = position, first + i
                                ious[slot] = iou
                                count += (iou >= floor) & (target.category == categories[position])
        return count
