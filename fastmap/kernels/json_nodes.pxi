# yyjson's values, as record_rules.pxi sees them. A container's items follow it in memory.

from libc.stdint cimport INT64_MAX, int64_t, uint8_t
from libc.stdio cimport snprintf
from libc.string cimport memcmp, memset, strspn

from fastmap.kernels cimport chunks, nodes, yyjson as yy

ctypedef yy.yyjson_val* node_t
ctypedef yy.yyjson_val* cursor_t


cdef inline nodes.NodeKind kind_of(node_t node) noexcept nogil:
    cdef uint8_t kind = yy.unsafe_yyjson_get_type(node)
    if kind == yy.YYJSON_TYPE_ARR:
        return nodes.LIST_NODE
    if kind == yy.YYJSON_TYPE_OBJ:
        return nodes.OBJECT_NODE
    if kind == yy.YYJSON_TYPE_STR:
        return nodes.TEXT_NODE
    if kind == yy.YYJSON_TYPE_BOOL:
        return nodes.BOOLEAN_NODE
    return nodes.NULL_NODE if kind == yy.YYJSON_TYPE_NULL else nodes.NUMBER_NODE


cdef inline bint is_true(node_t node) noexcept nogil:
    return yy.unsafe_yyjson_get_bool(node)


cdef inline bint is_number(node_t node, uint8_t subtype) noexcept nogil:
    return yy.unsafe_yyjson_get_tag(node) == yy.YYJSON_TYPE_NUM | subtype


cdef inline bint as_integer(node_t node, int64_t* integer) noexcept nogil:
    integer[0] = node.uni.i64
    if is_number(node, yy.YYJSON_SUBTYPE_UINT):
        return node.uni.u64 <= <size_t>INT64_MAX
    return is_number(node, yy.YYJSON_SUBTYPE_SINT)


cdef bint as_huge_number(node_t node, double* number) noexcept nogil:
    """Numbers that fit no C type arrive as text."""
    cdef yy.yyjson_val parsed
    if not yy.yyjson_read_number(
        node.uni.str, &parsed, yy.YYJSON_READ_ALLOW_INF_AND_NAN, NULL, NULL
    ):
        return False
    return as_number(&parsed, number)


cdef inline bint as_number(node_t node, double* number) noexcept nogil:
    if is_number(node, yy.YYJSON_SUBTYPE_REAL):
        number[0] = node.uni.f64
    elif is_number(node, yy.YYJSON_SUBTYPE_UINT):
        number[0] = node.uni.u64
    elif is_number(node, yy.YYJSON_SUBTYPE_SINT):
        number[0] = node.uni.i64
    else:
        return yy.unsafe_yyjson_get_type(node) == yy.YYJSON_TYPE_RAW and as_huge_number(
            node, number
        )
    return True


cdef inline const char* as_digits(node_t node, char* room, size_t* length) noexcept nogil:
    """An integer beyond int64 in decimal, or NULL. `room` may be used to hold it."""
    if is_number(node, yy.YYJSON_SUBTYPE_UINT):
        length[0] = snprintf(room, 21, "%llu", <unsigned long long>node.uni.u64)
        return room
    if yy.unsafe_yyjson_get_type(node) == yy.YYJSON_TYPE_RAW:
        if strspn(node.uni.str, "-0123456789") == length_of(node):
            return as_text(node, length)
    return NULL


cdef inline const char* as_text(node_t node, size_t* length) noexcept nogil:
    length[0] = length_of(node)
    return node.uni.str


cdef inline size_t length_of(node_t node) noexcept nogil:
    return yy.unsafe_yyjson_get_len(node)


cdef inline cursor_t first_item(node_t node) noexcept nogil:
    return node + 1


cdef inline node_t item_at(cursor_t cursor) noexcept nogil:
    return cursor


cdef inline cursor_t next_item(cursor_t cursor) noexcept nogil:
    return yy.unsafe_yyjson_get_next(cursor)


cdef inline cursor_t next_scalar(cursor_t cursor) noexcept nogil:
    return cursor + 1


cdef inline bint has_members(node_t node) noexcept nogil:
    return length_of(node) != 0


cdef inline node_t member(node_t node, const char* name, size_t length) noexcept nogil:
    """Of repeated keys the last counts, as in Python's json."""
    cdef node_t key = node + 1, found = NULL
    for _ in range(length_of(node)):
        if length_of(key) == length and memcmp(key.uni.str, name, length) == 0:
            found = key + 1
        key = next_item(key + 1)
    return found


cdef inline void find_fields(const chunks.Rows* rows, node_t record, node_t* values) noexcept nogil:
    """Each field's value or NULL. values[MOST_FIELDS] takes those of unknown keys."""
    cdef node_t key = record + 1
    memset(values, 0, chunks.MOST_FIELDS * sizeof(node_t))
    for _ in range(length_of(record)):
        values[chunks.field_of(rows, key.uni.str, length_of(key))] = key + 1
        key = next_item(key + 1)
