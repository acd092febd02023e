from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcmp, memset

# What a field holds, and so which of its buffers it fills. Ragged data is kept as lengths, never
# as offsets, so that chunks join by plain concatenation.
cpdef enum Form:
    ID  # CELLS: the integer, or the length of its TEXT. KINDS: an IdKind.
    LABEL  # As ID, but any other value counts as absent.
    NUMBER  # CELLS: a double.
    HINT  # As NUMBER, but any other value counts as absent.
    FLAG  # KINDS: 0 or 1.
    BOX  # CELLS: four doubles.
    POINTS  # CELLS: a count of NUMBERS.
    MASK  # CELLS: height, width, a count of ITEMS or of TEXT. ITEMS: counts of NUMBERS.
    ID_LIST  # CELLS: a count of ITEMS. ITEMS and ITEM_KINDS are as an ID's CELLS and KINDS.

cdef enum:
    CELLS, KINDS  # These two have an entry a row, from the first time that they are written.
    ITEMS, ITEM_KINDS, NUMBERS, TEXT
    BUFFERS

cdef enum:
    MOST_FIELDS = 16
    KEY_SLOTS = 256

cdef enum IdKind:
    NO_ID, INTEGER_ID, TEXT_ID, DIGITS_ID, SAME_TEXT_ID

cdef struct Buffer:
    uint8_t* data
    size_t size
    size_t capacity

cdef struct Column:
    Form form
    bint required
    uint32_t unless  # A bit for each earlier field whose presence makes this one needless.
    const char* key
    size_t key_length
    size_t width  # Bytes a row in CELLS.
    size_t last_text  # The length of the text id at the end of TEXT, or 0.
    Buffer buffers[BUFFERS]

cdef struct Rows:
    size_t count
    size_t nodes  # JSON keys and values, read or not. An unread list may be miscounted.
    int fields
    uint32_t present  # A bit for each field found in the record being read.
    bint out_of_memory
    signed char field_by_slot[KEY_SLOTS]
    Column columns[MOST_FIELDS]


cdef class Chunk:
    cdef Rows rows
    cdef list keys


cdef bint grow(Buffer* buffer, size_t size) noexcept nogil
cdef void clear(Rows* rows) noexcept nogil


cdef inline int blank_byte(Form form, int buffer) noexcept nogil:
    """What fills the rows that lack a field. A double of all ones is NaN."""
    if buffer == KINDS:
        return INTEGER_ID if form == ID else 0
    return 0xFF if form == NUMBER or form == HINT or form == BOX else 0


cdef inline void* extend(Rows* rows, Buffer* buffer, size_t size) noexcept nogil:
    """Room for `size` more bytes, or NULL."""
    if buffer.size + size >= buffer.capacity and not grow(buffer, buffer.size + size):
        rows.out_of_memory = True
        return NULL
    buffer.size += size
    return buffer.data + buffer.size - size


cdef inline void* cell(Rows* rows, Column* column, int which) noexcept nogil:
    """The current row's entry in CELLS or KINDS, or NULL. Skipped rows are blanked."""
    cdef Buffer* buffer = &column.buffers[which]
    cdef size_t width = column.width if which == CELLS else 1
    cdef size_t start = rows.count * width
    if start + width > buffer.capacity and not grow(buffer, start + width):
        rows.out_of_memory = True
        return NULL
    if buffer.size < start:
        memset(buffer.data + buffer.size, blank_byte(column.form, which), start - buffer.size)
    buffer.size = start + width
    return buffer.data + start


cdef inline int key_slot(const char* key, size_t length) noexcept nogil:
    return (<uint8_t>key[0] + 26 * length) % KEY_SLOTS


cdef inline bint same_bytes(const char* a, const char* b, size_t length) noexcept nogil:
    """Unlike `words.same_text`, this reads nothing past the texts' ends."""
    # Comparisons of a fixed size compile to one instruction; these overlap to cover the length.
    if 8 <= length <= 16:
        return memcmp(a, b, 8) == 0 and memcmp(a + length - 8, b + length - 8, 8) == 0
    if 4 <= length < 8:
        return memcmp(a, b, 4) == 0 and memcmp(a + length - 4, b + length - 4, 4) == 0
    return memcmp(a, b, length) == 0


cdef inline int field_of(const Rows* rows, const char* key, size_t length) noexcept nogil:
    """The field that a zero-terminated key names, or MOST_FIELDS."""
    cdef int field = rows.field_by_slot[key_slot(key, length)]
    if field < MOST_FIELDS and rows.columns[field].key_length == length:
        if same_bytes(rows.columns[field].key, key, length):
            return field
    return MOST_FIELDS
