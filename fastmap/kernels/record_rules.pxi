# The rules for a record's fields, written once for JSON and for Python objects.
#
# The including kernel defines `node_t` (a value), `cursor_t` (a place in a list) and the functions
# that look into them: kind_of, is_true, as_number, as_integer, as_digits, as_text, length_of,
# has_members, member, first_item, item_at, next_item and next_scalar (past an item known to be no
# container).

from libc.math cimport floor, isfinite
from libc.stdint cimport int64_t, uint8_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy

from fastmap.kernels cimport chunks, nodes
from fastmap.kernels.chunks cimport Buffer, Column, Rows, cell, extend

cdef enum Outcome:
    FAULT, ABSENT, STORED

cdef enum:
    POLYGONS = 1, RUNS = 2, COMPRESSED = 3  # The kinds of tables.Masks.
    MOST_DIGITS = 400  # Of an id. Any whole double fits.


cdef inline bint as_whole(node_t node, int64_t* whole) noexcept nogil:
    cdef double number
    if as_integer(node, whole):
        return True
    if not as_number(node, &number) or not -2.0**63 < number < 2.0**63:
        return False
    whole[0] = <int64_t>number
    return whole[0] == number


cdef inline bint store_text(
    Rows* rows, Column* column, const char* text, size_t length
) noexcept nogil:
    cdef void* room = extend(rows, &column.buffers[chunks.TEXT], length)
    if room:
        memcpy(room, text, length)
    return room != NULL


cdef chunks.IdKind store_id(Rows* rows, Column* column, node_t node, int64_t* code) noexcept nogil:
    cdef Buffer* texts = &column.buffers[chunks.TEXT]
    cdef char digits[MOST_DIGITS]
    cdef const char* text
    cdef size_t length = 0
    cdef double number
    if kind_of(node) == nodes.TEXT_NODE:
        text = as_text(node, &length)
        if not text:
            return chunks.NO_ID
        if length and length == column.last_text:
            if chunks.same_bytes(<char*>texts.data + texts.size - length, text, length):
                code[0] = 0
                return chunks.SAME_TEXT_ID
        if not store_text(rows, column, text, length):
            return chunks.NO_ID
        code[0] = column.last_text = length
        return chunks.TEXT_ID
    if as_whole(node, code):
        return chunks.INTEGER_ID
    text = as_digits(node, digits, &length)
    if not text:
        if not as_number(node, &number) or not isfinite(number) or floor(number) != number:
            return chunks.NO_ID
        text, length = digits, snprintf(digits, MOST_DIGITS, "%.0f", number)
    if length > MOST_DIGITS or not store_text(rows, column, text, length):
        return chunks.NO_ID
    code[0], column.last_text = length, 0
    return chunks.DIGITS_ID


cdef inline Outcome read_id(Rows* rows, Column* column, node_t node) noexcept nogil:
    cdef int64_t* code = <int64_t*>cell(rows, column, chunks.CELLS)
    cdef chunks.IdKind kind
    cdef uint8_t* mark
    if not code:
        return FAULT
    kind = chunks.INTEGER_ID if as_integer(node, code) else store_id(rows, column, node, code)
    if kind == chunks.NO_ID:
        code[0] = 0
        return FAULT
    if <int>kind != chunks.blank_byte(column.form, chunks.KINDS):
        mark = <uint8_t*>cell(rows, column, chunks.KINDS)
        if not mark:
            return FAULT
        mark[0] = kind
    return STORED


cdef inline Outcome read_number(Rows* rows, Column* column, node_t node) noexcept nogil:
    cdef double number
    cdef double* room
    if not as_number(node, &number):
        return FAULT
    room = <double*>cell(rows, column, chunks.CELLS)
    if not room:
        return FAULT
    room[0] = number
    return STORED


