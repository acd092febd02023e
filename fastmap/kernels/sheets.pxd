from libc.stdint cimport int32_t, uint32_t, uint64_t

cdef enum:
    MOST_TABLES = 6
    MOST_STEPS = 64
    MOST_NAME = 24

cdef union Cell:
    double number
    uint64_t bits

cdef struct Bytes:
    char* data
    size_t size
    size_t capacity

cdef struct Table:
    Bytes cells
    Py_ssize_t rows
    int width
    int parent  # The table whose last row owns each new row here, or -1.

# One element, attribute or key along the paths that a reader asks for.
cdef struct Step:
    char name[MOST_NAME]  # In lower case.
    int first_child, first_attribute, sibling, parent  # Steps; 0 means none, being the root.
    int starts  # The table that gains a row here, or -1.
    int table, column  # Where the value goes; column 0 means nowhere.
    bint is_word

cdef struct Store:
    Table tables[MOST_TABLES]
    Step steps[MOST_STEPS]
    Bytes content  # The file being read, with zeros behind it.
    Bytes spelling  # The distinct words, each with a zero behind it.
    Bytes word_starts  # A size_t a word, and one more for the end.
    int32_t* slots  # A hash table of word numbers, counted from 1.
    uint32_t slot_count, words
    bint out_of_memory


cdef class Batch:
    cdef Store store

    cdef int raise_failure(self, int error, const char* path) except -1


cdef bint reserve(Store* store, Bytes* buffer, size_t size) noexcept nogil
cdef bint append(Store* store, Bytes* buffer, const void* data, size_t size) noexcept nogil
cdef int read_start(Store* store, const char* path, size_t limit) noexcept nogil
cdef Cell* add_row(Store* store, int table) noexcept nogil
cdef Cell word_cell(Store* store, const char* text, size_t length) noexcept nogil
cdef Cell number_cell(Store* store, const char* text, size_t length) noexcept nogil
cdef void put_text(Store* store, const Step* step, const char* text, size_t length) noexcept nogil


cdef inline int read_file(Store* store, const char* path) noexcept nogil:
    return read_start(store, path, <size_t>-1)


cdef inline bint is_space(char letter) noexcept nogil:
    return letter == b" " or b"\t" <= letter <= b"\r"


cdef inline size_t byte_order_mark(const char* text) noexcept nogil:
    """The length of the mark that a zero-terminated text starts with."""
    return 3 if text[0] == <char>0xEF and text[1] == <char>0xBB and text[2] == <char>0xBF else 0


cdef inline Cell* last_row(Store* store, int table) noexcept nogil:
    cdef Table* target = &store.tables[table]
    if target.rows == 0:
        return NULL
    return <Cell*>target.cells.data + (target.rows - 1) * target.width


cdef inline int step_named(Store* store, int first, const char* name) noexcept nogil:
    """The step among `first` and its siblings that has this name in any letter case, or 0."""
    cdef const char* wanted
    cdef int at
    while first:
        wanted, at = store.steps[first].name, 0
        while wanted[at] and (wanted[at] | 32) == (name[at] | 32) and name[at]:
            at += 1
        if wanted[at] == 0 and name[at] == 0:
            return first
        first = store.steps[first].sibling
    return 0
