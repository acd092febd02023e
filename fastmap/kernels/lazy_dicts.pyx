"""Dicts that are filled when first used, for `evalImgs`, which is mostly moved about unread.

They must be true dicts: NumPy would take any other mapping for a sequence and unpack it.

C code can read a dict's storage without calling its methods, so an unfilled one is not empty. It
holds a notice, which makes the json module ask for the items, and which no encoder can write.
"""

import numpy as np

from cpython.dict cimport PyDict_Clear, PyDict_SetItem, PyDict_Update

from fastmap.kernels.types cimport offset_t

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void*)

cdef str NOTICE = "unread: pass dict(entry)"


cdef class LazyDict(dict):
    """The dict that `source.contents(number)` gives."""

    cdef object source  # None once filled.
    cdef Py_ssize_t number

    cdef object fill(self):
        if self.source is not None:
            contents = self.source.contents(self.number)
            if self.source is None:  # Another thread was first, and may have edited it since.
                return self
            self.source = None
            PyDict_Clear(self)
            PyDict_Update(self, contents)  # The collector now sees it, if it sees `contents`.
        return self

    def __reduce_ex__(self, _protocol):
        if self.source is None:
            return dict, (self.copy(),)
        return lazy_dict, (self.source, self.number)

    def __copy__(self):
        return self.copy()

    def __missing__(self, key):
        if self.source is None:
            raise KeyError(key)
        return self.fill()[key]

    def __bool__(self):
        return self.source is not None or plain.__len__(self) > 0

    def __eq__(self, other):
        return plain.__eq__(self.fill(), filled(other))

    def __ne__(self, other):
        return plain.__ne__(self.fill(), filled(other))

    def __len__(self):
        return plain.__len__(self.fill())

    def __iter__(self):
        return plain.__iter__(self.fill())

    def __reversed__(self):
        return plain.__reversed__(self.fill())

    def __contains__(self, key):
        return plain.__contains__(self.fill(), key)

    def __repr__(self):
        return plain.__repr__(self.fill())

    def __setitem__(self, key, value):
        plain.__setitem__(self.fill(), key, value)

    def __delitem__(self, key):
        plain.__delitem__(self.fill(), key)

    def __ior__(self, other):
        return plain.__ior__(self.fill(), other)

    def get(self, *arguments):
        return plain.get(self.fill(), *arguments)

    def keys(self):
        return plain.keys(self.fill())

    def values(self):
        return plain.values(self.fill())

    def items(self):
        return plain.items(self.fill())

    def copy(self):
        return dict(self.items())

    def pop(self, *arguments):
        return plain.pop(self.fill(), *arguments)

    def popitem(self):
        return plain.popitem(self.fill())

    def setdefault(self, *arguments):
        return plain.setdefault(self.fill(), *arguments)

    def update(self, *others, **items):
        plain.update(self.fill(), *others, **items)

    def clear(self):
        plain.clear(self.fill())

    def __or__(self, other):
        return self.copy() | other

    def __ror__(self, other):
        return other | self.copy()


cdef object plain = dict  # Untyped, or Cython would insist on exact dicts.


cdef object filled(value):
    return (<LazyDict>value).fill() if isinstance(value, LazyDict) else value


cpdef LazyDict lazy_dict(source, Py_ssize_t number):
    cdef LazyDict made = LazyDict.__new__(LazyDict)
    made.source, made.number = source, number
    PyDict_SetItem(made, NOTICE, ...)
    # No source points back at its dicts, and walking millions of them would stall each collection.
    PyObject_GC_UnTrack(<void*>made)
    return made


def spread(source, const offset_t[::1] numbers):
    """A list with a lazy dict for each number, and None for each negative one."""
    cdef Py_ssize_t i
    return [
        lazy_dict(source, numbers[i]) if numbers[i] >= 0 else None for i in range(numbers.shape[0])
    ]


def trace_back(list entries not None):
    """The sources, the dicts that are in use, and for each entry its origin and its number there.

    Origin 0 is the dicts in use, 1 is the first source, and -1 marks None.
    """
    cdef list sources = [], in_use = []
    cdef dict known = {}
    cdef Py_ssize_t i, origin = 0, count = len(entries)
    places = np.full((2, count), -1, np.int64)
    cdef offset_t[:, ::1] found = places
    cdef object latest = None
    for i, entry in zip(range(count), entries):
        if entry is None:
            continue
        if not isinstance(entry, LazyDict) or (<LazyDict>entry).source is None:
            found[0, i], found[1, i] = 0, len(in_use)
            in_use.append(entry)
            continue
        if (<LazyDict>entry).source is not latest:
            latest = (<LazyDict>entry).source
            origin = known.setdefault(id(latest), len(sources) + 1)
            if origin > len(sources):
                sources.append(latest)
        found[0, i], found[1, i] = origin, (<LazyDict>entry).number
    return sources, in_use, places[0], places[1]
