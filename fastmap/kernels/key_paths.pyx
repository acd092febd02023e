"""Copies the values at given paths of many small JSON files into tables.

A list, however nested, stands for each of its items in turn.
"""

from libc.string cimport memset, strlen

from fastmap.kernels.sheets cimport (
    Batch, Cell, Step, Store, add_row, byte_order_mark, last_row, put_text, read_file, step_named,
)
from fastmap.kernels.yyjson cimport (
    YYJSON_READ_ERROR_MEMORY_ALLOCATION, YYJSON_READ_INSITU, YYJSON_TYPE_ARR, YYJSON_TYPE_BOOL,
    YYJSON_TYPE_NUM, YYJSON_TYPE_OBJ, YYJSON_TYPE_STR, unsafe_yyjson_get_bool,
    unsafe_yyjson_get_len, unsafe_yyjson_get_next, unsafe_yyjson_get_type, yyjson_doc,
    yyjson_read_err, yyjson_read_opts, yyjson_val,
)

import os

cdef extern from * nogil:
    double yyjson_get_num(yyjson_val*)
    void yyjson_doc_free(yyjson_doc*)


cdef void visit(Store* store, const Step* step, yyjson_val* value) noexcept nogil:
    """Recurses only as deep as the paths go: a list's items lie right behind it."""
    cdef yyjson_val* end = unsafe_yyjson_get_next(value)
    while value < end:
        if unsafe_yyjson_get_type(value) == YYJSON_TYPE_ARR:
            value += 1
        else:
            visit_item(store, step, value)
            value = unsafe_yyjson_get_next(value)


cdef void visit_item(Store* store, const Step* step, yyjson_val* value) noexcept nogil:
    cdef int child, kind = unsafe_yyjson_get_type(value)
    cdef yyjson_val* key = value + 1
    cdef Cell* row
    cdef size_t _
    if step.starts >= 0:
        add_row(store, step.starts)
    if kind == YYJSON_TYPE_OBJ:
        for _ in range(unsafe_yyjson_get_len(value)):
            child = step_named(store, step.first_child, key.uni.str)
            if child:
                visit(store, &store.steps[child], key + 1)
            key = unsafe_yyjson_get_next(key + 1)
    elif step.column and kind == YYJSON_TYPE_STR:
        put_text(store, step, value.uni.str, unsafe_yyjson_get_len(value))
    elif step.column and (kind == YYJSON_TYPE_NUM or kind == YYJSON_TYPE_BOOL):
        row = last_row(store, step.table)
        if row != NULL and kind == YYJSON_TYPE_NUM:
            row[step.column].number = yyjson_get_num(value)
        elif row != NULL:
            row[step.column].number = unsafe_yyjson_get_bool(value)


def read_json_files(Batch batch, bytes paths):
    """Read the files whose paths each end in a zero. Returns None or (path, line, problem)."""
    cdef Store* store = &batch.store
    cdef const char* path = paths
    cdef const char* end = path + len(paths)
    cdef int error = 0
    cdef yyjson_doc* document
    cdef yyjson_read_err failure
    with nogil:
        while path < end:
            error = read_file(store, path)
            if error:
                break
            memset(store.content.data, b" ", byte_order_mark(store.content.data))
            document = yyjson_read_opts(
                store.content.data, store.content.size, YYJSON_READ_INSITU, NULL, &failure
            )
            if document == NULL:
                store.out_of_memory |= failure.code == YYJSON_READ_ERROR_MEMORY_ALLOCATION
                break
            visit_item(store, &store.steps[store.steps[0].first_child], document.root)
            yyjson_doc_free(document)
            path += strlen(path) + 1
    batch.raise_failure(error, path)
    if path < end:
        with open(path, "rb") as file:  # Parsing in place has changed our copy.
            line = file.read(failure.pos).count(b"\n") + 1
        return os.fsdecode(path), line, f"broken JSON: {failure.msg.decode()}"
