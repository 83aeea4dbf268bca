/* Passes Python's arrays to native/statistics, and returns its numbers and its text. */

#include "python/replay/statistics.h"

#include "python/replay/objects.h"
#include "statistics/layout.h"
#include "statistics/workgroup_files.h"
#include "statistics/workgroup_report.h"

static bool refuse(const char *why)
{
    PyErr_SetString(PyExc_ValueError, why);
    return false;
}

static bool check_buckets(size_t buckets)
{
    return (buckets && buckets <= PZ_MOST_BUCKETS) || refuse("the number of buckets is wrong");
}

/* ---- Numbers ---- */

/* A pz_ranked that borrows Python's arrays. Start from {0}, and release it whatever happens. */
struct borrowed {
    struct pz_ranked ranked;
    Py_buffer distinct, first_ranks, codes;
};

/* Takes (distinct, first_ranks) or (distinct, first_ranks, codes), as a converter for "O&". */
static int borrow(PyObject *arrays, void *address)
{
    struct borrowed *series = address;
    if (!PyArg_ParseTuple(arrays, "y*y*|y*", &series->distinct, &series->first_ranks,
                          &series->codes))
        return false;
    struct pz_ranked *ranked = &series->ranked;
    *ranked = (struct pz_ranked){
        .size = (size_t)series->distinct.len / sizeof *ranked->distinct,
        .distinct = series->distinct.buf,
        .first_ranks = series->first_ranks.buf,
        .length = (size_t)series->codes.len / sizeof *ranked->codes,
        .codes = series->codes.buf,
    };
    if ((size_t)series->first_ranks.len != (ranked->size + 1) * sizeof *ranked->first_ranks)
        return refuse("there must be one more first rank than distinct values");
    for (size_t at = 0; at < ranked->length; at++)
        if (ranked->codes[at] >= ranked->size)
            return refuse("a code is beyond the distinct values");
    return true;
}

static void release(struct borrowed *series)
{
    PyBuffer_Release(&series->distinct);
    PyBuffer_Release(&series->first_ranks);
    PyBuffer_Release(&series->codes);
}

static PyObject *float_at(const void *numbers, size_t at)
{
    return PyFloat_FromDouble(((const double *)numbers)[at]);
}

static PyObject *mean_between(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct borrowed series = {0};
    unsigned long long start, end;
    PyObject *mean = NULL;
    if (PyArg_ParseTuple(args, "O&KK", borrow, &series, &start, &end))
        mean = PyFloat_FromDouble(pz_mean_between(&series.ranked, start, end));
    release(&series);
    return mean;
}

static PyObject *bucket_means(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct borrowed series = {0};
    unsigned buckets;
    PyObject *list = NULL;
    if (PyArg_ParseTuple(args, "O&I", borrow, &series, &buckets) && check_buckets(buckets)) {
        double means[PZ_MOST_BUCKETS];
        pz_bucket_means(&series.ranked, buckets, means);
        list = pz_list_of(buckets, float_at, means);
    }
    release(&series);
    return list;
}

static PyObject *association_of(const struct pz_ranked *a, const struct pz_ranked *b,
                                const Py_buffer *weights, size_t buckets)
{
    bool fit = a->length == b->length &&
               (!weights->buf || (size_t)weights->len == a->length * sizeof(uint64_t));
    if (!fit)
        return PyErr_Format(PyExc_ValueError, "the series and their weights differ in length");
    struct pz_association association = {.buckets = buckets};
    if (buckets) {
        association.table = malloc(buckets * buckets * sizeof *association.table);
        if (!association.table)
            return PyErr_NoMemory();
    }
    pz_correlate(a, b, weights->buf, &association);
    PyObject *cells = pz_list_of(buckets * buckets, float_at, association.table);
    free(association.table);
    return Py_BuildValue("ddN", association.pearson, association.spearman, cells);
}

