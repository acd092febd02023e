"""Splits the lines of a TREC file into columns."""

from cpython.conversion cimport PyOS_string_to_double
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from fastmap.kernels.types cimport index_t, offset_t
from fastmap.kernels.words cimport same_text, short_word_at, trailing_zeros, word_at
from fastmap.kernels.yyjson cimport yyjson_read_number, yyjson_val

cdef extern from * nogil:
    double yyjson_get_num(yyjson_val*)

cdef enum:
    QRELS_FIELDS = 4
    RUN_FIELDS = 6
    BYTE_ORDER_MARK = 0xBFBBEF

cdef enum:  # What is noted about some rows.
    CHANGE_ROW, SKIP_ROW, SKIP_LINE, OTHER_ROW, OTHER_LINE, OTHER_PLACE

cdef struct Line:
    const uint8_t* starts[RUN_FIELDS]
    const uint8_t* stops[RUN_FIELDS]
    int fields  # 0 for a blank line or a comment; -1 if a control character is among the fields.
    bint continues  # There is more after the fields that were asked for.


cdef inline bint is_gap(uint8_t byte) noexcept nogil:
    return byte == c" " or byte == c"\t" or byte == c"\v" or byte == c"\f"


cdef inline bint is_line_end(uint8_t byte) noexcept nogil:
    return byte == c"\n" or byte == c"\r"


cdef inline const uint8_t* field_end(const uint8_t* p) noexcept nogil:
    """The first byte up to 0x20. Subtracting 0x21 from such a byte sets its top bit."""
    cdef uint64_t word, ends, each_byte = ~<uint64_t>0 // 255
    while True:
        word = word_at(p)
        ends = (word - each_byte * 0x21) & ~word & each_byte * 0x80
        if ends:
            return p + (trailing_zeros(ends) >> 3)
        p += 8


cdef inline const uint8_t* split_line(const uint8_t* p, int wanted, Line* line) noexcept nogil:
    """Find up to `wanted` fields, and return where the next line starts."""
    cdef int field
    if short_word_at(p, 3) == BYTE_ORDER_MARK:  # On any line, since files get joined.
        p += 3
    while is_gap(p[0]):
        p += 1
    line.fields = 0
    if p[0] != c"#":
        for field in range(wanted):
            if p[0] <= c" ":
                if not is_line_end(p[0]):
                    line.fields = -1
                break
            line.starts[field] = p
            line.stops[field] = p = field_end(p)
            line.fields = field + 1
            if p[0] == c" ":
                p += 1
            while is_gap(p[0]):
                p += 1
    line.continues = not is_line_end(p[0])
    while not is_line_end(p[0]):
        p += 1
    if p[0] == c"\r" and p[1] == c"\n":
        p += 1
    return p + 1


cdef inline bint read_number(const Line* line, int field, double* number) noexcept nogil:
    """Read a field that is spelled as JSON would spell it."""
    cdef yyjson_val value
    cdef const char* stop = yyjson_read_number(
        <const char*>line.starts[field], &value, 0, NULL, NULL
    )
    if stop != <const char*>line.stops[field]:
        return False
    number[0] = yyjson_get_num(&value)
    return True


cdef inline bint has_remark(const Line* line) noexcept nogil:
    """Runs may have remarks after the tag. But a space within an id or a number looks the same,
    and would shift the fields, so the rank must be a number and the tag must not.
    """
    cdef double number
    return (
        line.fields == RUN_FIELDS
        and read_number(line, 3, &number)
        and not read_number(line, 5, &number)
    )


cdef inline offset_t copy_field(
    const Line* line, int field, uint8_t* text, offset_t end
) noexcept nogil:
    cdef Py_ssize_t length = line.stops[field] - line.starts[field]
    if length <= 8:
        memcpy(text + end, line.starts[field], 8)
    else:
        memcpy(text + end, line.starts[field], length)
    return end + length


cdef bint read_other_number(const uint8_t* start, double* number):
    """Read spellings such as .5, +1, 007 and inf as Python does. NaN counts as no number."""
    cdef char* stop
    try:
        number[0] = PyOS_string_to_double(<const char*>start, &stop, NULL)
    except ValueError:
        return False
    return <const uint8_t*>stop == field_end(start) and number[0] == number[0]


def split_lines(const uint8_t[::1] block, Py_ssize_t size, int fields):
    """Read block[:size], which is whole lines and is followed by 8 spare bytes.

    Returns the index of the first malformed line, if any. Otherwise returns the count of lines; the
    documents as (text, ends); the values; the query of each stretch as (text, ends); the stretches'
    bounds; and the rows, and their lines, from each of which rows and lines advance together.
    """
    cdef Py_ssize_t most = size // (2 * fields) + 2
    all_texts, all_values = np.empty((2, size + 8), np.uint8), np.empty(most)
    all_ends, all_notes = np.empty((2, most), np.int64), np.empty((6, most), np.int32)
    cdef uint8_t[:, ::1] texts = all_texts
    cdef double[::1] values = all_values
    cdef offset_t[:, ::1] ends = all_ends
    cdef index_t[:, ::1] notes = all_notes
    cdef const uint8_t* start = &block[0]
    cdef const uint8_t* p = start
    cdef const uint8_t* query = start
    cdef Py_ssize_t i, length, query_length = 0, malformed = -1
    cdef Py_ssize_t lines = 0, rows = 0, changes = 0, skips = 0, skipped = -1, others = 0
    cdef int value_field = 3 if fields == QRELS_FIELDS else 4
    cdef Line line
    ends[0, 0] = ends[1, 0] = 0
    with nogil:
        while p < start + size:
            p = split_line(p, fields, &line)
            lines += 1
            if line.fields == 0:
                continue
            if line.fields != fields or (line.continues and not has_remark(&line)):
                malformed = lines - 1
                break
            if lines - 1 - rows != skipped:
                skipped = lines - 1 - rows
                notes[SKIP_ROW, skips], notes[SKIP_LINE, skips] = rows, lines - 1
                skips += 1
            length = line.stops[0] - line.starts[0]
            if length != query_length or not same_text(query, line.starts[0], length):
                query, query_length = line.starts[0], length
                ends[1, changes + 1] = copy_field(&line, 0, &texts[1, 0], ends[1, changes])
                notes[CHANGE_ROW, changes] = rows
                changes += 1
            ends[0, rows + 1] = copy_field(&line, 2, &texts[0, 0], ends[0, rows])
            if not read_number(&line, value_field, &values[rows]):  # Left for when we hold the GIL.
                notes[OTHER_ROW, others], notes[OTHER_LINE, others] = rows, lines - 1
                notes[OTHER_PLACE, others] = line.starts[value_field] - start
                others += 1
            rows += 1

    for i in range(others):
        if not read_other_number(start + notes[OTHER_PLACE, i], &values[notes[OTHER_ROW, i]]):
            return notes[OTHER_LINE, i]
    if malformed >= 0:
        return malformed
    notes[CHANGE_ROW, changes] = rows
    return (
        lines,
        (all_texts[0, :ends[0, rows] + 8], all_ends[0, :rows + 1]),
        all_values[:rows],
        (all_texts[1, :ends[1, changes] + 8], all_ends[1, :changes + 1]),
        all_notes[CHANGE_ROW, :changes + 1],
        all_notes[SKIP_ROW, :skips],
        all_notes[SKIP_LINE, :skips],
    )
