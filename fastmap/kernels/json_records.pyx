"""Reads the records in one window of JSON text into a chunk.

yyjson parses each record on its own and in place, so its values never leave the first-level cache.
Only the commas and brackets between records are looked at here.
"""

from libc.stdlib cimport free
from libc.string cimport memchr, memset

from fastmap.kernels.chunks cimport Chunk

include "json_nodes.pxi"
include "record_rules.pxi"

cpdef enum Stop:
    PAUSED  # At the start of a record that is past the range, or that the window cuts off.
    ENDED  # Just after the list.
    BROKEN  # At a fault in the JSON.
    FAULTY  # At the start of a record that breaks a rule.

cpdef enum:
    PADDING = 8  # Spare bytes that a window needs after its text.
    DEEPEST = 200

cdef enum:
    LONGEST_TOKEN = 16  # An error this near a window's end may come from a cut escape or literal.

cdef struct Scan:
    char* text
    size_t length
    bint is_last  # Whether the text ends with this window.
    bint is_list  # Otherwise only white space parts the records.
    size_t position
    size_t reached  # How far the parser has gone, changing the text.
    int field
    const char* problem
    yy.yyjson_alc allocator


# yyjson asks for one block for each record, and gets the same one each time.
cdef void* reuse(void* block, size_t size) noexcept nogil:
    if size > (<Buffer*>block).capacity and not chunks.grow(<Buffer*>block, size):
        return NULL
    return (<Buffer*>block).data


cdef void* enlarge(void* block, void* _old, size_t _old_size, size_t size) noexcept nogil:
    return reuse(block, size)


cdef void keep(void* _block, void* _old) noexcept nogil:
    pass


cdef inline size_t skip_space(const char* text, size_t position) noexcept nogil:
    while text[position] in b" \n\r\t":
        position += 1
    return position


cdef bint is_too_deep(yy.yyjson_doc* document) noexcept nogil:
    cdef node_t ends[DEEPEST]
    cdef node_t node = document.root
    cdef int depth = 0
    while node < document.root + document.val_read:
        if yy.unsafe_yyjson_is_ctn(node):
            while depth and ends[depth - 1] <= node:
                depth -= 1
            if depth == DEEPEST:
                return True
            ends[depth] = next_item(node)
            depth += 1
            if <size_t>(next_item(node) - node) <= <size_t>(DEEPEST - depth) or (
                <size_t>(next_item(node) - node) == length_of(node) + 1 and depth < DEEPEST
            ):
                node = next_item(node) - 1  # Too small or too flat to matter.
        node += 1
    return False


cdef inline int store(Rows* rows, node_t record) noexcept nogil:
    """Return the faulty field, MOST_FIELDS for a record that is no object, or -1."""
    cdef node_t values[chunks.MOST_FIELDS + 1]
    cdef node_t key = record + 1
    if not rows.fields:
        return -1
    if kind_of(record) != nodes.OBJECT_NODE:
        return chunks.MOST_FIELDS
    memset(values, 0, chunks.MOST_FIELDS * sizeof(node_t))
    for _ in range(length_of(record)):
        values[chunks.field_of(rows, key.uni.str, length_of(key))] = key + 1
        key = next_item(key + 1)
    return read_record(rows, values, 0)


cdef Stop broken(Scan* scan, size_t position, const char* problem) noexcept nogil:
    scan.reached = position
    if not scan.is_last and position + LONGEST_TOKEN >= scan.length:
        return PAUSED
    scan.position, scan.problem = position, problem
    return BROKEN


