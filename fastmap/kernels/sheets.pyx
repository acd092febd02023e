"""Tables that the text, XML and LabelMe kernels fill from a batch of files, without the GIL.

A cell is a double. A word is kept once, and its cells are NaNs that carry its number, counted from
1, in their low half; an empty cell carries 0. Column 0 holds the row's owner in the parent table.
"""

from libc.errno cimport EINTR, ENOMEM, errno
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcmp, memcpy, memset

from fastmap.kernels.yyjson cimport yyjson_read_number, yyjson_val

import os

cdef extern from * nogil:
    """
    #include <fcntl.h>
    #ifdef _WIN32
    #include <io.h>
    #include <windows.h>
    static int open_path(const char* path) {
        wchar_t wide[32768];
        if (!MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, 32768)) wide[0] = 0;
        return _wopen(wide, _O_RDONLY | _O_BINARY | _O_NOINHERIT);
    }
    #else
    #include <unistd.h>
    #define open_path(path) open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
    #endif
    """
    int open_path(const char* path)
    Py_ssize_t read(int descriptor, void* target, unsigned int size)
    int close(int descriptor)
    double yyjson_get_num(yyjson_val*)

cdef uint64_t EMPTY = 0x7FF8000000000000
cdef size_t PADDING = 8


cdef bint reserve(Store* store, Bytes* buffer, size_t size) noexcept nogil:
    """Make room for `size` more bytes."""
    cdef size_t capacity = 2 * (buffer.size + size) + 1024
    cdef void* grown
    if buffer.size + size < buffer.capacity:
        return True
    grown = realloc(buffer.data, capacity)
    if grown == NULL:
        store.out_of_memory = True
        return False
    buffer.data, buffer.capacity = <char*>grown, capacity
    return True


cdef bint append(Store* store, Bytes* buffer, const void* data, size_t size) noexcept nogil:
    """Add bytes, and a zero that the size does not count."""
    if not reserve(store, buffer, size + 1):
        return False
    memcpy(buffer.data + buffer.size, data, size)
    buffer.size += size
    buffer.data[buffer.size] = 0
    return True


cdef int read_start(Store* store, const char* path, size_t limit) noexcept nogil:
    """Replace the content with up to `limit` bytes of a file. Returns errno."""
    cdef Bytes* content = &store.content
    cdef int error = 0, descriptor = open_path(path)
    cdef Py_ssize_t count = 1
    cdef size_t wanted
    if descriptor < 0:
        return errno
    content.size = 0
    while count and not error and content.size < limit:
        if not reserve(store, content, (1 << 16) + PADDING):
            error = ENOMEM
            break
        wanted = min(limit - content.size, <size_t>1 << 16)
        count = read(descriptor, content.data + content.size, wanted)
        if count >= 0:
            content.size += count
            memset(content.data + content.size, 0, PADDING)
        elif errno != EINTR:
            error = errno
    close(descriptor)
    return error


cdef Cell* add_row(Store* store, int table) noexcept nogil:
    """A new row of empty cells, or NULL."""
    cdef Table* target = &store.tables[table]
    cdef Cell* row
    cdef int column
    if not reserve(store, &target.cells, target.width * sizeof(Cell)):
        return NULL
    row = <Cell*>(target.cells.data + target.cells.size)
    target.cells.size += target.width * sizeof(Cell)
    target.rows += 1
    row[0].number = store.tables[target.parent].rows - 1 if target.parent >= 0 else 0
    for column in range(1, target.width):
        row[column].bits = EMPTY
    return row


cdef int32_t* slot_of(Store* store, const char* text, size_t length) noexcept nogil:
    """The slot that holds this word, or the free one that would."""
    cdef const size_t* starts = <size_t*>store.word_starts.data
    cdef uint64_t mixed = 0xCBF29CE484222325
    cdef size_t at
    cdef int32_t word
    for at in range(length):
        mixed = (mixed ^ <uint8_t>text[at]) * <uint64_t>0x100000001B3
    at = mixed ^ (mixed >> 32)
    while True:
        at &= store.slot_count - 1
        word = store.slots[at]
        if word == 0 or (
            starts[word] - starts[word - 1] == length + 1
            and memcmp(store.spelling.data + starts[word - 1], text, length) == 0
        ):
            return &store.slots[at]
        at += 1


