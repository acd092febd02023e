"""Scores each query's retrieved documents against its judgments, by trec_eval's rules.

Documents go by falling score, then by falling id, compared as bytes.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memset

import numpy as np

from fastmap.kernels.sorting cimport descending_key, sort_by_key
from fastmap.kernels.types cimport flag_t, index_t, offset_t, smaller, sort_key_t
from fastmap.kernels.words cimport same_text, short_word_at, word_at

cdef enum Verdict:
    OTHER, RELEVANT, REMOVED

cdef struct Document:
    const uint8_t* name
    double value  # A score or a judgment.
    index_t length
    index_t row

cdef struct Query:
    Document* documents  # The retrieved ones, then the judged ones.
    Py_ssize_t retrieved
    Py_ssize_t judged
    flag_t* verdicts
    index_t* slots
    sort_key_t* keys
    index_t* order
    sort_key_t* spare_keys
    index_t* spare_order

# Differs between processes, so that nobody can prepare ids that all collide.
cdef uint64_t SEED = <uint64_t><int64_t>hash(b"documents")


cdef class Grouped:
    """A listing's rows by query. Query q has stretches[spans[q, 0]:spans[q, 1]]."""

    cdef const uint8_t[::1] text
    cdef const offset_t[::1] ends
    cdef const double[::1] values
    cdef const index_t[::1] bounds
    cdef const index_t[::1] stretches
    cdef const offset_t[:, ::1] spans

    def __init__(self, text, ends, values, bounds, stretches, spans):
        self.text, self.ends, self.values = text, ends, values
        self.bounds, self.stretches, self.spans = bounds, stretches, spans

    cdef Py_ssize_t gather(self, Py_ssize_t query, Document* documents) noexcept nogil:
        cdef Py_ssize_t i, row, count = 0
        for i in range(self.spans[query, 0], self.spans[query, 1]):
            for row in range(self.bounds[self.stretches[i]], self.bounds[self.stretches[i] + 1]):
                documents[count].row = row
                count += 1
        for i in range(count):
            row = documents[i].row
            documents[i].name = &self.text[self.ends[row]]
            documents[i].length = self.ends[row + 1] - self.ends[row]
            documents[i].value = self.values[row]
        return count


cdef inline uint64_t mixed(uint64_t word) noexcept nogil:
    word *= <uint64_t>0x9E3779B97F4A7C15ULL
    return word ^ word >> 32


cdef inline index_t* find_slot(
    const Document* documents, Py_ssize_t i, index_t* slots, uint64_t mask
) noexcept nogil:
    """The hash table's slot that holds document i's namesake, or the empty one where it belongs."""
    cdef const uint8_t* name = documents[i].name
    cdef Py_ssize_t done = 0, length = documents[i].length
    cdef uint64_t slot = SEED + length
    while length - done > 8:
        slot = mixed(slot ^ word_at(name + done))
        done += 8
    slot = mixed(mixed(slot ^ short_word_at(name + done, length - done))) & mask
    while slots[slot] >= 0 and not (
        documents[slots[slot]].length == length
        and same_text(documents[slots[slot]].name, name, length)
    ):
        slot = (slot + 1) & mask
    return &slots[slot]


cdef inline Py_ssize_t slot_count(Py_ssize_t documents) noexcept nogil:
    """Sparse while that fits the cache, since each collision is a mispredicted branch."""
    cdef Py_ssize_t slots = 8
    while slots < max(2 * documents, min(8 * documents, 65536)):
        slots *= 2
    return slots


cdef Py_ssize_t judge(Query q, double level, bint judged_only, index_t* twin) noexcept nogil:
    """Give each retrieved document its verdict. Return a document that repeats `twin`, or -1."""
    cdef Py_ssize_t i, slots = slot_count(q.retrieved + q.judged)
    cdef index_t* slot
    memset(q.slots, 0xFF, slots * sizeof(index_t))
    memset(q.verdicts, REMOVED if judged_only else OTHER, q.retrieved)
    for i in range(q.retrieved + q.judged):
        slot = find_slot(q.documents, i, q.slots, slots - 1)
        if slot[0] >= 0:
            if i < q.retrieved or slot[0] >= q.retrieved:
                twin[0] = slot[0]
                return i
            if q.documents[i].value >= 0:  # A negative judgment means pooled but not judged.
                q.verdicts[slot[0]] = RELEVANT if q.documents[i].value >= level else OTHER
        slot[0] = i
    return -1


cdef void sort_by_name(Query* q, Py_ssize_t start, Py_ssize_t stop, int done) noexcept nogil:
    """Order distinct names that share `done` bytes, by seven more bytes and how many exist."""
    cdef Py_ssize_t i, first = start, left
    cdef uint64_t word, key
    cdef int _
    for i in range(start, stop):
        left = min(7, q.documents[q.order[i]].length - done)
        word, key = short_word_at(q.documents[q.order[i]].name + done, left), 0
        for _ in range(8):
            key, word = key << 8 | word & 0xFF, word >> 8
        q.keys[i] = ~(key | left)
    sort_by_key(q.keys + start, q.order + start, stop - start, q.spare_keys, q.spare_order)
    for i in range(start + 1, stop + 1):
        if i == stop or q.keys[i] != q.keys[first]:
            if i - first > 1:
                sort_by_name(q, first, i, done + 7)
            first = i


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
            q.documents[i].value = <float>q.documents[i].value
        if q.verdicts[i] != usual:
            lowest = smaller(lowest, q.documents[i].value)
    for i in range(q.retrieved):
        q.keys[count], q.order[count] = descending_key(q.documents[i].value), i
        count += q.documents[i].value >= lowest
    for i in range(1, count):
        in_order &= q.keys[i - 1] <= q.keys[i]
    if not in_order:
        sort_by_key(q.keys, q.order, count, q.spare_keys, q.spare_order)
    for i in range(1, count + 1):
        if i < count and q.keys[i] == q.keys[first]:
            differ |= q.verdicts[q.order[i]] != q.verdicts[q.order[first]]
            continue
        if differ:
            sort_by_name(&q, first, i, 0)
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
    cdef uint8_t[::1] documents = np.empty(longest * sizeof(Document), np.uint8)
    cdef flag_t[::1] verdicts = np.empty(longest, np.uint8)
    cdef index_t[::1] slots = np.empty(slot_count(longest), np.int32)
    cdef sort_key_t[:, ::1] keys = np.empty((2, longest), np.uint64)
    cdef index_t[:, ::1] order = np.empty((2, longest), np.int32)
    cdef Query q
    q.documents, q.verdicts, q.slots = <Document*>&documents[0], &verdicts[0], &slots[0]
    q.keys, q.spare_keys = &keys[0, 0], &keys[1, 0]
    q.order, q.spare_order = &order[0, 0], &order[1, 0]
    cdef Py_ssize_t query, i, cut, place, found, relevant, repeat = -1
    cdef index_t twin = 0
    cdef double total
    with nogil:
        for query in range(start, stop):
            q.retrieved = run.gather(query, q.documents)
            q.judged = qrels.gather(query, q.documents + q.retrieved)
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
                relevant += q.documents[i].value >= level
            counts[query, 0] = place if judged_only else min(depth, q.retrieved)
            counts[query, 1], counts[query, 2] = relevant, found
    if repeat >= 0:
        return repeat < q.retrieved, query, q.documents[twin].row, q.documents[repeat].row