static PyObject *correlate(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct borrowed a = {0}, b = {0};
    Py_buffer weights = {0};
    unsigned buckets;
    PyObject *result = NULL;
    if (PyArg_ParseTuple(args, "O&O&z*I", borrow, &a, borrow, &b, &weights, &buckets) &&
        (!buckets || check_buckets(buckets)))
        result = association_of(&a.ranked, &b.ranked, &weights, buckets);
    release(&a);
    release(&b);
    PyBuffer_Release(&weights);
    return result;
}

/* ---- Text ---- */

/* Frees the bytes. */
static PyObject *text_of(struct pz_bytes *bytes)
{
    PyObject *text =
        bytes->failed ? PyErr_NoMemory()
                      : PyUnicode_DecodeUTF8(bytes->held.items, (Py_ssize_t)bytes->held.count, 0);
    pz_vector_free(&bytes->held);
    return text;
}

static PyObject *lay_out_heading(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *subject;
    unsigned long long calls, sampled_calls;
    int is_estimate;
    if (!PyArg_ParseTuple(args, "sKKp", &subject, &calls, &sampled_calls, &is_estimate))
        return NULL;
    struct pz_bytes out = {0};
    pz_lay_out_heading(&out, &(struct pz_heading){subject, calls, sampled_calls, is_estimate});
    return text_of(&out);
}

static PyObject *lay_out_cpu(PyObject *Py_UNUSED(module), PyObject *args)
{
    unsigned long long cpu, calls;
    int is_estimate;
    if (!PyArg_ParseTuple(args, "KKp", &cpu, &calls, &is_estimate))
        return NULL;
    struct pz_bytes out = {0};
    pz_lay_out_cpu(&out, cpu, calls, is_estimate);
    return text_of(&out);
}

static PyObject *lay_out_series(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct pz_series series;
    unsigned long long calls, all_calls;
    Py_buffer means;
    int is_size, is_estimate;
    if (!PyArg_ParseTuple(args, "sKKdy*pp", &series.name, &calls, &all_calls, &series.mean, &means,
                          &is_size, &is_estimate))
        return NULL;
    series.calls = calls;
    series.bucket_means = means.buf;
    series.buckets = (size_t)means.len / sizeof *series.bucket_means;
    series.is_size = is_size;
    series.is_estimate = is_estimate;
    struct pz_bytes out = {0};
    pz_lay_out_series(&out, &series, all_calls);
    PyBuffer_Release(&means);
    return text_of(&out);
}

static PyObject *lay_out_correlation(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *a, *b;
    struct pz_association association = {0};
    Py_buffer cells;
    unsigned buckets;
    if (!PyArg_ParseTuple(args, "ssddy*I", &a, &b, &association.pearson, &association.spearman,
                          &cells, &buckets))
        return NULL;
    if (buckets && (size_t)cells.len / sizeof(double) == (size_t)buckets * buckets) {
        association.table = cells.buf;
        association.buckets = buckets;
    }
    struct pz_bytes out = {0};
    pz_lay_out_correlation(&out, a, b, &association, PZ_DEFAULT_GAMMA);
    PyBuffer_Release(&cells);
    return text_of(&out);
}

/* ---- IREE's workgroups. The functions that return false have set an exception. ---- */

static PyObject *workgroup_event_place(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *label;
    if (!PyArg_ParseTuple(args, "s", &label))
        return NULL;
    return PyLong_FromLong(pz_workgroup_event_place(label));
}

static bool has_memory(bool succeeded)
{
    if (!succeeded)
        PyErr_NoMemory();
    return succeeded;
}

static bool add_event(struct pz_workgroups *workgroups, PyObject *item)
{
    const char *label, *full_name;
    Py_ssize_t ignored;
    return PyArg_ParseTuple(item, "ss#", &label, &full_name, &ignored) &&
           has_memory(pz_workgroups_add_event(workgroups, label, full_name));
}

