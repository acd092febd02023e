"""Starts a thread on another CPU than its parent's.

Linux often queues a new thread behind its parent although another CPU is idle, above all in virtual
machines, and parts them only milliseconds later. By then a stage of an evaluation is over.
"""

from cpython.ref cimport PyObject


cdef extern from *:
    """
    #if defined(__linux__) && !defined(Py_GIL_DISABLED)
    #include <pthread.h>
    #include <sched.h>
    static void fastmap_move_away(unsigned long long thread) {
        cpu_set_t allowed, others;
        int own = sched_getcpu();
        if (own < 0 || sched_getaffinity(0, sizeof allowed, &allowed)) return;
        others = allowed;
        CPU_CLR(own, &others);
        if (!pthread_setaffinity_np((pthread_t)(size_t)thread, sizeof others, &others))
            pthread_setaffinity_np((pthread_t)(size_t)thread, sizeof allowed, &allowed);
    }
    #else
    static void fastmap_move_away(unsigned long long thread) {}
    #endif
    """
    void move_away "fastmap_move_away"(unsigned long long thread)
    bint PyCFunction_Check(PyObject* function)


def start_apart(start_new_thread, worker, tuple arguments):
    """Start the thread, which stays free to run on any CPU that its parent may use."""
    thread = start_new_thread(worker, arguments)
    # It cannot end while the GIL is held. What gevent puts in the builtin's place is no thread.
    if PyCFunction_Check(<PyObject*>start_new_thread):
        move_away(thread)
