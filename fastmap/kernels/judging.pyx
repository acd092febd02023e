"""Scores each query's retrieved documents against its judgments, by trec_eval's rules.

Documents go by falling score, then by falling id, compared as bytes.
"""

from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memset

from fastmap.kernels.listings cimport Memory
from fastmap.kernels.names cimport Name, Table, empty_table, find_slot, slot_count, sort_by_name
from fastmap.kernels.sorting cimport descending_key, sort_by_key
from fastmap.kernels.stretches cimport Grouped
from fastmap.kernels.types cimport flag_t, index_t, smaller, sort_key_t

cdef enum Verdict:
    OTHER, RELEVANT, REMOVED

cdef enum:  # The columns of the result. One for each cutoff follows.
    RETRIEVED_COUNT, RELEVANT_COUNT, FOUND_COUNT, AVERAGE_PRECISION, FIRST_CUTOFF

cdef struct Rules:
    double level
    Py_ssize_t depth
    bint judged_only, as_float32
    int64_t* cutoffs  # Rising, with one more that is beyond every rank.
    Py_ssize_t cutoff_count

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


cdef Query room_for_query(Memory memory, Py_ssize_t rows) except *:
    cdef Query q
    q.documents = <Name*>memory.take(rows * sizeof(Name))
    q.values = <double*>memory.take(rows * sizeof(double))
    q.verdicts = <flag_t*>memory.take(rows)
    q.slots = <index_t*>memory.take(slot_count(rows) * sizeof(index_t))
    q.keys = <sort_key_t*>memory.take(2 * rows * sizeof(sort_key_t))
    q.order = <index_t*>memory.take(2 * rows * sizeof(index_t))
    q.spare_keys, q.spare_order, q.retrieved, q.judged = q.keys + rows, q.order + rows, 0, 0
    return q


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


cdef void measure(Query q, Rules rules, double* measures) noexcept nogil:
    cdef Py_ssize_t i, cut = 0, place = 0, found = 0, relevant = 0
    cdef double total = 0
    for i in range(q.retrieved, q.retrieved + q.judged):
        relevant += q.values[i] >= rules.level
    for i in range(min(rules.depth, rank(q, rules.judged_only, rules.as_float32))):
        place += q.verdicts[q.order[i]] != REMOVED
        if q.verdicts[q.order[i]] == RELEVANT:
            while rules.cutoffs[cut] < place:
                measures[FIRST_CUTOFF + cut] = total / relevant
                cut += 1
            found += 1
            total += <double>found / place
    measures[RETRIEVED_COUNT] = place if rules.judged_only else min(rules.depth, q.retrieved)
    measures[RELEVANT_COUNT], measures[FOUND_COUNT] = relevant, found
    measures[AVERAGE_PRECISION] = total / max(1, relevant)
    for i in range(cut, rules.cutoff_count):
        measures[FIRST_CUTOFF + i] = measures[AVERAGE_PRECISION]


def score_queries(
    Grouped qrels not None, Grouped run not None, tuple span, tuple options, tuple cutoffs,
    double[:, ::1] table not None,
):
    """Fill the table's rows for the (start, stop) span of queries.

    The options are the first four of the Rules. On a repeated document, returns whether it is in
    the run, and its two rows.
    """
    cdef Py_ssize_t i, query, start, stop, longest = 0, repeat = -1
    cdef index_t twin = 0
    cdef Rules rules
    memory = Memory()
    rules.level, rules.depth, rules.judged_only, rules.as_float32 = options
    rules.cutoff_count = len(cutoffs)
    rules.cutoffs = <int64_t*>memory.take((len(cutoffs) + 1) * sizeof(int64_t))
    for i in range(len(cutoffs)):
        rules.cutoffs[i] = cutoffs[i]
    rules.cutoffs[len(cutoffs)] = INT64_MAX
    start, stop = span
    for query in range(start, stop):
        longest = max(longest, qrels.rows[query] + run.rows[query])
    cdef Query q = room_for_query(memory, longest)
    with nogil:
        for query in range(start, stop):
            q.retrieved = run.gather(query, q.documents, q.values)
            q.judged = qrels.gather(query, q.documents + q.retrieved, q.values + q.retrieved)
            repeat = judge(q, rules.level, rules.judged_only, &twin)
            if repeat >= 0:
                break
            measure(q, rules, &table[query, 0])
    if repeat >= 0:
        return repeat < q.retrieved, q.documents[twin].number, q.documents[repeat].number
