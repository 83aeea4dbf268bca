/* Gives Python the functions of support/launcher.h, seats.h and secrets.h, and one of
 * record/control/sampling.h. */

#include "python/marks/launch.h"

#include "record/control/sampling.h"
#include "support/launcher.h"
#include "support/seats.h"
#include "support/secrets.h"

static PyObject *launcher(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    struct pz_launcher found = pz_find_launcher();
    return Py_BuildValue("LLs", (long long)found.rank, (long long)found.ranks, found.job);
}

static PyObject *task_variables(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    struct pz_launcher found = pz_find_launcher();
    if (!*found.job)
        return PyDict_New();
    struct pz_attempt attempt = pz_find_attempt(&found);
    return Py_BuildValue("{sN}", "_PERFZONE_TASK", PyUnicode_DecodeFSDefault(attempt.task));
}

static PyObject *take_seat(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *directory;
    if (!PyArg_ParseTuple(args, "y", &directory))
        return NULL;
    return PyBool_FromLong(pz_take_seat(directory));
}

static PyObject *mask_command(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *command;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &command, &size))
        return NULL;
    size_t masked_size;
    char *masked = pz_mask_command(command, (size_t)size, &masked_size);
    if (!masked)
        return PyErr_NoMemory();
    PyObject *result = PyBytes_FromStringAndSize(masked, (Py_ssize_t)masked_size);
    free(masked);
    return result;
}

static PyObject *refresh_sampler(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    pz_private_refresh_sampler();
    Py_RETURN_NONE;
}

PyMethodDef pz_launch_functions[] = {
    {"launcher", launcher, METH_NOARGS, NULL},
    {"task_variables", task_variables, METH_NOARGS, NULL},
    {"take_seat", take_seat, METH_VARARGS, NULL},
    {"mask_command", mask_command, METH_VARARGS, NULL},
    {"refresh_sampler", refresh_sampler, METH_NOARGS, NULL},
    {0},
};
