# Where the numbers of a NumPy array or a CPU tensor lie, found without copying or importing either.
#
# Arrays are read through the buffer protocol. Tensors are read through the C table that DLPack 1.x
# defines, which is over ten times quicker than Tensor.numpy(). Whatever is declined here is left
# to Python.

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_Clear
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

import numpy as np

cdef enum:
    SIGNED = 0  # DLPack's type codes.
    UNSIGNED = 1
    FLOATING = 2
    BRAIN_FLOATING = 4
    BOOLEAN = 6
    CPU = 1

ctypedef struct DLTensor:
    char* data
    int32_t device_type
    int32_t device_id
    int32_t ndim
    uint8_t code
    uint8_t bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides  # In elements.
    uint64_t byte_offset

ctypedef struct DLPackExchange:
    uint32_t major
    uint32_t minor
    void* unused[4]
    int (*describe)(PyObject*, DLTensor*) noexcept

ctypedef struct View:
    const char* data
    int code, bits, ndim
    Py_ssize_t shape[3]
    Py_ssize_t strides[3]  # In bytes.

cdef object ndarray = np.ndarray, tensor_type = None
cdef const DLPackExchange* exchange = NULL


cdef bint view_array(object array, View* view) except -1:
    cdef Py_buffer buffer
    try:
        PyObject_GetBuffer(array, &buffer, PyBUF_RECORDS_RO)
    except (BufferError, ValueError):
        return False
    cdef char letter = buffer.format[0] if buffer.format[0] and not buffer.format[1] else 0
    view.code = -1
    if letter in b"efd":
        view.code = FLOATING
    elif letter in b"ilq":
        view.code = SIGNED
    elif letter in b"B?":
        view.code = UNSIGNED
    view.data, view.bits, view.ndim = <const char*>buffer.buf, 8 * buffer.itemsize, buffer.ndim
    cdef int axis
    for axis in range(min(3, buffer.ndim)):
        view.shape[axis], view.strides[axis] = buffer.shape[axis], buffer.strides[axis]
    PyBuffer_Release(&buffer)  # The caller holds the array, and runs no Python while reading it.
    return True


cdef bint is_plain_tensor(object value) except -1:
    """Subclasses may keep their numbers elsewhere, and so do not count."""
    global tensor_type, exchange
    kind = type(value)
    if tensor_type is None and kind.__name__ == "Tensor" and kind.__module__ == "torch":
        capsule = getattr(kind, "__dlpack_c_exchange_api__", None)
        if PyCapsule_IsValid(capsule, "dlpack_exchange_api"):
            exchange = <const DLPackExchange*>PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
        tensor_type = kind
    return kind is tensor_type and exchange and exchange.major == 1 and exchange.describe


cdef bint view_tensor(object value, View* view) except -1:
    cdef DLTensor tensor
    if value.is_neg():  # A lazy negation, which DLPack does not report.
        return False
    if exchange.describe(<PyObject*>value, &tensor):
        PyErr_Clear()
        return False
    if tensor.device_type != CPU or tensor.lanes != 1 or (tensor.ndim and not tensor.strides):
        return False
    view.code = UNSIGNED if tensor.code == BOOLEAN else tensor.code
    view.data = tensor.data + tensor.byte_offset if tensor.data else NULL
    view.bits, view.ndim = tensor.bits, tensor.ndim
    cdef int axis
    for axis in range(min(3, tensor.ndim)):
        view.shape[axis] = tensor.shape[axis]
        view.strides[axis] = tensor.strides[axis] * (tensor.bits // 8)
    return True


cdef bint view_rows(object value, Py_ssize_t width, View* view) except -1:
    """See `value` as (rows, width), if it has that shape, (rows,) or (rows, width / 3, 3)."""
    if type(value) is ndarray:
        if not view_array(value, view):
            return False
    elif not (is_plain_tensor(value) and view_tensor(value, view)):
        return False
    if not 1 <= view.ndim <= 3:
        return False
    if view.shape[0] == 0:
        return True
    if view.ndim == 1:
        view.shape[1], view.strides[1] = 1, 0
    elif view.ndim == 3:
        if view.shape[2] != 3 or view.strides[1] != 3 * view.strides[2]:
            return False
        view.shape[1], view.strides[1] = 3 * view.shape[1], view.strides[2]
    return view.shape[1] == width and view.data
