/* The recorder finds a release inside some mark, where no Python code may run. So the function is
 * left for the main thread to call at its next safe point, as a signal's handler is. */
#include "python/marks/release.h"

#include "record/private.h"

static PyObject *release_function;

static int call_function(void *Py_UNUSED(argument))
{
    PyObject *result = PyObject_CallNoArgs(release_function);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

/* A mark of C may come after Python has been finalized. */
static void call_function_soon(void)
{
    if (Py_IsInitialized())
        Py_AddPendingCall(call_function, NULL);
}

PyObject *pz_py_call_on_release(PyObject *Py_UNUSED(module), PyObject *function)
{
    release_function = Py_NewRef(function);
    pz_private_on_release(call_function_soon);
    Py_RETURN_NONE;
}
