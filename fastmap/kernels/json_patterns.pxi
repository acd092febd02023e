# A shortcut for the usual file, whose records differ only in their numbers and plain strings.
#
# A pattern is a parsed record, and its text with a hole for each such value. Text that equals the
# pattern's outside the holes, and has a valid value of the same kind in each, is valid JSON of the
# same structure. So its values can replace those of the parsed record, and no key or bracket needs
# parsing again. A record that differs in any other way is left, unchanged, to the parser.

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy, memset, strspn

from fastmap.kernels cimport chunks, nodes, yyjson as yy

cdef enum:
    LONGEST_PATTERN = 1 << 14
    MOST_STEPS = 512
    STEP_WORDS = 3

cdef enum Hole:
    NO_HOLE, NUMBER_HOLE, REPEATING_NUMBER, STRING_HOLE, UNREAD_NUMBERS

cdef struct Step:  # Some fixed text, and then a hole.
    uint64_t words[STEP_WORDS]
    uint64_t masks[STEP_WORDS]
    int length
    Hole hole
    node_t node
    uint64_t last_word  # For a repeating number: the text from which `node` has its value,
    size_t last_length  # and the number's length in it, or 0.

cdef struct Pattern:
    int length  # In steps; 0 if there is no pattern.
    yy.yyjson_doc* document
    node_t values[chunks.MOST_FIELDS + 1]
    Step steps[MOST_STEPS]
    char text[LONGEST_PATTERN + 1]


cdef inline const char* read_string(const char* text, const char* end, node_t node) noexcept nogil:
    """The end of a string of printable ASCII with no escapes, or NULL."""
    cdef const char* closing
    cdef uint8_t is_plain = 1
    cdef size_t i, length
    if text[0] != b'"':
        return NULL
    text += 1
    closing = <const char*>memchr(text, b'"', end - text)
    if not closing:
        return NULL
    length = closing - text
    for i in range(length):
        is_plain &= (<uint8_t>(text[i] - ord(" ")) < 96) & (text[i] != b"\\")
    yy.unsafe_yyjson_set_strn(node, text, length)
    return closing + 1 if is_plain else NULL


cdef inline const char* read_repeating(Step* step, const char* text) noexcept nogil:
    """Eight bytes that held a whole integer and its end hold the same one again."""
    cdef const char* after
    if step.last_length and memcmp(text, &step.last_word, 8) == 0:
        return text + step.last_length
    after, step.last_length = yy.parse_number(text, step.node), 0
    if after and after - text < 8 and is_number(step.node, yy.YYJSON_SUBTYPE_UINT):
        memcpy(&step.last_word, text, 8)
        step.last_length = after - text
    return after


cdef inline const char* fill_hole(Step* step, const char* text, const char* end) noexcept nogil:
    if step.hole == NUMBER_HOLE:
        return yy.parse_number(text, step.node)
    if step.hole == REPEATING_NUMBER:
        return read_repeating(step, text)
    if step.hole == STRING_HOLE:
        return read_string(text, end, step.node)
    return skip_numbers(text, end) if step.hole == UNREAD_NUMBERS else text


cdef inline const char* match(Pattern* pattern, const char* text, const char* end) noexcept nogil:
    """Load the record at `text` into the pattern. Return where the next one starts, or NULL."""
    cdef Step* step
    cdef uint64_t word, difference
    cdef int i, j
    for i in range(pattern.length):
        step, difference = &pattern.steps[i], 0
        for j in range(STEP_WORDS):  # The zeros after the window match nothing.
            memcpy(&word, text + 8 * j, 8)
            difference |= (word ^ step.words[j]) & step.masks[j]
        if difference:
            return NULL
        text = fill_hole(step, text + step.length, end)
        if not text:
            return NULL
    return text if text[0] == b"{" else NULL


cdef const char* add_hole(
    Pattern* pattern, const char* fixed, const char* text, const char* end, Hole hole, node_t node
) noexcept nogil:
    """Add the fixed text up to `text`, and the hole there. Return the hole's end, or NULL."""
    cdef Step* step
    while pattern.length < MOST_STEPS:
        step = &pattern.steps[pattern.length]
        pattern.length += 1
        memset(step, 0, sizeof(Step))
        step.length = min(text - fixed, 8 * STEP_WORDS)
        memcpy(step.words, fixed, step.length)
        memset(step.masks, 0xFF, step.length)
        fixed += step.length
        if fixed == text:
            step.hole, step.node = hole, node
            return fill_hole(step, text, end)
    return NULL


cdef inline bint is_unread(const Rows* rows, node_t key) noexcept nogil:
    cdef int field = chunks.field_of(rows, key.uni.str, length_of(key))
    return field == chunks.MOST_FIELDS or rows.present & rows.columns[field].unless


cdef bint find_holes(Pattern* pattern, const Rows* rows, const char* end) noexcept nogil:
    """Walk the parsed record and its text side by side."""
    cdef node_t node = pattern.document.root + 1, next_key = node, key = NULL
    cdef const char* fixed = pattern.text
    cdef const char* text = pattern.text
    cdef nodes.NodeKind kind
    cdef yy.yyjson_val string
    while fixed and node < pattern.document.root + pattern.document.val_read:
        if node == next_key:
            key, next_key = node, next_item(node + 1)
        kind = kind_of(node)
        if kind == nodes.LIST_NODE and node == key + 1 and is_unread(rows, key):
            text += strspn(text, ": \n\r\t")
            if skip_numbers(text, end):
                fixed = text = add_hole(pattern, fixed, text, end, UNREAD_NUMBERS, node)
                node = next_key
                continue
        if kind != nodes.LIST_NODE and kind != nodes.OBJECT_NODE:
            text += strspn(text, "{}[],: \n\r\t")
            if kind == nodes.NUMBER_NODE:
                fixed = text = add_hole(pattern, fixed, text, end, NUMBER_HOLE, node)
            elif kind != nodes.TEXT_NODE:
                text += strspn(text, "truefalsn")
            elif not read_string(text, end, &string):
                return False
            elif skip_space(text + length_of(node) + 2)[0] == b":":
                text += length_of(node) + 2
            else:
                fixed = text = add_hole(pattern, fixed, text, end, STRING_HOLE, node)
        node += 1
    return fixed != NULL and add_hole(pattern, fixed, end, end, NO_HOLE, NULL) != NULL


cdef void learn(Pattern* pattern, const Rows* rows, size_t length) noexcept nogil:
    """Make a pattern of its text: the record just stored, and the separator after it."""
    cdef int i
    pattern.length = pattern.text[length] = 0
    yy.yyjson_doc_free(pattern.document)
    pattern.document = yy.yyjson_read_opts(
        pattern.text, length, yy.YYJSON_READ_STOP_WHEN_DONE, NULL, NULL
    )
    if pattern.document and find_holes(pattern, rows, pattern.text + length):
        find_fields(rows, pattern.document.root, pattern.values)
        for i in range(pattern.length):  # The first field is the image id, which comes in runs.
            if pattern.steps[i].hole == NUMBER_HOLE and pattern.steps[i].node == pattern.values[0]:
                pattern.steps[i].hole = REPEATING_NUMBER
    else:
        pattern.length = 0