cdef inline Outcome read_flag(Rows* rows, Column* column, node_t node) noexcept nogil:
    cdef double number
    cdef size_t length = 0
    cdef const char* text
    cdef uint8_t* flag
    if kind_of(node) == nodes.BOOLEAN_NODE:
        number = is_true(node)
    elif kind_of(node) == nodes.TEXT_NODE:  # Converters from XML leave "0" and "1".
        text = as_text(node, &length)
        if length != 1 or text[0] not in b"01":
            return FAULT
        number = text[0] == b"1"
    elif not as_number(node, &number):
        return FAULT
    flag = <uint8_t*>cell(rows, column, chunks.KINDS)
    if not flag:
        return FAULT
    flag[0] = number < 0 or number > 0  # NaN is a data frame's way to say nothing.
    return STORED


cdef inline bint copy_numbers(node_t node, double* numbers, bint booleans) noexcept nogil:
    cdef cursor_t cursor = first_item(node)
    cdef size_t i
    for i in range(length_of(node)):
        if not as_number(item_at(cursor), &numbers[i]):
            if not booleans or kind_of(item_at(cursor)) != nodes.BOOLEAN_NODE:
                return False
            numbers[i] = is_true(item_at(cursor))
        cursor = next_scalar(cursor)
    return True


cdef inline Outcome read_box(Rows* rows, Column* column, node_t node) noexcept nogil:
    cdef double* box
    if kind_of(node) != nodes.LIST_NODE:
        return FAULT
    if length_of(node) != 4:
        return FAULT if length_of(node) else ABSENT
    box = <double*>cell(rows, column, chunks.CELLS)
    return STORED if box and copy_numbers(node, box, False) else FAULT


cdef bint store_numbers(Rows* rows, Column* column, node_t node) noexcept nogil:
    cdef double* room
    if kind_of(node) != nodes.LIST_NODE:
        return False
    room = <double*>extend(rows, &column.buffers[chunks.NUMBERS], 8 * length_of(node))
    # A keypoint's visibility may be true or false.
    return room != NULL and copy_numbers(node, room, column.form == chunks.POINTS)


cdef bint read_points(Rows* rows, Column* column, node_t node, int64_t* count) noexcept nogil:
    """A flat list of triples, or a list of lists of three."""
    cdef cursor_t cursor = first_item(node)
    if not length_of(node) or kind_of(item_at(cursor)) != nodes.LIST_NODE:
        count[0] = length_of(node)
        return count[0] % 3 == 0 and store_numbers(rows, column, node)
    count[0] = 3 * length_of(node)
    for _ in range(length_of(node)):
        if not store_numbers(rows, column, item_at(cursor)) or length_of(item_at(cursor)) != 3:
            return False
        cursor = next_item(cursor)
    return True


cdef bint read_id_list(Rows* rows, Column* column, node_t node, int64_t* count) noexcept nogil:
    cdef size_t i, length = length_of(node)
    cdef int64_t* codes = <int64_t*>extend(rows, &column.buffers[chunks.ITEMS], 8 * length)
    cdef uint8_t* kinds = <uint8_t*>extend(rows, &column.buffers[chunks.ITEM_KINDS], length)
    cdef cursor_t cursor = first_item(node)
    if not codes or not kinds:
        return False
    count[0] = length
    for i in range(length):
        column.last_text = 0  # The list may yet be taken back, so it leans on no earlier text.
        kinds[i] = store_id(rows, column, item_at(cursor), &codes[i])
        if kinds[i] == chunks.NO_ID:
            return False
        cursor = next_scalar(cursor)
    return True


cdef bint store_part(Rows* rows, Column* column, node_t node) noexcept nogil:
    cdef int64_t* length = <int64_t*>extend(rows, &column.buffers[chunks.ITEMS], 8)
    if not length or not store_numbers(rows, column, node):
        return False
    length[0] = length_of(node)
    return True


