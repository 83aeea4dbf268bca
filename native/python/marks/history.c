/* The module's functions for frames, and for reading the running recording's history and names. */

#include "python/marks/history.h"

#include "python/frame_report.h"
#include "python/marks/execution_context.h"
#include "python/marks/gpu.h"
#include "python/marks/saving.h"

static PyObject *frame(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    pz_ensure_context_synced(pz_thread_state()); /* This also gives the thread its name. */
    int64_t index = pz_private_frame();
    if (!pz_collect_gpu_zones())
        return NULL;
    return PyLong_FromLongLong(index);
}

static PyObject *frame_index(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    int64_t index = pz_private_frame_index();
    return index < 0 ? Py_NewRef(Py_None) : PyLong_FromLongLong(index);
}

static PyObject *set_frame_history(PyObject *Py_UNUSED(module), PyObject *given)
{
    Py_ssize_t frames = PyNumber_AsSsize_t(given, NULL);
    if (frames == -1 && PyErr_Occurred())
        return NULL;
    if (frames < 1 || frames > PZ_MAX_HISTORY)
        return PyErr_Format(PyExc_ValueError, "the history can hold 1 to %d frames, not %R",
                            PZ_MAX_HISTORY, given);
    pz_private_set_history((size_t)frames);
    Py_RETURN_NONE;
}

static PyObject *clear_frame_history(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    pz_private_clear_history();
    Py_RETURN_NONE;
}

static PyObject *read_history(PyObject *Py_UNUSED(module), PyObject *args)
{
    unsigned long long from_ns, last;
    if (!PyArg_ParseTuple(args, "KK", &from_ns, &last))
        return NULL;
    if (!pz_collect_gpu_zones())
        return NULL;
    struct pz_frame_report report = {0};
    bool is_whole = pz_private_read_history(from_ns, last, &report);
    return pz_frame_report_object(&report, is_whole);
}

static PyObject *decode_utf8(const char *bytes, size_t size)
{
    return PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)size, "backslashreplace");
}

/* Returns the text of the recorder's string with this id. */
static PyObject *string(PyObject *Py_UNUSED(module), PyObject *number)
{
    struct pz_text text = pz_private_string_text((uint32_t)PyLong_AsUnsignedLongMask(number));
    return PyErr_Occurred() ? NULL : decode_utf8(text.bytes, text.size);
}

static PyObject *thread_names(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    char bytes[PZ_MAX_THREAD_NAME_BYTES];
    pz_ensure_context_synced(pz_thread_state());
    PyObject *names = PyList_New(0);
    for (uint64_t thread = 0; names; thread++) {
        int size = pz_private_thread_name(thread, bytes);
        if (size < 0)
            break;
        PyObject *name = decode_utf8(bytes, (size_t)size);
        if (!name || PyList_Append(names, name) < 0)
            Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

PyMethodDef pz_history_functions[] = {
    {"frame", frame, METH_NOARGS,
     "frame($module, /)\n--\n\nEnd one frame, and return the index of the next. The first is 0."},
    {"frame_index", frame_index, METH_NOARGS,
     "frame_index($module, /)\n--\n\nThe current frame's index, or None before the first."},
    {"set_frame_history", set_frame_history, METH_O,
     "set_frame_history($module, frames, /)\n--\n\n"
     "Set how many finished frames the running program can read back. At first it is 300."},
    {"clear_frame_history", clear_frame_history, METH_NOARGS,
     "clear_frame_history($module, /)\n--\n\n"
     "Drop those frames, and the open one's calls so far. The recording keeps them all."},
    {"thread_names", thread_names, METH_NOARGS,
     "thread_names($module, /)\n--\n\n"
     "The names of this process's threads in the running recording, in the order they joined it."},
    {"read_history", read_history, METH_VARARGS, NULL},
    {"save_frames", pz_py_save_frames, METH_VARARGS, NULL},
    {"string", string, METH_O, NULL},
    {0},
};
