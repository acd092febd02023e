"""Finds the stretches of a listing that belong to each judged query."""

from libc.stdint cimport uint8_t
from libc.string cimport memset

import numpy as np

from fastmap.threads import run_rows, thread_count

from fastmap.kernels.listings cimport Listing, Memory, Texts
from fastmap.kernels.names cimport Name, Numbering, Table, find_slot, name_at
from fastmap.kernels.types cimport index_t, offset_t

cdef enum:
    FEWEST_TO_SHARE = 10_000  # For fewer stretches, even counting the CPUs would show.


cdef look_up(Table table, Texts ids, slice rows, index_t* numbers):
    """Write each id's number, or -1."""
    cdef Py_ssize_t i, start = rows.start, stop = rows.stop
    cdef index_t place
    with nogil:
        for i in range(start, stop):
            place = find_slot(table, name_at(ids.text, ids.ends, i))[0]
            numbers[i] = -1 if place < 0 else table.names[place].number


cdef as_array(const offset_t* numbers, Py_ssize_t count):
    return np.frombuffer((<const char*>numbers)[:count * sizeof(offset_t)], np.int64)


cdef class Grouped:
    """A listing's rows by the numbers of their queries."""

    def __init__(self, Listing listing not None, Numbering numbering not None, threads):
        cdef Py_ssize_t i, query, queries = len(numbering.names), count = listing.queries.count
        cdef offset_t total = 0
        self.listing, self.queries, self.memory = listing, queries, Memory()
        cdef index_t* numbers = <index_t*>self.memory.take(count * sizeof(index_t))
        if count < FEWEST_TO_SHARE:
            look_up(numbering.table, listing.queries, slice(0, count), numbers)
        else:
            run_rows(
                lambda rows: look_up(numbering.table, self.listing.queries, rows, numbers),
                count, thread_count(threads),
            )

        self.stretches = <index_t*>self.memory.take(count * sizeof(index_t))
        self.starts = <offset_t*>self.memory.take((2 * queries + 1) * sizeof(offset_t))
        self.rows = self.starts + queries + 1
        memset(self.starts, 0, (2 * queries + 1) * sizeof(offset_t))
        for i in range(count):
            if numbers[i] >= 0:
                self.starts[numbers[i]] += 1
                self.rows[numbers[i]] += listing.bounds[i + 1] - listing.bounds[i]
        for query in range(queries):
            self.mentioned += self.starts[query] > 0
            total += self.starts[query]
            self.starts[query] = total
        self.starts[queries] = total
        # Filling each query from its end leaves `starts` at the starts.
        for i in reversed(range(count)):
            if numbers[i] >= 0:
                self.starts[numbers[i]] -= 1
                self.stretches[self.starts[numbers[i]]] = i

    def mentions(self):
        """Whether each query has a stretch, if only an empty one."""
        return np.diff(as_array(self.starts, self.queries + 1)) > 0

    def sizes(self):
        """Each query's count of rows."""
        return as_array(self.rows, self.queries)

    cdef Py_ssize_t gather(self, Py_ssize_t query, Name* documents, double* values) noexcept nogil:
        cdef const index_t* bounds = self.listing.bounds
        cdef const double* all_values = self.listing.values
        cdef const uint8_t* text = self.listing.documents.text
        cdef const offset_t* ends = self.listing.documents.ends
        cdef Py_ssize_t i, row, count = 0
        for i in range(self.starts[query], self.starts[query + 1]):
            for row in range(bounds[self.stretches[i]], bounds[self.stretches[i] + 1]):
                documents[count].number = row
                count += 1
        for i in range(count):
            row = documents[i].number
            documents[i], values[i] = name_at(text, ends, row), all_values[row]
        return count
