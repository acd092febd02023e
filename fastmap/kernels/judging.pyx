"""Scores each query's retrieved documents against its judgments, by trec_eval's rules.

Documents go by falling score, then by falling id, compared as bytes.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

import numpy as np

from fastmap.kernels.names cimport (
    Name, Table, empty_table, find_slot, name_at, slot_count, sort_by_name
)
from fastmap.kernels.sorting cimport descending_key, sort_by_key
from fastmap.kernels.types cimport flag_t, index_t, offset_t, smaller, sort_key_t

cdef enum Verdict:
    OTHER, RELEVANT, REMOVED

cdef struct Query:
    Name* documents  # The retrieved ones, then the judged ones.
    double* values  # Their scores, then their judgments.
    Py_ssize_t retrieved
    Py_ssize_t judged
    flag_t* verdicts
    index_t* slots
    sort_key_t* keys
    index_t* order
    sort_key_t* spare_keys
    index_t* spare_order


cdef class Grouped:
    """A listing's rows by query. Query q has stretches[starts[q]:starts[q + 1]]."""

    cdef const uint8_t[::1] text
    cdef const offset_t[::1] ends
    cdef const double[::1] values
    cdef const index_t[::1] bounds
    cdef const index_t[::1] stretches
    cdef const offset_t[::1] starts

    def __init__(self, text, ends, values, bounds, stretches, starts):
        self.text, self.ends, self.values = text, ends, values
        self.bounds, self.stretches, self.starts = bounds, stretches, starts

    def sizes(self):
        """Each query's count of rows."""
        cdef Py_ssize_t query, i
        all_sizes = np.zeros(self.starts.shape[0] - 1, np.int64)
        cdef int64_t[::1] sizes = all_sizes
        with nogil:
            for query in range(sizes.shape[0]):
                for i in range(self.starts[query], self.starts[query + 1]):
                    sizes[query] += self.bounds[self.stretches[i] + 1]
                    sizes[query] -= self.bounds[self.stretches[i]]
        return all_sizes

    cdef Py_ssize_t gather(self, Py_ssize_t query, Name* documents, double* values) noexcept nogil:
        cdef Py_ssize_t i, row, count = 0
        for i in range(self.starts[query], self.starts[query + 1]):
            for row in range(self.bounds[self.stretches[i]], self.bounds[self.stretches[i] + 1]):
                documents[count].number = row
                count += 1
        for i in range(count):
            row = documents[i].number
            documents[i], values[i] = name_at(&self.text[0], &self.ends[0], row), self.values[row]
        return count


cdef Py_ssize_t judge(Query q, double level, bint judged_only, index_t* twin) noexcept nogil:
    """Give each retrieved document its verdict. Return a document that repeats `twin`, or -1."""
    cdef Table table = empty_table(q.documents, q.retrieved + q.judged, q.slots)
    cdef Py_ssize_t i
    cdef index_t* slot
    memset(q.verdicts, REMOVED if judged_only else OTHER, q.retrieved)
    for i in range(q.retrieved + q.judged):
        slot = find_slot(table, q.documents[i])
        if slot[0] >= 0:
            if i < q.retrieved or slot[0] >= q.retrieved:
                twin[0] = slot[0]
                return i
            if q.values[i] >= 0:  # A negative judgment means pooled but not judged.
                q.verdicts[slot[0]] = RELEVANT if q.values[i] >= level else OTHER
        slot[0] = i
    return -1


cdef Py_ssize_t rank(Query q, bint judged_only, bint as_float32) noexcept nogil:
    """Fill `order` as far as it matters, and return how far that is.

    Swapping two documents with the same verdict changes no measure. So those below the last
    relevant (or, if the others are removed, judged) one are left out, as are ties of one verdict.
    """
    cdef flag_t usual = REMOVED if judged_only else OTHER
    cdef Py_ssize_t i, first = 0, count = 0
    cdef double lowest = INFINITY
    cdef bint in_order = True, differ = False
    for i in range(q.retrieved):
        if as_float32:
            q.values[i] = <float>q.values[i]
        if q.verdicts[i] != usual:
            lowest = smaller(lowest, q.values[i])
    for i in range(q.retrieved):
        q.keys[count], q.order[count] = descending_key(q.values[i]), i
        count += q.values[i] >= lowest
    for i in range(1, count):
        in_order &= q.keys[i - 1] <= q.keys[i]
    if not in_order:
        sort_by_key(q.keys, q.order, count, q.spare_keys, q.spare_order)
    for i in range(1, count + 1):
        if i < count and q.keys[i] == q.keys[first]:
            differ |= q.verdicts[q.order[i]] != q.verdicts[q.order[first]]
            continue
        if differ:
            sort_by_name(
                q.documents, q.keys + first, q.order + first, i - first,
                q.spare_keys, q.spare_order, 0,
            )
        first, differ = i, False
    return count


def score_queries(
    Grouped qrels not None, Grouped run not None, Py_ssize_t start, Py_ssize_t stop,
    Py_ssize_t longest, double level, Py_ssize_t depth, bint judged_only, bint as_float32,
    const int64_t[::1] cutoffs, double[:, ::1] sums, int64_t[:, ::1] counts,
):
    """Score queries start to stop, none of which has more than `longest` rows in both listings.

    Writes the sum of precisions at each rising cutoff, and the counts of retrieved, relevant, and
    relevant retrieved documents. On a repeated document, returns (is in the run, query, row, row).
    """
    cdef uint8_t[::1] documents = np.empty(longest * sizeof(Name), np.uint8)
    cdef double[::1] values = np.empty(longest)
    cdef flag_t[::1] verdicts = np.empty(longest, np.uint8)
    cdef index_t[::1] slots = np.empty(slot_count(longest), np.int32)
    cdef sort_key_t[:, ::1] keys = np.empty((2, longest), np.uint64)
    cdef index_t[:, ::1] order = np.empty((2, longest), np.int32)
    cdef Query q
    q.documents, q.values = <Name*>&documents[0], &values[0]
    q.verdicts, q.slots = &verdicts[0], &slots[0]
    q.keys, q.spare_keys = &keys[0, 0], &keys[1, 0]
    q.order, q.spare_order = &order[0, 0], &order[1, 0]
    cdef Py_ssize_t query, i, cut, place, found, relevant, repeat = -1
    cdef index_t twin = 0
    cdef double total
    with nogil:
        for query in range(start, stop):
            q.retrieved = run.gather(query, q.documents, q.values)
            q.judged = qrels.gather(query, q.documents + q.retrieved, q.values + q.retrieved)
            repeat = judge(q, level, judged_only, &twin)
            if repeat >= 0:
                break
            total, cut, place, found, relevant = 0.0, 0, 0, 0, 0
            for i in range(min(depth, rank(q, judged_only, as_float32))):
                place += q.verdicts[q.order[i]] != REMOVED
                if q.verdicts[q.order[i]] == RELEVANT:
                    while cutoffs[cut] < place:  # The last cutoff is beyond every rank.
                        sums[query, cut] = total
                        cut += 1
                    found += 1
                    total += <double>found / place
            for i in range(cut, cutoffs.shape[0]):
                sums[query, i] = total
            for i in range(q.retrieved, q.retrieved + q.judged):
                relevant += q.values[i] >= level
            counts[query, 0] = place if judged_only else min(depth, q.retrieved)
            counts[query, 1], counts[query, 2] = relevant, found
    if repeat >= 0:
        return repeat < q.retrieved, query, q.documents[twin].number, q.documents[repeat].number
