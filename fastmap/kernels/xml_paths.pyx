"""Copies the elements and attributes at given paths into tables, with Python's own expat.

A document that declares entities is refused. Until the block that declares them ends, expat's own
limit on amplification (since 2.4) holds their expansion down.
"""

from cpython.exc cimport PyErr_Clear
from cpython.pycapsule cimport PyCapsule_Import
from libc.stdlib cimport free
from libc.string cimport memset, strlen

from fastmap.kernels.sheets cimport (
    Batch, Bytes, Cell, Step, Store, add_row, append, put_text, read_file, step_named,
)

import os

cdef extern from * nogil:
    """
    /* What pyexpat.h needs from expat.h, which Python does not install. */
    typedef void *XML_Parser, *XML_CharacterDataHandler, *XML_CommentHandler, *XML_DefaultHandler,
        *XML_StartElementHandler, *XML_EndElementHandler, *XML_StartNamespaceDeclHandler,
        *XML_EndNamespaceDeclHandler, *XML_ProcessingInstructionHandler,
        *XML_UnknownEncodingHandler, *XML_StartDoctypeDeclHandler;
    typedef void XML_Memory_Handling_Suite, XML_Encoding;
    typedef char XML_Char, XML_LChar;
    typedef unsigned long XML_Size;
    typedef unsigned char XML_Bool;
    enum XML_Error { XML_ERROR_NONE, XML_ERROR_NO_MEMORY };
    enum XML_Status { XML_STATUS_ERROR };
    #include "pyexpat.h"
    """
    const char* PyExpat_CAPSULE_NAME

    enum XML_Error:
        XML_ERROR_NO_MEMORY

    struct PyExpat_CAPI:
        const char* (*ErrorString)(XML_Error) noexcept nogil
        XML_Error (*GetErrorCode)(void*) noexcept nogil
        unsigned long (*GetErrorLineNumber)(void*) noexcept nogil
        int (*Parse)(void*, const char*, int, int) noexcept nogil
        void* (*ParserCreate_MM)(const char*, const void*, const char*) noexcept nogil
        void (*ParserFree)(void*) noexcept nogil
        void (*SetCharacterDataHandler)(void*, void*) noexcept nogil
        void (*SetElementHandler)(void*, void*, void*) noexcept nogil
        void (*SetUnknownEncodingHandler)(void*, void*, void*) noexcept nogil
        void (*SetUserData)(void*, void*) noexcept nogil
        void (*SetStartDoctypeDeclHandler)(void*, void*) noexcept nogil
        int (*DefaultUnknownEncodingHandler)(void*, const char*, void*) noexcept nogil
        int (*SetHashSalt)(void*, unsigned long) noexcept nogil

cdef PyExpat_CAPI* expat = <PyExpat_CAPI*>PyCapsule_Import(PyExpat_CAPSULE_NAME, 0)
# Without a salt, each parser asks the system for one.
cdef unsigned long SALT = int.from_bytes(os.urandom(4), "little") | 1

cdef struct Walk:
    Store* store
    void* parser
    int step
    Py_ssize_t skipped  # How deep we are in an element that no path asks for.
    Bytes text
    bint with_lines  # Column 0 then holds line numbers. They cost a second scan.
    const char* problem
    unsigned long problem_line


cdef void on_text(Walk* walk, const char* text, int length) noexcept nogil:
    if not walk.skipped:
        append(walk.store, &walk.text, text, length)


