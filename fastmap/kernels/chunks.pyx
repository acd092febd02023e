"""Where records land: a small reusable Chunk for each task, and the Table that joins them.

A chunk stays in the processor's cache, so each byte of the table is written once.
"""

from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset

import numpy as np

from fastmap import memory

from fastmap.kernels.pages cimport will_write

cdef enum:
    SPARE_ROOM = 2 << 20

ctypedef fused code_t:
    int32_t
    int64_t

CELL_WIDTHS = {FLAG: 0, BOX: 32, MASK: 24}


cdef bint grow(Buffer* buffer, size_t size) noexcept nogil:
    cdef size_t capacity = 2 * size + 1024
    cdef void* data = realloc(buffer.data, capacity)
    if data:
        buffer.data, buffer.capacity = <uint8_t*>data, capacity
    return data != NULL


cdef void clear(Rows* rows) noexcept nogil:
    cdef int field, which
    rows.count = rows.nodes = 0
    rows.out_of_memory = False
    for field in range(rows.fields):
        rows.columns[field].last_text = 0
        for which in range(BUFFERS):
            rows.columns[field].buffers[which].size = 0


cdef class Chunk:
    """Columns for a run of records. Each field has a key, a form, `required` and `unless`."""

    def __cinit__(self, fields):
        cdef Column* column
        if len(fields) > MOST_FIELDS:
            raise ValueError("too many fields")
        names = [field.key for field in fields]
        self.keys = [name.encode() for name in names]
        memset(self.rows.field_by_slot, MOST_FIELDS, KEY_SLOTS)
        for field, key in zip(fields, self.keys):
            column = &self.rows.columns[self.rows.fields]
            column.form, column.required = field.form, field.required
            column.key, column.key_length = key, len(key)
            column.width = CELL_WIDTHS.get(field.form, 8)
            for other in field.unless:
                column.unless |= 1 << names.index(other)
            if self.rows.field_by_slot[key_slot(column.key, column.key_length)] != MOST_FIELDS:
                raise ValueError(f"the key {field.key} shares its slot: change key_slot")
            self.rows.field_by_slot[key_slot(column.key, column.key_length)] = self.rows.fields
            self.rows.fields += 1

    def __dealloc__(self):
        cdef int field, which
        for field in range(self.rows.fields):
            for which in range(BUFFERS):
                free(self.rows.columns[field].buffers[which].data)

    def __len__(self):
        return self.rows.count


cdef bint narrow(Buffer* cells) noexcept nogil:
    """Rewrite int64 cells as int32, if they all fit."""
    cdef size_t i, count = cells.size // 8
    cdef uint64_t excess = 0
    cdef int32_t code
    for i in range(count):
        excess |= ((<uint64_t*>cells.data)[i] + 0x80000000ULL) >> 32
    if excess:
        return False
    for i in range(count):
        code = <int32_t>(<int64_t*>cells.data)[i]
        memcpy(cells.data + 4 * i, &code, 4)
    cells.size = 4 * count
    return True


