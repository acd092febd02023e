"""Reads the records in one window of JSON text into a chunk.

yyjson parses each record on its own and in place, so its values never leave the first-level cache.
Only the commas and brackets between records are looked at here.
"""

from libc.stdlib cimport free, malloc
from libc.string cimport memchr, memcpy, memset

from fastmap.kernels.chunks cimport Chunk

include "json_nodes.pxi"
include "record_rules.pxi"
include "json_numbers.pxi"
include "json_patterns.pxi"
include "json_objects.pxi"

cpdef enum Stop:
    GOING  # Not stopped.
    PAUSED  # At the start of a record that is past the range, or that the window cuts off.
    ENDED  # Just after the list.
    BROKEN  # At a fault in the JSON.
    FAULTY  # At the start of a record that breaks a rule.

cpdef enum:
    PADDING = 32  # Spare bytes that a window needs after its text.

cdef enum:
    DEEPEST = 200
    MOST_VALUES = 10_000_000  # In one record.
    LONGEST_TOKEN = 16  # An error this near a window's end may come from a cut escape or literal.
    MOST_MISSES = 3  # In a row, before a pattern is dropped.
    MOST_LESSONS = 6  # Patterns tried in one window.

cdef struct Scan:
    char* text
    size_t length
    bint is_last  # Whether the text ends with this window.
    bint is_list  # Otherwise only white space parts the records.
    bint uses_patterns
    size_t position
    size_t reached  # How far the parser has gone, changing the text.
    int field
    const char* problem
    yy.yyjson_alc allocator


cdef inline bint is_too_large(const Buffer* block) noexcept nogil:
    """yyjson grows its block by half each time, so it asks for this only past MOST_VALUES."""
    return block.size > 1.6 * MOST_VALUES * sizeof(yy.yyjson_val)


# yyjson asks for one block for each record, and gets the same one each time.
cdef void* reuse(void* block, size_t size) noexcept nogil:
    (<Buffer*>block).size = size
    if is_too_large(<Buffer*>block):
        return NULL
    if size > (<Buffer*>block).capacity and not chunks.grow(<Buffer*>block, size):
        return NULL
    return (<Buffer*>block).data


cdef void* enlarge(void* block, void* _old, size_t _old_size, size_t size) noexcept nogil:
    return reuse(block, size)


cdef void keep(void* _block, void* _old) noexcept nogil:
    pass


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


cdef Stop broken(Scan* scan, size_t position, const char* problem) noexcept nogil:
    scan.reached = position
    if not scan.is_last and position + LONGEST_TOKEN >= scan.length:
        return PAUSED
    scan.position, scan.problem = position, problem
    return BROKEN


cdef inline size_t next_token(const Scan* scan, size_t position) noexcept nogil:
    return skip_space(scan.text + position) - scan.text


cdef yy.yyjson_doc* parse(Scan* scan, yy.yyjson_read_err* error) noexcept nogil:
    cdef char* text = scan.text + scan.position
    cdef size_t length = scan.length - scan.position
    cdef unsigned int flags = yy.YYJSON_READ_INSITU | yy.YYJSON_READ_STOP_WHEN_DONE
    if text[0] == b"{":
        return yy.parse_object(text, length, &scan.allocator, error)
    # Kept as text, a bare huge number would have its terminator overwrite the next comma.
    flags |= yy.YYJSON_READ_ALLOW_INF_AND_NAN
    return yy.yyjson_read_opts(text, length, flags, &scan.allocator, error)


cdef Stop read_next(Scan* scan, Rows* rows) noexcept nogil:
    """Parse and store one record, and step over the separator after it."""
    cdef node_t values[chunks.MOST_FIELDS + 1]
    cdef yy.yyjson_doc* document
    cdef yy.yyjson_read_err error
    cdef size_t after
    cdef bint ended = False
    if scan.position == scan.length:
        return broken(scan, scan.length, "unexpected end of data")
    if scan.is_list and scan.text[scan.position] == b"]":
        return broken(scan, scan.position, "a comma must not follow the last item")
    document = parse(scan, &error)
    if document.val_read > MOST_VALUES if document else is_too_large(<Buffer*>scan.allocator.ctx):
        scan.reached = scan.length
        scan.problem = "a record holds more values than the limit of 10 million"
        return BROKEN
    if not document:
        rows.out_of_memory = error.code == yy.YYJSON_READ_ERROR_MEMORY_ALLOCATION
        return broken(scan, scan.position + error.pos, error.msg)
    scan.reached = scan.position + document.dat_read
    if document.val_read > DEEPEST and is_too_deep(document):
        scan.problem = "lists and objects are nested deeper than the limit of 200"
        return BROKEN
    after = next_token(scan, scan.reached)
    if not scan.is_list:
        ended = scan.is_last and after == scan.length
    elif scan.text[after] == b",":
        after = next_token(scan, after + 1)
    elif scan.text[after] == b"]":
        after, ended = after + 1, True
    elif after < scan.length:
        return broken(scan, after, "expected a comma or a closing bracket")
    if after == scan.length and not ended:
        return broken(scan, after, "unexpected end of data")
    if rows.fields:
        scan.field = chunks.MOST_FIELDS
        if kind_of(document.root) == nodes.OBJECT_NODE:
            find_fields(rows, document.root, values)
            scan.field = read_record(rows, values, 0)
        if scan.field >= 0:
            return FAULTY
    rows.nodes += document.val_read
    scan.position = after
    return ENDED if ended else GOING