cdef bint double_slots(Store* store) noexcept nogil:
    cdef const size_t* starts = <size_t*>store.word_starts.data
    cdef uint32_t word, count = 2 * store.slot_count if store.slot_count else 1024
    cdef int32_t* slots = <int32_t*>calloc(count, sizeof(int32_t)) if count else NULL
    if slots == NULL:
        store.out_of_memory = True
        return False
    free(store.slots)
    store.slots, store.slot_count = slots, count
    for word in range(store.words):
        slot_of(
            store, store.spelling.data + starts[word], starts[word + 1] - starts[word] - 1
        )[0] = word + 1
    return True


cdef Cell word_cell(Store* store, const char* text, size_t length) noexcept nogil:
    cdef Cell cell
    cdef int32_t* slot
    cell.bits = EMPTY
    if length == 0 or (2 * store.words >= store.slot_count and not double_slots(store)):
        return cell
    slot = slot_of(store, text, length)
    if slot[0] == 0 and not store.out_of_memory and append(store, &store.spelling, text, length):
        store.spelling.size += 1
        if append(store, &store.word_starts, &store.spelling.size, sizeof(size_t)):
            store.words += 1
            slot[0] = store.words
    cell.bits |= slot[0]
    return cell


cdef Cell number_cell(Store* store, const char* text, size_t length) noexcept nogil:
    """A number as JSON spells it, or else a word. A zero must come somewhere behind the text."""
    cdef Cell cell
    cdef yyjson_val value
    if length and yyjson_read_number(text, &value, 0, NULL, NULL) == text + length:
        cell.number = yyjson_get_num(&value)
        return cell
    return word_cell(store, text, length)


cdef void put_text(Store* store, const Step* step, const char* text, size_t length) noexcept nogil:
    """Put zero-terminated text, trimmed, in the step's cell."""
    cdef Cell* row = last_row(store, step.table)
    while length and is_space(text[length - 1]):
        length -= 1
    while length and is_space(text[0]):
        text, length = text + 1, length - 1
    if row != NULL and step.is_word:
        row[step.column] = word_cell(store, text, length)
    elif row != NULL:
        row[step.column] = number_cell(store, text, length)


cdef class Batch:
    """`tables` holds (width, parent) pairs, and `steps` a dict of Step's fields for each."""

    def __cinit__(self, list tables, list steps):
        cdef size_t start = 0
        cdef bytes name
        if len(tables) > MOST_TABLES or len(steps) > MOST_STEPS:
            raise ValueError("too many tables or steps")
        for table, (width, parent) in enumerate(tables):
            self.store.tables[table].width, self.store.tables[table].parent = width, parent
        for number, step in enumerate(steps):
            name = step["name"].encode().ljust(MOST_NAME - 1, b"\0") + b"\0"
            self.store.steps[number] = step | {"name": name}
        if not append(&self.store, &self.store.word_starts, &start, sizeof(size_t)):
            raise MemoryError

    def __dealloc__(self):
        cdef int table
        for table in range(MOST_TABLES):
            free(self.store.tables[table].cells.data)
        free(self.store.content.data)
        free(self.store.spelling.data)
        free(self.store.word_starts.data)
        free(self.store.slots)

    cdef int raise_failure(self, int error, const char* path) except -1:
        """End a read: let go of the last file's content, and raise what went wrong."""
        free(self.store.content.data)
        memset(&self.store.content, 0, sizeof(Bytes))
        if self.store.out_of_memory:
            raise MemoryError
        if error:
            raise OSError(error, os.strerror(error), os.fsdecode(path))
        return 0

    def rows(self, int table):
        return self.store.tables[table].rows

    def words(self):
        """The distinct words. Bytes that are not UTF-8 become lone surrogates."""
        cdef const size_t* at = <size_t*>self.store.word_starts.data
        cdef const char* text = self.store.spelling.data
        cdef uint32_t word
        return [
            text[at[word]:at[word + 1] - 1].decode("utf-8", "surrogateescape")
            for word in range(self.store.words)
        ]

    def copy_columns(
        self, int table, Py_ssize_t first_owner, uint32_t first_word, Py_ssize_t first_row,
        double[:, ::1] columns,
    ):
        """Copy a table into (width, all rows) `columns`, behind those of earlier batches."""
        cdef const Table* source = &self.store.tables[table]
        cdef const Cell* cells = <Cell*>source.cells.data
        cdef Cell cell
        cdef Py_ssize_t row, column
        with nogil:
            for row in range(source.rows):
                columns[0, first_row + row] = cells[row * source.width].number + first_owner
            for column in range(1, source.width):
                for row in range(source.rows):
                    cell = cells[row * source.width + column]
                    if cell.number != cell.number and cell.bits != EMPTY:
                        cell.bits += first_word
                    memcpy(&columns[column, first_row + row], &cell, sizeof(Cell))
