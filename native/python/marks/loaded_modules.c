#include "python/marks/loaded_modules.h"

void pz_forgive(void)
{
    if (!PyErr_Occurred())
        return;
    if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
        PyErr_SetInterrupt();
    PyErr_Clear();
}

PyObject *pz_loaded(const char *module, const char *attribute)
{
    PyObject *modules = PySys_GetObject("modules"); /* gone, late in shutdown */
    PyObject *found =
        modules && PyDict_Check(modules) ? PyDict_GetItemString(modules, module) : NULL;
    PyObject *value = found ? PyObject_GetAttrString(found, attribute) : NULL;
    pz_forgive();
    return value;
}

PyObject *pz_call_loaded(const char *module, const char *function)
{
    PyObject *callable = pz_loaded(module, function);
    PyObject *result = callable ? PyObject_CallNoArgs(callable) : NULL;
    Py_XDECREF(callable);
    pz_forgive();
    return result;
}