static bool add_dispatch(struct pz_workgroups *workgroups, PyObject *item)
{
    const char *name;
    Py_ssize_t size;
    unsigned long long count, total_ns;
    if (!PyArg_ParseTuple(item, "s#KK", &name, &size, &count, &total_ns))
        return false;
    struct pz_dispatch *dispatch = pz_workgroups_add_dispatch(workgroups, name, (size_t)size);
    if (dispatch) {
        dispatch->workgroups = count;
        dispatch->total_ns = total_ns;
    }
    return has_memory(dispatch);
}

static bool add_thread(struct pz_workgroups *workgroups, PyObject *item)
{
    const char *name;
    Py_ssize_t size;
    Py_buffer given;
    if (!PyArg_ParseTuple(item, "s#y*", &name, &size, &given))
        return false;
    size_t row_bytes = pz_workgroup_columns(workgroups) * sizeof(int64_t);
    size_t count = (size_t)given.len / row_bytes;
    struct pz_workgroup_thread *thread = pz_workgroups_add_thread(workgroups, name, (size_t)size);
    int64_t *rows = thread ? pz_workgroups_add_rows(workgroups, thread, count) : NULL;
    if (rows)
        memcpy(rows, given.buf, count * row_bytes);
    PyBuffer_Release(&given);
    return has_memory(rows);
}

static bool add_each(struct pz_workgroups *workgroups, PyObject *items,
                     bool (*add)(struct pz_workgroups *, PyObject *))
{
    PyObject *iterator = PyObject_GetIter(items);
    if (!iterator)
        return false;
    for (PyObject *item; !PyErr_Occurred() && (item = PyIter_Next(iterator));) {
        add(workgroups, item);
        Py_DECREF(item);
    }
    Py_DECREF(iterator);
    return !PyErr_Occurred();
}

static void note(const char *message, void *notes)
{
    pz_add_printable(notes, message);
    pz_add_literal(notes, "\n");
}

static PyObject *report_on(struct pz_workgroups *workgroups)
{
    struct pz_printer printer = {.fd = -1};
    struct pz_bytes notes = {0};
    struct pz_error error = {0};
    PyThreadState *state = PyEval_SaveThread();
    if (pz_report_workgroups(workgroups, &printer, note, &notes))
        pz_write_workgroup_files(workgroups, &error);
    else
        printer.text.failed = true;
    PyEval_RestoreThread(state);
    return Py_BuildValue("NNy", text_of(&printer.text), text_of(&notes), error.message);
}

static PyObject *report_workgroups(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *events, *dispatches, *threads;
    int reached_size_limit;
    if (!PyArg_ParseTuple(args, "OOOp", &events, &dispatches, &threads, &reached_size_limit))
        return NULL;
    struct pz_workgroups workgroups = {.reached_size_limit = reached_size_limit};
    bool ok = add_each(&workgroups, events, add_event) &&
              add_each(&workgroups, dispatches, add_dispatch) &&
              add_each(&workgroups, threads, add_thread);
    PyObject *result = ok ? report_on(&workgroups) : NULL;
    pz_workgroups_free(&workgroups);
    return result;
}

int pz_py_add_statistics(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"mean_between", mean_between, METH_VARARGS, NULL},
        {"bucket_means", bucket_means, METH_VARARGS, NULL},
        {"correlate", correlate, METH_VARARGS, NULL},
        {"lay_out_heading", lay_out_heading, METH_VARARGS, NULL},
        {"lay_out_cpu", lay_out_cpu, METH_VARARGS, NULL},
        {"lay_out_series", lay_out_series, METH_VARARGS, NULL},
        {"lay_out_correlation", lay_out_correlation, METH_VARARGS, NULL},
        {"workgroup_event_place", workgroup_event_place, METH_VARARGS, NULL},
        {"report_workgroups", report_workgroups, METH_VARARGS, NULL},
        {0},
    };
    if (PyModule_AddFunctions(module, functions) < 0)
        return -1;
    return PyModule_AddIntConstant(module, "MOST_BUCKETS", PZ_MOST_BUCKETS);
}
