/* Keeps a job and its replay between Python's calls, for reading rows in batches. */

#include "python/replay/batches.h"

#include "python/replay/job.h"
#include "python/replay/objects.h"
#include "replay/batches.h"

typedef struct {
    PyObject_HEAD
    PyObject *reading; /* The job borrows its parts. */
    struct pz_job job;
    struct pz_batches batches;
    size_t blocks_at_a_time, next_block;
    bool is_over;
} batches_object;

static void free_batches(PyObject *object)
{
    batches_object *self = (batches_object *)object;
    pz_job_finish(&self->job, NULL);
    pz_batches_free(&self->batches);
    Py_DECREF(self->reading);
    PyObject_Free(self);
}

static PyObject *new_batches(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *reading, *wanted;
    unsigned blocks;
    if (!PyArg_ParseTuple(args, "OOI", &reading, &wanted, &blocks))
        return NULL;
    batches_object *self = (batches_object *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->reading = Py_NewRef(reading);
    self->blocks_at_a_time = pz_max(blocks, 1u);
    struct pz_table *table = &self->batches.within;
    pz_batches_init(&self->batches, &self->job.reader.catalog);
    table->filtered = wanted != Py_None;
    bool ok = pz_job_open(&self->job, reading);
    if (ok && table->filtered)
        ok = pz_job_choose_zones(&self->job, wanted, &table->wanted_zones);
    if (!self->job.is_narrowed)
        pz_batches_take_leaves(&self->batches);
    if (ok)
        ok = pz_job_begin_play(&self->job, &table->sink);
    if (!ok)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static PyObject *next_batch(PyObject *object)
{
    batches_object *self = (batches_object *)object;
    if (self->is_over)
        return NULL;
    self->is_over = true; /* It stays so after a failure. */
    size_t count = self->job.reader.entries.count;
    size_t from = self->next_block, to = pz_min(from + self->blocks_at_a_time, count);
    if (from < to && !pz_job_play_blocks(&self->job, to))
        return NULL;
    if (to == count && !pz_job_end_play(&self->job))
        return NULL;
    if (!pz_batches_cut(&self->batches))
        return PyErr_NoMemory();
    self->next_block = to;
    self->is_over = to == count;
    return Py_BuildValue("NN", pz_table_object(&self->batches.within),
                         pz_table_object(&self->batches.carried));
}

static PyObject *describe(PyObject *object, PyObject *Py_UNUSED(nothing))
{
    const struct pz_job *job = &((batches_object *)object)->job;
    return pz_process_object(&job->reader, &job->replay);
}

static PyMethodDef methods[] = {
    {"describe", describe, METH_NOARGS, NULL},
    {0},
};

PyTypeObject pz_batches_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._replay.Batches",
    .tp_basicsize = sizeof(batches_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = new_batches,
    .tp_dealloc = free_batches,
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = next_batch,
    .tp_methods = methods,
};