cdef void on_start(Walk* walk, const char* name, const char** attributes) noexcept nogil:
    cdef Store* store = walk.store
    cdef const Step* step
    cdef Cell* row
    cdef int found = 0
    if not walk.skipped:
        found = step_named(store, store.steps[walk.step].first_child, name)
    if not found:
        if walk.step == 0 and not walk.skipped and walk.problem == NULL:
            walk.problem = "the outermost element is not this format's"
        walk.skipped += 1
        return
    walk.step, step = found, &store.steps[found]
    if step.starts >= 0:
        row = add_row(store, step.starts)
        if walk.with_lines and row != NULL:
            row[0].number = expat.GetErrorLineNumber(walk.parser)
    while attributes[0] != NULL:
        found = step_named(store, step.first_attribute, attributes[0])
        if found:
            put_text(store, &store.steps[found], attributes[1], strlen(attributes[1]))
        attributes += 2
    if step.column:
        walk.text.size = 0
        expat.SetCharacterDataHandler(walk.parser, <void*>on_text)


cdef void on_end(Walk* walk, const char* name) noexcept nogil:
    cdef const Step* step = &walk.store.steps[walk.step]
    if walk.skipped:
        walk.skipped -= 1
        return
    if step.column:
        put_text(walk.store, step, walk.text.data, walk.text.size)
        expat.SetCharacterDataHandler(walk.parser, NULL)
    walk.step = step.parent


cdef void on_doctype(
    Walk* walk, const char* name, const char* system, const char* public, int has_declarations
) noexcept nogil:
    if has_declarations:
        walk.problem = "a DOCTYPE with declarations, such as entities, is not allowed"


cdef int on_encoding(void* data, const char* name, void* table) noexcept with gil:
    cdef int known = expat.DefaultUnknownEncodingHandler(data, name, table)
    PyErr_Clear()
    return known


cdef void parse(Walk* walk, const char* text, size_t size) noexcept nogil:
    cdef int block
    walk.parser = expat.ParserCreate_MM(NULL, NULL, NULL)
    if walk.parser == NULL:
        walk.store.out_of_memory = True
        return
    expat.SetUserData(walk.parser, walk)
    expat.SetElementHandler(walk.parser, <void*>on_start, <void*>on_end)
    expat.SetStartDoctypeDeclHandler(walk.parser, <void*>on_doctype)
    expat.SetUnknownEncodingHandler(walk.parser, <void*>on_encoding, NULL)
    if expat.SetHashSalt != NULL:
        expat.SetHashSalt(walk.parser, SALT)
    while walk.problem == NULL:
        block = min(size, <size_t>1 << 20)
        text, size = text + block, size - block
        if not expat.Parse(walk.parser, text - block, block, size == 0):
            walk.store.out_of_memory |= expat.GetErrorCode(walk.parser) == XML_ERROR_NO_MEMORY
            if walk.problem == NULL:
                walk.problem = expat.ErrorString(expat.GetErrorCode(walk.parser))
                walk.problem_line = expat.GetErrorLineNumber(walk.parser)
        if size == 0:
            break
    expat.ParserFree(walk.parser)


def read_xml_files(Batch batch, bytes paths, bint with_lines=False):
    """Read the files whose paths each end in a zero. Returns None or (path, line, problem)."""
    cdef const char* path = paths
    cdef const char* end = path + len(paths)
    cdef int error = 0
    cdef Walk walk
    memset(&walk, 0, sizeof(walk))
    walk.store, walk.with_lines = &batch.store, with_lines
    with nogil:
        while path < end:
            error = read_file(walk.store, path)
            if error:
                break
            parse(&walk, walk.store.content.data, walk.store.content.size)
            if walk.problem != NULL:
                break
            path += strlen(path) + 1
        free(walk.text.data)
    batch.raise_failure(error, path)
    if walk.problem != NULL:
        return os.fsdecode(path), walk.problem_line, walk.problem.decode()


def read_xml_text(Batch batch, bytes document):
    """Returns whether the document is sound."""
    cdef const char* text = document
    cdef size_t size = len(document)
    cdef Walk walk
    memset(&walk, 0, sizeof(walk))
    walk.store = &batch.store
    with nogil:
        parse(&walk, text, size)
        free(walk.text.data)
    batch.raise_failure(0, NULL)
    return walk.problem == NULL
