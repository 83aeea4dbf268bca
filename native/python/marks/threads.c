#include "python/marks/threads.h"

#include <unistd.h>

#include "python/marks/loaded_modules.h"
#include "python/marks/text.h"

static bool set_name(PyObject *name)
{
    struct pz_text text;
    PyObject *owner = pz_encode(name, &text);
    if (owner)
        pz_private_name_thread(text);
    Py_XDECREF(owner);
    return owner;
}

/* threading.current_thread() would import the module, run Python code in which a signal could be
 * handled, and leave a dummy behind for a thread that Python did not start. */
static PyObject *threading_name(void)
{
    PyObject *active = pz_loaded("threading", "_active");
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
    if (!name && gettid() == getpid())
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
    bool set = checked && set_name(checked);
    Py_XDECREF(checked);
    return set ? Py_NewRef(Py_None) : NULL;
}
