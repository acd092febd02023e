"""Splits lines of the form `name number number ... [word]`.

The numbers are the run of numeric fields that ends the line, so the name may hold spaces. The first
field always belongs to the name. Blank lines and lines that start with # are skipped.
"""

from libc.errno cimport ENOENT
from libc.string cimport strlen

from fastmap.kernels.sheets cimport (
    Batch, Cell, Store, add_row, byte_order_mark, is_space, last_row, number_cell, read_file,
    word_cell,
)

cdef enum:
    FILES, LINES, NUMBERS

cdef enum:
    LINE = 1
    NAME, COUNT, LAST_WORD


cdef inline bint separates(char letter) noexcept nogil:
    return letter == b" " or letter == b"\t" or letter == b";"


cdef inline bint ends_line(char letter) noexcept nogil:
    return letter == b"\n" or letter == b"\r"


cdef inline bint looks_numeric(const char* start, const char* stop) noexcept nogil:
    """Whether a field may be a number in a spelling that JSON lacks, such as .5 or 0,5."""
    cdef bint digits = False
    while start < stop:
        if b"0" <= start[0] <= b"9":
            digits = True
        elif start[0] not in b'+-.,eE"':
            return False
        start += 1
    return digits


cdef const char* read_line(Store* store, const char* at, const char* end) noexcept nogil:
    """Fill the last row of LINES from the line whose first field is at `at`."""
    cdef const char* name = at
    cdef const char* name_stop = NULL
    cdef const char* word = NULL  # A field that is no number, and has none behind it so far.
    cdef const char* word_stop = NULL
    cdef const char* start
    cdef Py_ssize_t count = 0
    cdef Cell* row
    while at < end and not ends_line(at[0]):
        start = at
        while at < end and (at[0] > b";" or not (separates(at[0]) or ends_line(at[0]))):
            at += 1
        if word != NULL:  # It was not the last field, so all up to it is the name.
            store.tables[NUMBERS].rows -= count
            store.tables[NUMBERS].cells.size -= count * 2 * sizeof(Cell)
            name_stop, word, count = word_stop, NULL, 0
        if name_stop == NULL:
            name_stop = at
        elif looks_numeric(start, at):
            row = add_row(store, NUMBERS)
            if row == NULL:
                return end
            row[1] = number_cell(store, start, at - start)
            count += 1
        else:
            word, word_stop = start, at
        while at < end and separates(at[0]):
            at += 1
    row = last_row(store, LINES)
    row[NAME] = word_cell(store, name, name_stop - name)
    row[COUNT].number = count
    if word != NULL:
        row[LAST_WORD] = word_cell(store, word, word_stop - word)
    return at


cdef void read_content(Store* store) noexcept nogil:
    cdef const char* at = store.content.data + byte_order_mark(store.content.data)
    cdef const char* end = store.content.data + store.content.size
    cdef Py_ssize_t line = 1
    cdef Cell* row
    while at < end:
        if is_space(at[0]) or separates(at[0]):
            line += at[0] == b"\n" or (at[0] == b"\r" and at[1] != b"\n")
            at += 1
        elif at[0] == b"#":
            while at < end and not ends_line(at[0]):
                at += 1
        else:
            row = add_row(store, LINES)
            if row == NULL:
                return
            row[LINE].number = line
            at = read_line(store, at, end)


def read_lines(Batch batch, bytes paths, bint may_be_missing):
    """Read the files whose paths each end in a zero."""
    cdef Store* store = &batch.store
    cdef const char* path = paths
    cdef const char* end = path + len(paths)
    cdef int error = 0
    with nogil:
        while path < end and add_row(store, FILES) != NULL:
            error = read_file(store, path)
            if error == 0:
                read_content(store)
            elif error != ENOENT or not may_be_missing:
                break
            path, error = path + strlen(path) + 1, 0
    batch.raise_failure(error, path)
