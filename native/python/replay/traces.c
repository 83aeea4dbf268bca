/* Runs the two replays that write a trace, and passes its bytes to Python. */

#include "python/replay/traces.h"

#include "export/timeline.h"
#include "python/replay/contents.h"
#include "python/replay/job.h"

struct output {
    struct pz_trace trace;
    PyObject *write, *list_name;
};

/* Calls function(number, bytes). Returns its integer result, 0 for None, or -1 on failure. Replay
 * runs without the GIL, so an exception stays set until it has stopped. */
static int64_t call_back(PyObject *function, uint64_t number, const char *bytes, size_t size)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = NULL;
    if (!PyErr_Occurred())
        result = PyObject_CallFunction(function, "Ky#", (unsigned long long)number, bytes,
                                       (Py_ssize_t)size);
    int64_t answer = -1;
    if (result)
        answer = result == Py_None ? 0 : PyLong_AsLongLong(result);
    Py_XDECREF(result);
    PyGILState_Release(state);
    return answer;
}

static bool write_bytes(struct pz_trace *trace, uint64_t track, const struct pz_bytes *bytes)
{
    return call_back(((struct output *)trace)->write, track, bytes->held.items,
                     bytes->held.count) >= 0;
}

static int64_t list_name(struct pz_trace *trace, struct pz_label name)
{
    return call_back(((struct output *)trace)->list_name, 0, name.text, name.size);
}

static bool take_events(struct pz_args *args, PyObject *events)
{
    args->event_count = pz_min((size_t)PyTuple_GET_SIZE(events), pz_length(args->events));
    for (size_t at = 0; at < args->event_count; at++) {
        struct pz_shown_event *event = &args->events[at];
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(events, at), "s#II", &event->label.text,
                              &event->label.size, &event->slot, &event->lost_slot))
            return false;
    }
    return true;
}

/* Writes the process's name and frames, and then its calls, in the second replay. */
static bool write_slices(struct pz_job *job, struct pz_timeline *timeline, struct pz_trace *trace,
                         struct pz_label name)
{
    /* The tracks take their names from the first replay, so it has to outlive the second. */
    struct pz_replay first = job->replay;
    job->replay = (struct pz_replay){0};
    struct pz_window span = job->is_excerpt ? job->excerpt.span : job->window;
    span.from_ns = pz_max(span.from_ns, job->window.from_ns);
    span.to_ns = pz_min(span.to_ns, job->window.to_ns);
    pz_timeline_start(timeline, &first, trace, name);
    if (!pz_timeline_add_frames(timeline, &job->reader, span))
        pz_py_read_failed();
    bool ok = !PyErr_Occurred();
    if (ok)
        ok = pz_job_play(job, &timeline->sink);
    pz_replay_free(&first);
    return ok;
}

static const struct pz_trace_format *format_named(const char *name)
{
    if (!strcmp(name, "perfetto"))
        return &pz_perfetto;
    if (!strcmp(name, "speedscope"))
        return &pz_speedscope;
    return &pz_chrome;
}

PyObject *pz_py_trace(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *reading, *events;
    const char *format;
    int collector_has_alias;
    struct pz_label name = {0};
    struct output output = {.trace = {.write = write_bytes, .list_name = list_name}};
    struct pz_trace *trace = &output.trace;
    if (!PyArg_ParseTuple(args, "Os(s#KKK)O!pOO", &reading, &format, &name.text, &name.size,
                          &trace->pid, &trace->shift_ns, &trace->next_number, &PyTuple_Type,
                          &events, &collector_has_alias, &output.write, &output.list_name))
        return NULL;
    trace->format = format_named(format);
    struct pz_job job = {.plays = 2};
    struct pz_timeline timeline;
    pz_timeline_init(&timeline, &job.reader.catalog);
    timeline.args.collector_has_alias = collector_has_alias;
    bool ok = pz_job_open(&job, reading);
    if (ok)
        ok = take_events(&timeline.args, events);
    if (ok)
        ok = pz_job_play(&job, &timeline.sink);
    if (ok)
        ok = write_slices(&job, &timeline, trace, name);
    pz_timeline_free(&timeline);
    if (trace->failed && !PyErr_Occurred())
        PyErr_NoMemory();
    PyObject *contents = NULL;
    if (ok && !trace->failed)
        contents = Py_BuildValue("KK", trace->next_number, timeline.slices);
    return pz_job_finish(&job, contents);
}