cdef class Table:
    """Chunks of the same fields, joined in NumPy's memory. One thread at a time may use it.

    The CELLS of an ID are int32 for as long as they fit.
    """

    cdef Chunk layout
    cdef size_t count
    cdef readonly size_t nodes
    cdef Buffer buffers[MOST_FIELDS][BUFFERS]
    cdef dict arrays

    def __cinit__(self, fields):
        self.layout = Chunk(fields)
        self.arrays = {}
        for field in range(self.layout.rows.fields):
            if self.layout.rows.columns[field].form == ID:
                self.layout.rows.columns[field].width = 4

    def __len__(self):
        return self.count

    cdef size_t row_bytes(self, int field, int which) noexcept nogil:
        """The size of a buffer that has an entry for each row so far, and otherwise 0."""
        if which == CELLS:
            return self.count * self.layout.rows.columns[field].width
        return self.count if which == KINDS else 0

    cdef reserve(self, int field, int which, size_t size, double growth):
        cdef Buffer* buffer = &self.buffers[field][which]
        cdef size_t capacity = max(size, <size_t>(size * growth))
        cdef uint8_t[::1] view
        if size <= buffer.capacity:
            return
        if capacity < SPARE_ROOM:
            view = array = np.empty(capacity, np.uint8)
        else:  # Room that is never written costs nothing, and may spare a move.
            view = array = memory.empty(capacity + SPARE_ROOM, np.uint8)
        if buffer.size:
            memcpy(&view[0], buffer.data, buffer.size)
        buffer.data, buffer.capacity = &view[0], view.shape[0]
        self.arrays[field, which] = array

    cdef void pad(self, int field, int which) noexcept nogil:
        cdef Buffer* buffer = &self.buffers[field][which]
        cdef size_t size = self.row_bytes(field, which)
        cdef int blank = blank_byte(self.layout.rows.columns[field].form, which)
        if buffer.size < size:
            memset(buffer.data + buffer.size, blank, size - buffer.size)
            buffer.size = size

    cdef widen(self, int field):
        cdef Buffer* cells = &self.buffers[field][<int>CELLS]
        cdef uint8_t[::1] view
        self.layout.rows.columns[field].width = 8
        if cells.size:
            codes = self.arrays[field, CELLS][:cells.size].view(np.int32)
            view = self.arrays[field, CELLS] = codes.astype(np.int64).view(np.uint8)
            cells[0] = Buffer(&view[0], view.shape[0], view.shape[0])

    def append(self, Chunk chunk not None, double growth):
        """Use up a chunk. A full buffer makes room for `growth` times what it then holds."""
        cdef int field, which
        cdef Buffer* added
        cdef Buffer* buffer
        for field in range(chunk.rows.fields):
            if self.layout.rows.columns[field].width == 4:
                if not narrow(&chunk.rows.columns[field].buffers[<int>CELLS]):
                    self.widen(field)
            for which in range(BUFFERS):
                added = &chunk.rows.columns[field].buffers[which]
                if added.size:
                    held = max(self.buffers[field][which].size, self.row_bytes(field, which))
                    self.reserve(field, which, held + added.size, growth)
        with nogil:
            for field in range(chunk.rows.fields):
                for which in range(BUFFERS):
                    added = &chunk.rows.columns[field].buffers[which]
                    if added.size:
                        self.pad(field, which)
                        buffer = &self.buffers[field][which]
                        will_write(buffer.data + buffer.size, added.size)
                        memcpy(buffer.data + buffer.size, added.data, added.size)
                        buffer.size += added.size
        self.count += chunk.rows.count
        self.nodes += chunk.rows.nodes

    def column(self, int field):
        """A field's buffers as uint8 arrays. Those that no record wrote to are empty."""
        cdef int which
        if not 0 <= field < self.layout.rows.fields:
            raise IndexError(field)
        arrays = [np.empty(0, np.uint8)] * <int>BUFFERS
        for which in range(BUFFERS):
            if self.buffers[field][which].size:
                self.reserve(field, which, self.row_bytes(field, which), 1)
                self.pad(field, which)
                arrays[which] = self.arrays[field, which][:self.buffers[field][which].size]
        return arrays


cdef inline uint64_t text_hash(const char* text, size_t length) noexcept nogil:
    cdef uint64_t mixed = length, word = 0
    cdef size_t i
    if length < 8:
        for i in range(length):
            word = word << 8 | <uint8_t>text[i]
    else:
        for i in range(0, length - 8, 8):
            memcpy(&word, text + i, 8)
            mixed = (mixed ^ word ^ mixed >> 32) * 0x9E3779B97F4A7C15ULL
        memcpy(&word, text + length - 8, 8)
    mixed = (mixed ^ word ^ mixed >> 32) * 0x9E3779B97F4A7C15ULL
    return (mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15ULL


def number_ids(
    const code_t[::1] cells, const uint8_t[::1] kinds, const uint8_t[::1] text, int32_t[::1] codes
):
    """Return the distinct values of an ID or LABEL column, and write each row's place in them.

    Texts met before are mostly found in a cache, which spares making a Python string for each row.
    """
    cdef int bits = min(17, int(text.shape[0] // 8).bit_length() + 4)
    cdef int64_t[:, ::1] cache = np.zeros((1 << bits, 3), np.int64)  # Start, length + 1, code.
    cdef const char* characters = <const char*>&text[0]
    cdef int64_t* entry
    cdef int64_t row, length, start = 0, last_text = 0
    cdef dict places = {}
    for row in range(cells.shape[0]):
        length = cells[row]
        if kinds[row] == SAME_TEXT_ID:
            codes[row] = last_text
        elif kinds[row] == TEXT_ID:
            entry = &cache[text_hash(characters + start, length) >> (64 - bits), 0]
            if entry[1] != length + 1 or not same_bytes(
                characters + entry[0], characters + start, length
            ):
                value = PyUnicode_DecodeUTF8(characters + start, length, "backslashreplace")
                entry[0], entry[1] = start, length + 1
                entry[2] = places.setdefault(value, len(places))
            codes[row] = last_text = entry[2]
            start += length
        elif kinds[row] == DIGITS_ID:
            codes[row] = places.setdefault(int(characters[start:start + length]), len(places))
            start += length
        else:
            value = cells[row] if kinds[row] == INTEGER_ID else None
            codes[row] = places.setdefault(value, len(places))
    return list(places)
