/* Converts between Python and plans: a list of events in, and dictionaries out. */

#include "python/meters/plans.h"

#include "counters/request.h"
#include "python/refusal.h"

/* For an unknown event the message is only its name, to which Python adds suggestions. */
static void raise_parse_error(const struct pz_error *error)
{
    if (error->number != ENOENT) {
        pz_raise_refusal(error);
        return;
    }
    PyObject *name = PyUnicode_DecodeFSDefault(error->message);
    if (name)
        PyErr_SetObject(PyExc_LookupError, name);
    Py_XDECREF(name);
}

struct pz_plan *pz_new_plan(const char *list)
{
    struct pz_plan *plan = calloc(1, sizeof *plan);
    if (!plan) {
        PyErr_NoMemory();
        return NULL;
    }
    /* Resolving a name may run perf, so other threads are let run meanwhile. */
    struct pz_error error;
    PyThreadState *state = PyEval_SaveThread();
    bool valid = pz_request_events(plan, list, &error);
    PyEval_RestoreThread(state);
    if (!valid) {
        free(plan);
        raise_parse_error(&error);
        return NULL;
    }
    return plan;
}

void pz_append_item(PyObject **list, PyObject *item)
{
    if (*list && (!item || PyList_Append(*list, item)))
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *encoding_object(const struct pz_encoding *encoding)
{
    return Py_BuildValue("IKKKI", encoding->type, (unsigned long long)encoding->config[0],
                         (unsigned long long)encoding->config[1],
                         (unsigned long long)encoding->config[2], encoding->bp_type);
}

/* Lists the PMUs that count the event, if the thread loses time on the other kinds of core. */
static PyObject *only_on_object(const struct pz_plan *plan, size_t number)
{
    PyObject *names = PyList_New(0);
    if (!pz_is_on_some_cores(plan, number))
        return names;
    for (size_t pmu = 0; names && pmu < plan->pmus.count; pmu++)
        if (pz_counts_on(&plan->of[number].cores, pmu))
            pz_append_item(&names, PyUnicode_DecodeFSDefault(plan->pmus.items[pmu].name));
    return names;
}

/* Returns the RawEvent for the plan's event of that index. */
static PyObject *event_object(const struct pz_plan *plan, size_t number)
{
    const struct pz_event *event = &plan->events.items[number];
    PyObject *encodings = PyList_New(0);
    for (size_t at = 0; encodings && at < event->encoding_count; at++)
        pz_append_item(&encodings, encoding_object(&event->encodings[at]));
    /* A hardware group's time slot serves as its number. */
    uint32_t time_slot = pz_time_slot_of(plan, number);
    /* clang-format off */
    return Py_BuildValue("{sNsNsNsNsNsdsNsNsNsisi}",
        "label", PyUnicode_DecodeUTF8(event->label, (Py_ssize_t)strlen(event->label), "surrogateescape"),
        "name", PyUnicode_DecodeFSDefault(event->name),
        "problem", PyUnicode_DecodeFSDefault(event->problem),
        "encodings", encodings,
        "only_on", only_on_object(plan, number),
        "fractional_scale", event->fractional_scale,
        "unit", PyUnicode_DecodeFSDefault(event->unit),
        "user", PyBool_FromLong(event->modes & PZ_MODE_USER),
        "kernel", PyBool_FromLong(event->modes & PZ_MODE_KERNEL),
        "event_set", pz_event_set_of(plan, number),
        "group", time_slot == PZ_NO_SLOT ? 0 : (int)time_slot);
    /* clang-format on */
}

static void add_warning(const char *sentence, void *listener)
{
    PyObject **list = listener;
    if (*list)
        pz_append_item(list, PyUnicode_DecodeFSDefault(sentence));
}

PyObject *pz_plan_object(const struct pz_plan *plan)
{
    PyObject *events = PyList_New(0), *warnings = PyList_New(0);
    for (size_t at = 0; events && at < plan->events.count; at++)
        pz_append_item(&events, event_object(plan, at));
    pz_plan_report_problems(plan, add_warning, &warnings);
    return Py_BuildValue("{sNsNsisN}", "events", events, "warnings", warnings, "event_sets",
                         plan->event_sets, "by_register", PyBool_FromLong(plan->by_register));
}