cdef Stop read_records(Scan* scan, Rows* rows, size_t stop) noexcept nogil:
    cdef yy.yyjson_doc* document
    cdef yy.yyjson_read_err error
    cdef size_t after
    cdef unsigned int flags
    cdef bint ended = False
    while scan.position < stop and not ended:
        flags = yy.YYJSON_READ_INSITU | yy.YYJSON_READ_STOP_WHEN_DONE
        flags |= yy.YYJSON_READ_ALLOW_INF_AND_NAN
        if scan.text[scan.position] == b"{":  # A bare huge number would overwrite its comma.
            flags |= yy.YYJSON_READ_BIGNUM_AS_RAW
        if scan.position == scan.length:
            return broken(scan, scan.length, "unexpected end of data")
        document = yy.yyjson_read_opts(
            scan.text + scan.position, scan.length - scan.position, flags, &scan.allocator, &error
        )
        if not document:
            rows.out_of_memory = error.code == yy.YYJSON_READ_ERROR_MEMORY_ALLOCATION
            return broken(scan, scan.position + error.pos, error.msg)
        if document.val_read > DEEPEST and is_too_deep(document):
            scan.reached = scan.position + document.dat_read
            scan.problem = "lists and objects are nested deeper than the limit of 200"
            return BROKEN
        after = skip_space(scan.text, scan.position + document.dat_read)
        if not scan.is_list:
            ended = scan.is_last and after == scan.length
        elif scan.text[after] == b",":
            after = skip_space(scan.text, after + 1)
        elif scan.text[after] == b"]":
            after, ended = after + 1, True
        elif after == scan.length:
            return broken(scan, after, "unexpected end of data")
        else:
            return broken(scan, after, "expected a comma or a closing bracket")
        scan.reached = after
        if after == scan.length and not ended:
            return broken(scan, after, "unexpected end of data")
        scan.field = store(rows, document.root)
        if scan.field >= 0:
            return FAULTY
        scan.position = after
    return ENDED if ended else PAUSED


cdef size_t guess_start(const Scan* scan, size_t position, size_t stop) noexcept nogil:
    """The next `{` that follows a `}` and a separator, or `stop` if none begins before it."""
    cdef const char* brace
    while position < stop:
        brace = <const char*>memchr(scan.text + position, b"}", stop - position)
        if not brace:
            break
        position = skip_space(scan.text, brace - scan.text + 1)
        if scan.is_list:
            if scan.text[position] != b",":
                continue
            position = skip_space(scan.text, position + 1)
        if scan.text[position] == b"{":
            return min(position, stop)
    return stop


def read_window(
    Chunk chunk not None, uint8_t[::1] window, size_t length, size_t stop,
    bint is_last, bint is_list, bint guess,
):
    """Refill `chunk` with the records that start in window[:stop]. The window is overwritten.

    The first starts at 0, or with `guess` wherever one seems to. Returns why reading stopped, where
    it started and stopped, and a detail: what is BROKEN, or the FAULTY record's end and field.
    """
    cdef Buffer block = Buffer(NULL, 0, 0)
    cdef Scan scan
    cdef Stop outcome
    cdef size_t start = 0
    if length + PADDING > <size_t>window.shape[0]:
        raise ValueError("the window lacks its padding")
    scan.text, scan.length, scan.reached = <char*>&window[0], length, 0
    scan.is_last, scan.is_list = is_last, is_list
    scan.allocator = yy.yyjson_alc(reuse, enlarge, keep, &block)
    with nogil:
        memset(scan.text + length, 0, PADDING)
        if guess:
            stop = min(stop, length)
            start = guess_start(&scan, 0, stop)
        while True:
            chunks.clear(&chunk.rows)
            scan.position = start
            outcome = read_records(&scan, &chunk.rows, stop)
            if not guess or chunk.rows.count or outcome == PAUSED or outcome == ENDED:
                break
            # That was inside a string or a record. Try again where the text is still whole.
            start = guess_start(&scan, max(start, scan.reached) + LONGEST_TOKEN, stop)
        free(block.data)
    if chunk.rows.out_of_memory:
        raise MemoryError
    detail = None
    if outcome == BROKEN:
        detail = scan.problem.decode()
    elif outcome == FAULTY:
        detail = scan.reached, scan.field
    return <int>outcome, start, scan.position, detail
