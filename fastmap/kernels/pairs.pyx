"""Finds the detections and objects of one image and class whose boxes overlap enough to matter.

Nearly all pairs fall short of the lowest threshold and so can never match. Only the rest are kept.
"""

cimport cython

import numpy as np

from fastmap.kernels.boxes cimport Box, box_at, covered, intersection
from fastmap.kernels.sorting cimport ascending_key, sort_by_key
from fastmap.kernels.types cimport flag_t, index_t, larger, offset_t, sort_key_t

cdef enum:
    CROWDED = 24  # Cells with more objects are sorted along x and swept.

ctypedef struct Target:
    Box box
    double reach  # In a sorted cell: the furthest right edge up to and including this object.
    index_t position
    index_t crowd

ctypedef struct Span:
    index_t start, stop


@cython.final
cdef class PairFinder:
    """Holds the objects of a run of images, grouped by class one image at a time."""

    cdef const offset_t[::1] starts
    cdef const index_t[::1] rows, categories
    cdef const flag_t[::1] crowd
    cdef const double[:, :] boxes
    cdef double padding
    cdef index_t[:, ::1] span_memory, items
    cdef double[:, ::1] target_memory
    cdef sort_key_t[:, ::1] keys
    cdef Span* cells
    cdef Target* targets

    def __init__(self, starts, rows, categories, crowd, boxes, category_count, padding):
        """`boxes` is by input row, and the other columns by position."""
        self.starts, self.rows, self.categories, self.crowd = starts, rows, categories, crowd
        self.boxes, self.padding = boxes, padding
        cdef Py_ssize_t image, longest = 1
        for image in range(self.starts.shape[0] - 1):
            longest = max(longest, self.starts[image + 1] - self.starts[image])
        self.span_memory = np.zeros((category_count + 1, 2), np.int32)
        self.target_memory = np.empty((longest, sizeof(Target) // sizeof(double)))
        self.keys, self.items = np.empty((2, longest), np.uint64), np.empty((2, longest), np.int32)
        self.cells = <Span*>&self.span_memory[0, 0]
        self.targets = <Target*>&self.target_memory[0, 0]

    cdef void load(self, Py_ssize_t image) noexcept nogil:
        cdef Py_ssize_t first = self.starts[image], count = self.starts[image + 1] - first
        cdef sort_key_t* keys = &self.keys[0, 0]
        cdef index_t* items = &self.items[0, 0]
        cdef Py_ssize_t i, start = 0, stop
        cdef index_t category
        cdef Target* target
        for i in range(count):
            keys[i], items[i] = self.categories[first + i], first + i
        sort_by_key(keys, items, count, &self.keys[1, 0], &self.items[1, 0])
        while start < count:
            category, stop = keys[start], start + 1
            while stop < count and keys[stop] == <sort_key_t>category:
                stop += 1
            self.cells[category] = Span(start, stop)
            if stop - start > CROWDED:
                for i in range(start, stop):
                    keys[i] = ascending_key(self.boxes[self.rows[items[i]], 0])
                sort_by_key(
                    keys + start, items + start, stop - start, &self.keys[1, 0], &self.items[1, 0]
                )
            for i in range(start, stop):
                target = &self.targets[i]
                target.box = box_at(self.boxes, self.rows[items[i]], self.padding)
                target.position, target.crowd = items[i], self.crowd[items[i]]
                target.reach = target.box.right
                if i > start:
                    target.reach = larger(target.reach, self.targets[i - 1].reach)
            start = stop

    cdef void unload(self, Py_ssize_t image) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.starts[image], self.starts[image + 1]):
            self.cells[self.categories[i]] = Span(0, 0)

    cdef Span sweep(self, Span cell, const Box* box) noexcept nogil:
        """Narrow a sorted cell to the objects that can overlap the box along x."""
        cdef index_t half, start = cell.start, stop = cell.start, left = cell.stop - cell.start
        while left > 1:
            half = left // 2
            start += half * (self.targets[start + half].reach <= box.left)
            stop += half * (self.targets[stop + half].box.left < box.right)
            left -= half
        return Span(start, stop + 1)

    def find(
        self, const offset_t[::1] starts, const index_t[::1] rows, const index_t[::1] categories,
        const double[:, :] boxes, double floor, Py_ssize_t limit, index_t[::1] detections,
        index_t[::1] objects, double[::1] ious,
    ):
        """Write the pairs with IoU >= floor while they fit, and count them up to past `limit`."""
        cdef Py_ssize_t image, position, i, count = 0
        # Just under the floor, so that the test without a division never loses a pair to rounding.
        cdef double shared, divisor, iou, gate = floor * (1 - 1e-9)
        cdef Span cell
        cdef Box box
        cdef const Target* target
        with nogil:
            for image in range(starts.shape[0] - 1):
                self.load(image)
                for position in range(starts[image], starts[image + 1]):
                    if categories[position] < 0 or count > limit:
                        continue
                    cell = self.cells[categories[position]]
                    if cell.start == cell.stop:
                        continue
                    box = box_at(boxes, rows[position], self.padding)
                    if cell.stop - cell.start > CROWDED and floor > 0:
                        cell = self.sweep(cell, &box)
                    for i in range(cell.start, cell.stop):
                        target = &self.targets[i]
                        shared = intersection(&box, &target.box)
                        divisor = covered(&box, &target.box, shared, target.crowd)
                        if shared < gate * divisor:
                            continue
                        iou = shared / divisor if shared > 0 else 0.0
                        if iou >= floor:
                            if count < ious.shape[0]:
                                detections[count], objects[count] = position, target.position
                                ious[count] = iou
                            count += 1
                self.unload(image)
        return count
