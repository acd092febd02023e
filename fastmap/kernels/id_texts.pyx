"""Turns ids, and nested dicts of them, into flat text."""

cimport cython
from cpython.long cimport PyLong_AsDouble, PyLong_AsLongLongAndOverflow
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport INT32_MAX, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from collections.abc import Mapping
from itertools import islice

import numpy as np

from fastmap.errors import InputError, shown

from fastmap.kernels.listings cimport Listing, Memory, Texts
from fastmap.kernels.types cimport index_t, offset_t

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object)

cdef enum:
    LONGEST_INTEGER = 20

VALUE_NAMES = {"qrels": "judgment", "run": "score"}


def not_an_id(place, name):
    return InputError(f"{place}: {shown(name)} is no id, which must be a string or a whole number")


def not_a_number(place, kind, value):
    return InputError(f"{place}: the {VALUE_NAMES[kind]} {shown(value)} is not a number")


cdef bytes id_text(object name):
    """An id as a TREC file would hold it. Raises TypeError for what cannot be an id."""
    if isinstance(name, str):
        return str.encode(name, "utf-8", "surrogateescape")
    if isinstance(name, bytes):
        return bytes(name)
    if isinstance(name, (float, np.floating)) and name.is_integer():
        return b"%d" % int(name)
    if isinstance(name, (int, np.integer)) and not isinstance(name, bool):
        return b"%d" % name
    raise TypeError


cdef inline offset_t write_integer(int64_t number, uint8_t* text, offset_t end) noexcept nogil:
    cdef uint8_t digits[2 * LONGEST_INTEGER]
    cdef uint64_t rest = -<uint64_t>number if number < 0 else <uint64_t>number
    cdef int first = LONGEST_INTEGER
    while True:
        first -= 1
        digits[first] = 48 + rest % 10
        rest //= 10
        if not rest:
            break
    if number < 0:
        first -= 1
        digits[first] = c"-"
    memcpy(text + end, digits + first, LONGEST_INTEGER)
    return end + LONGEST_INTEGER - first


@cython.final
cdef class Writer(Texts):
    """Collects up to `capacity` ids. After an exception, `count` is the row that caused it."""

    cdef Py_ssize_t capacity, room
    cdef Memory text_memory

    def __init__(self, Py_ssize_t capacity, str kind):
        if capacity > INT32_MAX:
            raise InputError(f"{kind} has {capacity:,} rows; the limit is {INT32_MAX:,}")
        self.owner = memory = Memory()
        cdef offset_t* ends = <offset_t*>memory.take((capacity + 1) * sizeof(offset_t))
        ends[0] = 0
        self.ends, self.capacity = ends, capacity
        self.grow(16 * capacity + 64)

    cdef int grow(self, Py_ssize_t room) except -1:
        memory = Memory()
        cdef uint8_t* text = <uint8_t*>memory.take(room)
        if self.count:
            memcpy(text, self.text, self.ends[self.count])
        self.text, self.room, self.text_memory = text, room, memory
        return 0

    cdef inline int make_room(self, Py_ssize_t ids, Py_ssize_t length) except -1:
        if self.count + ids > self.capacity:
            raise RuntimeError("the input changed size while it was being read")
        if self.ends[self.count] + length + 8 > self.room:
            self.grow(2 * (self.ends[self.count] + length + 8))
        return 0

    cdef inline int add(self, object name) except -1:
        cdef const char* start
        cdef Py_ssize_t length
        cdef int is_other = True
        cdef int64_t number = 0
        cdef offset_t end = self.ends[self.count]
        if type(name) is int:
            number = PyLong_AsLongLongAndOverflow(name, &is_other)
        if not is_other:
            self.make_room(1, LONGEST_INTEGER)
            end = write_integer(number, <uint8_t*>self.text, end)
        else:
            if type(name) is str and PyUnicode_IS_ASCII(name):
                start = PyUnicode_AsUTF8AndSize(name, &length)
            else:
                name = id_text(name)
                start, length = <bytes>name, len(name)
            self.make_room(1, length)
            memcpy(<uint8_t*>self.text + end, start, length)
            end += length
        self.count += 1
        (<offset_t*>self.ends)[self.count] = end
        return 0

    def add_ids(self, list names not None):
        for name in names:
            self.add(name)

    def add_integers(self, const int64_t[:] numbers):
        cdef Py_ssize_t i
        self.make_room(numbers.shape[0], LONGEST_INTEGER * numbers.shape[0])
        cdef offset_t* ends = <offset_t*>self.ends + self.count
        with nogil:
            for i in range(numbers.shape[0]):
                ends[i + 1] = write_integer(numbers[i], <uint8_t*>self.text, ends[i])
        self.count += numbers.shape[0]


cdef str entry_place(list keys, list groups, Py_ssize_t row):
    """Name an entry by the caller's own keys, since 7 and "7" have the same text."""
    for key, group in zip(keys, groups):
        if row < len(group):
            return f"query {shown(key)}, document {shown(next(islice(group, row, None)))}"
        row -= len(group)


def read_dicts(given, str kind):
    """Read {query: {document: value}} as the "qrels" or the "run"."""
    cdef list keys = [], groups = []
    cdef Py_ssize_t row, rows = 0
    for key, group in given.items():
        if type(group) is not dict:
            if not isinstance(group, Mapping):
                raise InputError(
                    f"{kind}: query {shown(key)} has {shown(group)}, but needs a dict of "
                    f"{VALUE_NAMES[kind]}s by document"
                )
            group = dict(group)
        if len(<dict>group) or kind == "run":  # A query without judgments is not judged.
            keys.append(key)
            groups.append(group)
            rows += len(<dict>group)

    queries, documents, memory = Writer(len(keys), kind), Writer(rows, kind), Memory()
    cdef index_t* bounds = <index_t*>memory.take((len(keys) + 1) * sizeof(index_t))
    cdef double* values = <double*>memory.take(rows * sizeof(double))
    bounds[0] = 0
    for group in groups:
        try:
            queries.add(keys[queries.count])
        except (TypeError, ValueError):
            raise not_an_id(kind, keys[queries.count]) from None
        for name, value in (<dict>group).items():
            row = documents.count
            try:
                documents.add(name)
                values[row] = PyLong_AsDouble(value) if type(value) is int else <double>value
            except (TypeError, ValueError, OverflowError):
                place = f"{kind}: {entry_place(keys, groups, row)}"
                if documents.count == row:
                    raise not_an_id(place, name) from None
                raise not_a_number(place, kind, value) from None
        bounds[queries.count] = documents.count

    cdef Listing listing = Listing.__new__(Listing)
    listing.source, listing.locate = kind, lambda row: entry_place(keys, groups, row)
    listing.queries, listing.documents = queries, documents
    listing.bounds, listing.values, listing.owner = bounds, values, memory
    return listing
