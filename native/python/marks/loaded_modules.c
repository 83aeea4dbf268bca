/* Reads from the modules in sys.modules, and discards any error in doing so. */

#include "python/marks/loaded_modules.h"

void pz_discard_error(void)
{
    if (!PyErr_Occurred())
        return;
    if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
        PyErr_SetInterrupt();
    PyErr_Clear();
}

bool pz_intern_all(PyObject **names, const char *const *spellings, size_t count)
{
    for (size_t at = 0; at < count; at++) {
        names[at] = PyUnicode_InternFromString(spellings[at]);
        if (!names[at])
            return false;
    }
    return true;
}

PyObject *pz_loaded_attribute(const char *module, const char *attribute)
{
    PyObject *modules = PySys_GetObject("modules"); /* It is gone late in shutdown. */
    PyObject *found =
        modules && PyDict_Check(modules) ? PyDict_GetItemString(modules, module) : NULL;
    PyObject *value = found ? PyObject_GetAttrString(found, attribute) : NULL;
    pz_discard_error();
    return value;
}

PyObject *pz_call_loaded(const char *module, const char *function)
{
    PyObject *callable = pz_loaded_attribute(module, function);
    PyObject *result = callable ? PyObject_CallNoArgs(callable) : NULL;
    Py_XDECREF(callable);
    pz_discard_error();
    return result;
}
