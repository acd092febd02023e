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


class Digits(bytearray):
    """An id beyond int64, in decimal."""


cdef PyObject* digits_type = <PyObject*>Digits
cdef object numpy_float = np.floating, numpy_integer = np.integer, numpy_array = np.ndarray

cdef enum:
    KNOWN_KEYS = 32
    DEEPEST_FIELD = 3


cdef object plain(value, chunks.Form form, int depth):
    """`value` in JSON's types, as far as it has an equal there."""
    cdef nodes.NodeKind kind = kind_of(<node_t>value)
    if depth > DEEPEST_FIELD:
        return value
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
        return plain(int(value), form, depth) if value % 1 == 0 else float(value)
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


def read_dicts(Chunk chunk not None, list records not None, Py_ssize_t start, Py_ssize_t stop):
    """Refill `chunk` from records[start:stop]. Return the field that stopped it, or -1."""
    cdef Rows* rows = &chunk.rows
    cdef node_t values[chunks.MOST_FIELDS + 1]
    # Records mostly share their key objects, so each place remembers the key last seen there.
    cdef list known_keys = [None] * <int>KNOWN_KEYS
    cdef int known_fields[KNOWN_KEYS]
    cdef node_t key, value
    cdef Py_ssize_t place, row = max(start, 0)
    cdef size_t length = 0
    cdef const char* text
    cdef int field, known
    chunks.clear(rows)
    for known in range(KNOWN_KEYS):
        known_fields[known] = chunks.MOST_FIELDS
    while row < min(stop, len(records)):
        record = records[row]
        if not PyDict_Check(<node_t>record):
            if not isinstance(record, Mapping):
                return chunks.MOST_FIELDS
            record = dict(record)
        memset(values, 0, chunks.MOST_FIELDS * sizeof(node_t))
        place = 0
        while PyDict_Next(<node_t>record, &place, &key, &value):
            known = <size_t>place % KNOWN_KEYS
            if <node_t>known_keys[known] != key:
                text = as_text(key, &length) if PyUnicode_Check(key) else NULL
                if not text:
                    continue
                known_keys[known] = <object>key
                known_fields[known] = chunks.field_of(rows, text, length)
            values[known_fields[known]] = value
        field = read_record(rows, values, 0)
        if field >= 0:
            field = resume(rows, values, field)
            if field >= 0:
                return field
        row += 1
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