cdef bint read_mask(Rows* rows, Column* column, node_t node, int64_t* cells) noexcept nogil:
    cdef uint8_t* kind = <uint8_t*>cell(rows, column, chunks.KINDS)
    cdef cursor_t cursor
    cdef node_t size, counts
    cdef const char* text
    cdef size_t length = 0
    if not kind:
        return False
    if kind_of(node) == nodes.LIST_NODE:
        kind[0], cells[0], cells[1], cells[2] = POLYGONS, 0, 0, length_of(node)
        cursor = first_item(node)
        for _ in range(length_of(node)):
            if not store_part(rows, column, item_at(cursor)):
                return False
            cursor = next_item(cursor)
        return True
    size, counts = member(node, "size", 4), member(node, "counts", 6)
    if not size or not counts or kind_of(size) != nodes.LIST_NODE or length_of(size) != 2:
        return False
    cursor = first_item(size)
    if not as_whole(item_at(cursor), &cells[0]):
        return False
    if not as_whole(item_at(next_scalar(cursor)), &cells[1]):
        return False
    if kind_of(counts) != nodes.TEXT_NODE:
        kind[0], cells[2] = RUNS, 1
        return store_part(rows, column, counts)
    text = as_text(counts, &length)
    kind[0], cells[2] = COMPRESSED, length
    return text != NULL and store_text(rows, column, text, length)


cdef bint is_blank(node_t node) noexcept nogil:
    """Whether a value is {} or "", which exporters of boxes write in place of a mask."""
    cdef size_t length = 0
    if kind_of(node) == nodes.TEXT_NODE:
        return as_text(node, &length) != NULL and not length
    return kind_of(node) == nodes.OBJECT_NODE and not has_members(node)


cdef Outcome read_ragged(Rows* rows, Column* column, node_t node) noexcept nogil:
    """Read a field of any length, and take back what was stored if it turns out faulty."""
    cdef size_t sizes[chunks.BUFFERS]
    cdef int64_t* cells
    cdef int which
    cdef bint good
    if kind_of(node) == nodes.LIST_NODE:
        if not length_of(node) and (column.form == chunks.MASK or column.unless):
            return ABSENT
    elif column.form == chunks.MASK and column.unless and is_blank(node):
        return ABSENT  # Only a mask that is not scored can be needless.
    elif kind_of(node) != nodes.OBJECT_NODE or column.form != chunks.MASK:
        return FAULT
    for which in range(chunks.BUFFERS):
        sizes[which] = column.buffers[which].size
    cells = <int64_t*>cell(rows, column, chunks.CELLS)
    if not cells:
        return FAULT
    if column.form == chunks.MASK:
        good = read_mask(rows, column, node, cells)
    elif column.form == chunks.POINTS:
        good = read_points(rows, column, node, cells)
    else:
        good = read_id_list(rows, column, node, cells)
    if good:
        return STORED
    for which in range(chunks.BUFFERS):
        column.buffers[which].size = sizes[which]
    return FAULT


cdef inline Outcome read_field(Rows* rows, Column* column, node_t node) noexcept nogil:
    cdef Outcome outcome
    if column.form == chunks.ID or column.form == chunks.LABEL:
        outcome = read_id(rows, column, node)
    elif column.form == chunks.NUMBER or column.form == chunks.HINT:
        outcome = read_number(rows, column, node)
    elif column.form == chunks.BOX:
        outcome = read_box(rows, column, node)
    elif column.form == chunks.FLAG:
        outcome = read_flag(rows, column, node)
    else:
        outcome = read_ragged(rows, column, node)
    if outcome != FAULT or rows.out_of_memory or kind_of(node) == nodes.FOREIGN_NODE:
        return outcome
    if kind_of(node) == nodes.NULL_NODE or column.form in (chunks.LABEL, chunks.HINT):
        return ABSENT
    return FAULT


cdef inline int read_record(Rows* rows, node_t* values, int first) noexcept nogil:
    """Store a record, given each field's value or NULL. Return the faulty field, or -1.

    After a fault, the record can be resumed with that field as `first`.
    """
    cdef Column* column
    cdef Outcome outcome
    cdef int field
    if first == 0:
        rows.present = 0
    for field in range(first, rows.fields):
        column = &rows.columns[field]
        if rows.present & column.unless:
            continue
        outcome = read_field(rows, column, values[field]) if values[field] else ABSENT
        if outcome == STORED:
            rows.present |= 1 << field
        elif outcome == FAULT or column.required:
            return field
    rows.count += 1
    return -1
