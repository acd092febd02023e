"""Reads Python dicts, or one column's values, into a chunk.

JSON's own types are read directly. A record that holds anything else, such as arrays or NumPy's
scalars, has those values converted and is then resumed.
"""

from libc.string cimport memset

from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Real
from os import PathLike

import numpy as np

from fastmap.kernels.chunks cimport Chunk

include "python_nodes.pxi"
include "record_rules.pxi"

cdef extern from *:
    """
    #if defined(__GNUC__)
    #define fetch_soon(address) __builtin_prefetch(address)
    #else
    #define fetch_soon(address) ((void)(address))
    #endif
    #define dict_entries(dict) ((const char *)((PyDictObject *)(dict))->ma_keys)
    """
    void fetch_soon(const void*)
    const char* dict_entries(node_t)

cdef object numpy_float = np.floating, numpy_integer = np.integer, numpy_array = np.ndarray

cdef enum:
    BATCH = 32
    KNOWN_KEYS = 32
    DEEPEST_FIELD = 3

cdef struct Values:
    node_t of[chunks.MOST_FIELDS + 1]


cdef object plain(value, chunks.Form form, int depth):
    """`value` in JSON's types, as far as it has an equal there."""
    cdef nodes.NodeKind kind
    if depth > DEEPEST_FIELD:
        return value
    if type(value) is numpy_array and form in (chunks.BOX, chunks.POINTS):
        if value.dtype.char in "fdil":
            return value.tolist()
    kind = kind_of(<node_t>value)
    if kind == nodes.LIST_NODE:
        return [plain(item, form, depth + 1) for item in value]
    if kind != nodes.FOREIGN_NODE and kind != nodes.OBJECT_NODE:
        return value
    if isinstance(value, numpy_float):
        return float(value)
    if isinstance(value, numpy_integer):
        return plain(int(value), form, depth)
    if isinstance(value, int):
        if value.bit_length() > 1400:
            return float("inf")
        if form in (chunks.ID, chunks.LABEL, chunks.ID_LIST):
            return Digits(b"%d" % value)
        return float(Decimal(value))
    if isinstance(value, numpy_array) or hasattr(value, "tolist"):
        if form == chunks.MASK and depth == 0 and getattr(value, "ndim", 0) > 1:
            return value  # The rows of a dense mask must not pass for polygons.
        value = value.tolist()
        if type(value) is list and len(value) == 1 and depth == 0 and form <= chunks.FLAG:
            value = value[0]  # Data loaders give ids and scores as tensors of one element.
        return plain(value, form, depth + 1)
    if isinstance(value, Mapping):
        return {key: plain(item, form, depth + 1) for key, item in value.items()}
    if isinstance(value, (bytearray, memoryview)):
        return bytes(value)
    if isinstance(value, Sequence):
        return [plain(item, form, depth + 1) for item in value]
    if isinstance(value, (Real, Decimal)):
        is_whole = isfinite(float(value)) and value == int(value)
        return plain(int(value), form, depth) if is_whole else float(value)
    if form == chunks.LABEL or isinstance(value, PathLike):
        return str(value)
    return None if form == chunks.HINT else value


cdef int resume(Rows* rows, node_t* values, int field) except -2:
    """Go on with a record, converting each value that stops it. Return as read_record does."""
    cdef int i, converted = -1
    cdef list held = [<object>values[i] if values[i] else None for i in range(rows.fields)]
    while field > converted and values[field] and not rows.out_of_memory:
        converted = field
        held[field] = plain(held[field], rows.columns[field].form, 0)
        values[field] = <node_t>held[field]
        field = read_record(rows, values, field)
    if rows.out_of_memory:
        raise MemoryError
    return field


cdef class KeyCache:
    """Records mostly share their key objects, so each place remembers the key last seen there."""

    cdef list keys
    cdef int fields[KNOWN_KEYS]

    def __cinit__(self):
        self.keys = [object()] * <int>KNOWN_KEYS


cdef inline void find_fields(const Rows* rows, node_t record, KeyCache cache, node_t* values):
    """Each field's value or NULL. values[MOST_FIELDS] takes those of unknown keys."""
    cdef node_t key, value
    cdef Py_ssize_t place = 0
    cdef size_t known, length = 0
    cdef const char* text
    memset(values, 0, chunks.MOST_FIELDS * sizeof(node_t))
    for known in range(<size_t>PyDict_GET_SIZE(record)):
        PyDict_Next(record, &place, &key, &value)
        known %= KNOWN_KEYS
        if <node_t>cache.keys[known] != key:
            text = as_text(key, &length) if PyUnicode_Check(key) else NULL
            if not text:
                continue
            cache.keys[known] = <object>key
            cache.fields[known] = chunks.field_of(rows, text, length)
        values[cache.fields[known]] = value
        fetch_soon(value)


cdef int gather(
    const Rows* rows, cursor_t records, int count, KeyCache cache, Values* batch
) except -1:
    """Find the fields of the leading dicts among `records`, and return how many those are.

    A box is five pointers away from its record. Taking each step for the whole batch lets the
    processor wait for all of them at once.
    """
    cdef int i, j, field
    cdef node_t box
    for i in range(count):
        fetch_soon(records[i])
    for i in range(count):
        if not PyDict_Check(records[i]):
            count = i
            break
        for j in range(3):
            fetch_soon(dict_entries(records[i]) + 64 * j)
    for i in range(count):
        find_fields(rows, records[i], cache, batch[i].of)
    for field in range(rows.fields):
        if rows.columns[field].form != chunks.BOX:
            continue
        for i in range(count):
            box = batch[i].of[field]
            if box and PyList_Check(box):
                fetch_soon(first_item(box))
        for i in range(count):
            box = batch[i].of[field]
            if box and PyList_Check(box) and length_of(box) == 4:
                for j in range(4):
                    fetch_soon(first_item(box)[j])
    return count


def read_dicts(Chunk chunk not None, list records not None, Py_ssize_t start, Py_ssize_t stop):
    """Refill `chunk` from records[start:stop]. Return the field that stopped it, or -1."""
    cdef Rows* rows = &chunk.rows
    cdef Values batch[BATCH]
    cdef KeyCache cache = KeyCache()
    cdef Py_ssize_t row = max(start, 0)
    cdef int i, count, field, size = BATCH
    chunks.clear(rows)
    while row < min(stop, len(records)):
        count = min(size, min(stop, len(records)) - row)
        count = gather(rows, first_item(<node_t>records) + row, count, cache, batch)
        if not count:
            record = records[row]
            if not isinstance(record, Mapping):
                return chunks.MOST_FIELDS
            record, count = dict(record), 1
            find_fields(rows, <node_t>record, cache, batch[0].of)
        size = min(2 * size, BATCH)
        for i in range(count):
            row += 1
            field = read_record(rows, batch[i].of, 0)
            if field >= 0:
                field = resume(rows, batch[i].of, field)
                if field >= 0:
                    return field
                size = 1  # Python code has run, so the batch's borrowed references are void.
                break
    return -1


def read_values(Chunk chunk not None, list values not None, Py_ssize_t start, Py_ssize_t stop):
    """As read_dicts, for the bare values of a chunk's only field."""
    cdef Py_ssize_t row = max(start, 0)
    cdef node_t value
    if chunk.rows.fields != 1:
        raise ValueError("the chunk must have one field")
    chunks.clear(&chunk.rows)
    while row < min(stop, len(values)):
        value = <node_t>values[row]
        if read_record(&chunk.rows, &value, 0) >= 0 and resume(&chunk.rows, &value, 0) >= 0:
            return 0
        row += 1
    return -1
