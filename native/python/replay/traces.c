#include "python/replay/traces.h"

#include "export/timeline.h"
#include "python/replay/job.h"

struct output {
    struct pz_trace trace;
    PyObject *write, *list_name;
};

/* Replay runs without the GIL. An exception stays set until it has stopped. */
static int64_t call_back(PyObject *function, uint64_t number, const char *bytes, size_t size)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyErr_Occurred()
                           ? NULL
                           : PyObject_CallFunction(function, "Ky#", (unsigned long long)number,
                                                   bytes, (Py_ssize_t)size);
    int64_t answer = !result ? -1 : result == Py_None ? 0 : PyLong_AsLongLong(result);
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

static bool write_trace(struct pz_job *job, struct pz_timeline *timeline, struct pz_trace *trace,
                        struct pz_label name)
{
    struct pz_vector frames = {0};
    bool ok = pz_job_play(job, &timeline->sink) && pz_job_read_frames(job, &frames);
    struct pz_replay first = job->replay;
    job->replay = (struct pz_replay){0};
    if (ok) {
        struct pz_window span = job->is_excerpt ? job->excerpt.span : job->window;
        pz_timeline_start(timeline, &first, trace, name);
        pz_timeline_add_frames(timeline, &frames,
                               (struct pz_window){pz_max(span.from_ns, job->window.from_ns),
                                                  pz_min(span.to_ns, job->window.to_ns)});
        ok = !PyErr_Occurred() && pz_job_play(job, &timeline->sink);
    }
    pz_vector_free(&frames);
    pz_replay_free(&first);
    return ok;
}

PyObject *pz_py_trace(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *reading, *events;
    const char *format;
    struct pz_label name = {0};
    struct output output = {.trace = {.write = write_bytes, .list_name = list_name}};
    struct pz_trace *trace = &output.trace;
    if (!PyArg_ParseTuple(args, "Os(s#KKK)O!OO", &reading, &format, &name.text, &name.size,
                          &trace->pid, &trace->shift_ns, &trace->next_number, &PyTuple_Type,
                          &events, &output.write, &output.list_name))
        return NULL;
    trace->format = !strcmp(format, "perfetto")     ? &pz_perfetto
                    : !strcmp(format, "speedscope") ? &pz_speedscope
                                                    : &pz_chrome;
    struct pz_job job = {.plays = 2};
    struct pz_timeline timeline;
    pz_timeline_init(&timeline, &job.reader.catalog);
    bool ok = pz_job_open(&job, reading) && take_events(&timeline.args, events) &&
              write_trace(&job, &timeline, trace, name);
    pz_timeline_free(&timeline);
    if (trace->failed && !PyErr_Occurred())
        PyErr_NoMemory();
    return pz_job_finish(&job, ok && !trace->failed
                                   ? Py_BuildValue("KK", trace->next_number, timeline.slices)
                                   : NULL);
}
