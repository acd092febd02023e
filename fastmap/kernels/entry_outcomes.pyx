"""Reads what the curves need from entries of `evalImgs` that a client has made or looked into."""

cimport cython
cimport numpy as cnp

import numpy as np

from fastmap.errors import InputError

from fastmap.kernels.types cimport flag_t, lanes_t, offset_t

cnp.import_array()


cdef inline cnp.ndarray converted(values, int kind, int dimensions):
    return cnp.PyArray_FROMANY(
        values, kind, dimensions, dimensions, cnp.NPY_ARRAY_CARRAY_RO | cnp.NPY_ARRAY_FORCECAST
    )


cdef inline cnp.ndarray as_flags(values, int kind, int dimensions):
    """An array of the field's usual type, which is 0 just where `values` is."""
    if cnp.PyArray_CheckExact(values):  # Nearly always so, and far quicker than asking NumPy.
        if cnp.PyArray_TYPE(values) == kind and cnp.PyArray_NDIM(values) == dimensions:
            if cnp.PyArray_ISCARRAY_RO(values):
                return values
    return converted(converted(values, cnp.NPY_BOOL, dimensions), kind, dimensions)


def read_outcomes(list entries not None, keys, Py_ssize_t thresholds):
    """The fields of `Outcomes` in compat/cells.py."""
    score_key, match_key = keys.scores, keys.detection_matches
    ignore_key, object_key = keys.ignored_detections, keys.ignored_objects
    size_array = np.array([len(entry[score_key]) for entry in entries], np.int64)
    count, words = size_array.sum(), (thresholds + 63) // 64
    outcomes = (
        size_array, np.zeros_like(size_array), np.empty(count), np.zeros(count, bool),
        *np.zeros((2, count, words), np.uint64),
    )
    cdef offset_t[::1] sizes = outcomes[0], totals = outcomes[1]
    cdef double[::1] scores = outcomes[2]
    cdef flag_t[::1] counted = outcomes[3].view(np.uint8)
    cdef lanes_t[:, ::1] true = outcomes[4], absorbed = outcomes[5]
    cdef cnp.ndarray matches, ignored, skipped
    cdef Py_ssize_t number, i, lane, size, row = 0
    cdef lanes_t is_ignored, is_matched
    for number, entry in zip(range(sizes.shape[0]), entries):
        size = sizes[number]
        skipped = as_flags(entry[object_key], cnp.NPY_INT64, 1)
        for i in range(skipped.shape[0]):
            totals[number] += (<cnp.int64_t*>skipped.data)[i] == 0
        own_scores = entry[score_key]
        if type(own_scores) is not list:  # A pandas Series would take a position for a label.
            own_scores = converted(own_scores, cnp.NPY_FLOAT64, 1).tolist()
        with cython.boundscheck(True):
            for i in range(size):
                scores[row + i] = own_scores[i]
        matches = as_flags(entry[match_key], cnp.NPY_FLOAT64, 2)
        ignored = as_flags(entry[ignore_key], cnp.NPY_BOOL, 2)
        if matches.shape[0] != thresholds or ignored.shape[0] != thresholds:
            raise ValueError(
                f"{match_key} has {matches.shape[0]} rows and {ignore_key} has {ignored.shape[0]}"
            )
        if matches.shape[1] != size or ignored.shape[1] != size:
            raise InputError(
                f"{score_key}, {match_key} and {ignore_key} of a per-image result differ in their "
                "numbers of detections"
            )
        for i in range(size):
            for lane in range(thresholds):
                counted[row] |= ignored.data[lane * size + i] == 0
            for lane in range(thresholds if counted[row] else 0):
                is_ignored = ignored.data[lane * size + i] != 0
                is_matched = (<double*>matches.data)[lane * size + i] != 0
                true[row, lane // 64] |= (is_matched & ~is_ignored) << lane % 64
                absorbed[row, lane // 64] |= is_ignored << lane % 64
            row += 1
    return outcomes
