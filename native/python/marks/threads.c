/* Finds the name that Python has for a thread, and passes it to the recorder. */

#include "python/marks/threads.h"

#include <unistd.h>

#include "python/marks/loaded_modules.h"
#include "python/marks/text.h"
#include "support/portability.h"

/* Returns false with an exception. */
static bool set_name(PyObject *name)
{
    struct pz_text text;
    PyObject *owner = pz_encode(name, &text);
    if (!owner)
        return false;
    pz_private_name_thread(text);
    Py_DECREF(owner);
    return true;
}

/* Returns the name that the threading module has for this thread, or NULL with no exception. It
 * reads that module's private table, because threading.current_thread() would import the module,
 * run Python code in which a signal could be handled, and leave a dummy behind for a thread that
 * Python did not start. */
static PyObject *threading_name(void)
{
    PyObject *active = pz_loaded_attribute("threading", "_active");
    PyObject *ident = active ? PyLong_FromUnsignedLong(PyThread_get_thread_ident()) : NULL;
    PyObject *thread = ident ? PyObject_GetItem(active, ident) : NULL;
    PyObject *name = thread ? PyObject_GetAttrString(thread, "_name") : NULL;
    Py_XDECREF(thread);
    Py_XDECREF(ident);
    Py_XDECREF(active);
    PyErr_Clear();
    return name;
}

void pz_name_this_thread(void)
{
    struct pz_overhead overhead = pz_private_overhead_begin();
    PyObject *name = threading_name();
    if (!name && pz_gettid() == getpid())
        name = PyUnicode_FromString("MainThread");
    if (name && PyUnicode_Check(name))
        set_name(name);
    else
        pz_private_name_thread((struct pz_text){0});
    Py_XDECREF(name);
    PyErr_Clear();
    pz_private_overhead_end(overhead);
}

PyObject *pz_py_set_thread_name(PyObject *Py_UNUSED(module), PyObject *name)
{
    PyObject *checked = pz_checked_name(name, "a thread's name");
    if (!checked)
        return NULL;
    bool was_set = set_name(checked);
    Py_DECREF(checked);
    return was_set ? Py_NewRef(Py_None) : NULL;
}
