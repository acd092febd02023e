"""Makes the entries of `evalImgs`, from columns or from annotation dicts.

A data set has half a million entries of a few records each, so NumPy's cost per call would be
nearly all of the time. Nothing in an entry points back at it, so it is hidden from the garbage
collector, whose walks would cost more than making it. Python shows the dict again once a client
puts a container in it. Its lists of ids and scores stay hidden.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

from fastmap.kernels.mask_dicts import area as mask_area

from fastmap.kernels.types cimport flag_t, index_t, lanes_t, offset_t

cnp.import_array()

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void*)

# Clients take a match of 0 for none. This one is true, above 0, and 0 as an integer.
cdef double MATCH_WITHOUT_NUMBER = 0.5


@cython.final
cdef class Matches:
    """Pairs in the order of choosing, by their places within their cell, and their lanes."""

    cdef const index_t[::1] detections, objects
    cdef const lanes_t[:, ::1] lanes

    def __init__(self, detections not None, objects not None, lanes not None):
        self.detections, self.objects, self.lanes = detections, objects, lanes


ctypedef struct Cell:  # One image and class under one area range.
    const flag_t* counted  # For each detection: whether it is a false positive if unmatched.
    const flag_t* counted_objects
    Py_ssize_t thresholds, first_lane, first_match, stop_match


cdef double mark(id_) except 0:
    """What stands for an annotation in the arrays of matches: its id, where that will do."""
    cdef double number
    try:
        number = float(id_)
    except (TypeError, ValueError, OverflowError):
        number = 0
    return number if number != 0 and number == number else MATCH_WITHOUT_NUMBER


cdef inline cnp.ndarray zeros(Py_ssize_t rows, Py_ssize_t columns, int kind):
    cdef cnp.npy_intp[2] shape = [rows, columns]
    return cnp.PyArray_ZEROS(2, shape, kind, False)


cdef inline object untracked(container):
    PyObject_GC_UnTrack(<void*>container)
    return container


cdef dict entry(
    keys, tuple setting, list ids, list object_ids, list scores, Cell cell, Matches pairs
):
    """`setting` is the image, the class, the area range and the cap. A key of None is left out."""
    cdef cnp.npy_intp count = len(ids), object_count = len(object_ids)
    cdef cnp.ndarray matches = zeros(cell.thresholds, count, cnp.NPY_FLOAT64)
    cdef cnp.ndarray object_matches = zeros(cell.thresholds, object_count, cnp.NPY_FLOAT64)
    cdef cnp.ndarray ignored = zeros(cell.thresholds, count, cnp.NPY_BOOL)
    cdef cnp.ndarray skipped = cnp.PyArray_EMPTY(1, &object_count, cnp.NPY_INT64, False)
    cdef int64_t* places = <int64_t*>skipped.data  # Borrowed until the matches are written.
    cdef Py_ssize_t i, threshold, lane, own, its, regular = 0
    cdef double own_mark, its_mark
    cdef list ordered_ids = []
    cdef int counts
    for counts in range(1, -1, -1):  # Ignored objects go last.
        regular = len(ordered_ids)
        for i in range(object_count):
            if cell.counted_objects[i] == counts:
                places[i] = len(ordered_ids)
                ordered_ids.append(object_ids[i])
    for threshold in range(cell.thresholds):
        for i in range(count):
            ignored.data[threshold * count + i] = not cell.counted[i]
    for i in range(cell.first_match, cell.stop_match):
        own, its = pairs.detections[i], pairs.objects[i]
        own_mark, its_mark = mark(ids[own]), mark(object_ids[its])
        for threshold in range(cell.thresholds):
            lane = cell.first_lane + threshold
            if pairs.lanes[i, lane // 64] >> lane % 64 & 1:  # A crowd shows its last detection.
                (<double*>matches.data)[threshold * count + own] = its_mark
                (<double*>object_matches.data)[threshold * object_count + places[its]] = own_mark
                ignored.data[threshold * count + own] = not cell.counted_objects[its]
    for i in range(object_count):
        places[i] = i >= regular
    cdef tuple values = setting + (
        untracked(ids), untracked(ordered_ids), matches, object_matches, untracked(scores), skipped,
        ignored,
    )
    return untracked({keys[i]: values[i] for i in range(len(values)) if keys[i] is not None})


@cython.final
cdef class CellReader:
    """Gives the entries of a `Cells`; see compat/cells.py for the columns."""

    cdef object keys, cap
    cdef list images, classes, area_ranges, ids, object_ids
    cdef const offset_t[::1] numbers, starts, object_starts, match_starts
    cdef const double[::1] scores
    cdef const flag_t[:, ::1] counted, counted_objects
    cdef Py_ssize_t thresholds
    cdef Matches pairs

    def __init__(self, cells, counted, counted_objects, match_starts, Matches pairs not None):
        self.keys, self.cap, self.thresholds = cells.keys, cells.cap, cells.thresholds
        self.images, self.classes, self.area_ranges = cells.images, cells.classes, cells.area_ranges
        self.ids, self.object_ids, self.scores = cells.ids, cells.object_ids, cells.scores
        self.numbers, self.starts = cells.numbers, cells.starts
        self.object_starts, self.match_starts, self.pairs = cells.object_starts, match_starts, pairs
        self.counted, self.counted_objects = counted, counted_objects

    def entry(self, Py_ssize_t number):
        if not 0 <= number < len(self.area_ranges) * self.numbers.shape[0]:
            raise IndexError(number)
        cdef Py_ssize_t area = number // self.numbers.shape[0], at = number % self.numbers.shape[0]
        cdef Py_ssize_t i, start = self.starts[at], stop = self.starts[at + 1]
        cdef Py_ssize_t first_object = self.object_starts[at], images = len(self.images)
        cdef Cell cell = Cell(
            &self.counted[area, start], &self.counted_objects[area, first_object], self.thresholds,
            area * self.thresholds, self.match_starts[at], self.match_starts[at + 1],
        )
        image = self.images[self.numbers[at] % images]
        category = self.classes[self.numbers[at] // images]
        return entry(
            self.keys, (image, category, self.area_ranges[area], self.cap), self.ids[start:stop],
            self.object_ids[first_object:self.object_starts[at + 1]],
            [self.scores[i] for i in range(start, stop)], cell, self.pairs,
        )


@cython.boundscheck(True)  # The client's lists may be too short.
cpdef area_of(record):
    area = record.get("area")
    if area is not None:
        return area if area > 0 else 0
    shape = record.get("segmentation")
    if isinstance(shape, dict) and shape:
        return mask_area(shape)
    return max(record["bbox"][2], 0) * max(record["bbox"][3], 0)


@cython.boundscheck(True)
def counted_flags(records, area_range, bint are_objects):
    """A byte for each record: whether the area range counts it. Objects note it as `_ignore`."""
    cdef bytearray flags = bytearray()
    cdef bint counts
    low, high = area_range[0], area_range[1]
    for record in records:
        counts = not (are_objects and record["ignore"]) and low <= area_of(record) <= high
        flags.append(counts)
        if are_objects:
            record["_ignore"] = <int>(not counts)
    return bytes(flags)


def entry_of_dicts(
    keys, tuple setting not None, detections, objects, bytes counted not None,
    bytes counted_objects not None, Py_ssize_t thresholds, Matches pairs,
):
    cdef list ids = [record.get("id") for record in detections]
    cdef list object_ids = [record.get("id") for record in objects]
    if len(ids) != len(counted) or len(object_ids) != len(counted_objects):
        raise ValueError("each record needs a flag")
    cdef Cell cell = Cell(
        counted, counted_objects, thresholds, 0, 0, 0 if pairs is None else pairs.lanes.shape[0]
    )
    return entry(keys, setting, ids, object_ids, [d["score"] for d in detections], cell, pairs)