cdef Stop read_records(Scan* scan, Rows* rows, Pattern* pattern, size_t stop) noexcept nogil:
    cdef const char* after
    cdef size_t start, kept
    cdef int misses = 0, lessons = MOST_LESSONS if rows.fields and scan.uses_patterns else 0
    cdef Stop outcome = GOING
    pattern.length = 0
    while scan.position < stop and outcome == GOING:
        start, kept = scan.position, 0
        if pattern.length:
            after = match(pattern, scan.text + start, scan.text + scan.length)
            if after:
                scan.reached, misses = after - scan.text, 0
                scan.field = read_record(rows, pattern.values, 0)
                if scan.field >= 0:
                    return FAULTY
                rows.nodes += pattern.document.val_read
                scan.position = scan.reached
                continue
            misses += 1
            if misses == MOST_MISSES:
                pattern.length = 0
        if lessons and not pattern.length:  # Copy the text before the parser changes it.
            lessons, misses = lessons - 1, 0
            kept = min(<size_t>LONGEST_PATTERN, scan.length - start)
            memcpy(pattern.text, scan.text + start, kept)
        outcome = read_next(scan, rows)
        if outcome == GOING and scan.position - start <= kept:
            learn(pattern, rows, scan.position - start)
    return PAUSED if outcome == GOING else outcome


cdef size_t guess_start(const Scan* scan, size_t position, size_t stop) noexcept nogil:
    """The next `{` that follows a `}` and a separator, or `stop` if none begins before it."""
    cdef const char* brace
    while position < stop:
        brace = <const char*>memchr(scan.text + position, b"}", stop - position)
        if not brace:
            break
        position = next_token(scan, brace - scan.text + 1)
        if scan.is_list:
            if scan.text[position] != b",":
                continue
            position = next_token(scan, position + 1)
        if scan.text[position] == b"{":
            return min(position, stop)
    return stop


def read_window(
    Chunk chunk not None, uint8_t[::1] window, size_t length, size_t stop,
    bint is_last, bint is_list, bint guess, bint uses_patterns,
):
    """Refill `chunk` with the records that start in window[:stop]. The window is overwritten.

    The first starts at 0, or with `guess` wherever one seems to. Returns why reading stopped, where
    it started and stopped, and a detail: what is BROKEN, or the FAULTY record's end and field.
    """
    cdef Buffer block = Buffer(NULL, 0, 0)
    cdef Scan scan
    cdef Pattern* pattern
    cdef Stop outcome
    cdef size_t start = 0
    if length + PADDING > <size_t>window.shape[0]:
        raise ValueError("the window lacks its padding")
    scan.text, scan.length, scan.reached = <char*>&window[0], length, 0
    scan.is_last, scan.is_list, scan.uses_patterns = is_last, is_list, uses_patterns
    scan.allocator = yy.yyjson_alc(reuse, enlarge, keep, &block)
    pattern = <Pattern*>malloc(sizeof(Pattern))
    if not pattern:
        raise MemoryError
    pattern.document = NULL
    with nogil:
        memset(scan.text + length, 0, PADDING)
        if guess:
            stop = min(stop, length)
            start = guess_start(&scan, 0, stop)
        while True:
            chunks.clear(&chunk.rows)
            scan.position = start
            outcome = read_records(&scan, &chunk.rows, pattern, stop)
            if not guess or chunk.rows.count or outcome == PAUSED or outcome == ENDED:
                break
            # That was inside a string or a record. Try again where the text is still whole.
            start = max(start + 1, scan.reached - 1 if outcome == FAULTY else scan.reached)
            start = guess_start(&scan, start, stop)
        yy.yyjson_doc_free(pattern.document)
        free(pattern)
        free(block.data)
    if chunk.rows.out_of_memory:
        raise MemoryError
    detail = None
    if outcome == BROKEN:
        detail = scan.problem.decode()
    elif outcome == FAULTY:
        detail = scan.reached, scan.field
    return <int>outcome, start, scan.position, detail
