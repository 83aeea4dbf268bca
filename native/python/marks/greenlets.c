/* Gives each greenlet a state, and follows the switches between them. */

#include "python/marks/greenlets.h"

#include "allocations/own.h"
#include "python/marks/greenlet_tracer.h"
#include "python/marks/loaded_modules.h"
#include "python/marks/tasks.h"
#include "python/marks/unseen_coroutines.h"

enum name { PARENT, DEAD, VALUE, GR_FRAME };

static const char *const spellings[] = {
    [PARENT] = "parent",
    [DEAD] = "dead",
    [VALUE] = "value",
    [GR_FRAME] = "gr_frame",
};

static PyObject *names[pz_length(spellings)];

_Thread_local bool pz_is_syncing;

static _Thread_local struct {
    struct pz_task_step *step; /* the thread's greenlet step, or NULL */
    uint64_t version;          /* the context version just after the last switch that was seen */
    bool has_added_tracer;     /* If another has taken its place since, that one is left there. */
    bool is_traced;
} running;

bool pz_greenlets_ready(void) { return pz_intern_all(names, spellings, pz_length(spellings)); }

/* ---- States ---- */

void pz_give_greenlet_state(PyObject *greenlet, pz_task_state *state)
{
    /* A switch replaces all of the thread's calls, so only a link needs an id to be recorded. */
    if (!state->task.record.spawner)
        state->task.id = 0;
    state->place.greenlet = (uintptr_t)greenlet;
    pz_task_state_attach(greenlet, state);
}

/* Each of the next two returns a new reference, or NULL. */

static pz_task_state *state_of(PyObject *greenlet)
{
    pz_task_state *state = pz_task_state_find(greenlet);
    if (state)
        return state;
    state = pz_task_state_new();
    if (state)
        pz_give_greenlet_state(greenlet, state);
    return state;
}

static pz_task_state *state_of_main(PyObject *greenlet)
{
    PyObject *root = Py_NewRef(greenlet), *parent;
    while ((parent = pz_optional_attribute(root, names[PARENT])) && parent != Py_None)
        Py_SETREF(root, parent);
    Py_XDECREF(parent);
    pz_task_state *state = state_of(root);
    Py_DECREF(root);
    if (state)
        state->place.is_main_greenlet = true;
    return state;
}

/* A hub is started by whichever greenlet first waits, and then serves them all. Eventlet's cannot
 * be told from other greenlets. */
static bool may_be_hub(PyObject *greenlet)
{
    PyObject *hub = pz_loaded_attribute("gevent.hub", "Hub");
    bool is_hub = hub && PyType_Check(hub) && PyObject_TypeCheck(greenlet, (PyTypeObject *)hub);
    Py_XDECREF(hub);
    PyObject *get_hub = is_hub ? NULL : pz_loaded_attribute("eventlet.hubs", "get_hub");
    Py_XDECREF(get_hub);
    return is_hub || get_hub;
}

/* The greenlet's stack shows no coroutine, so the sampler knows it by the task's context. */
static pz_task_state *work_for_task(PyObject *greenlet, const struct pz_task_step *step)
{
    if (step->state && step->state->place.root) {
        step->state->place.context = pz_context_address(pz_thread_state());
        pz_task_table_set_running(step->state->place);
    }
    pz_task_state_attach(greenlet, running.step->state);
    return (pz_task_state *)Py_NewRef(running.step->state);
}

/* A greenlet that has no state as it starts was not spawned by gevent. It belongs to the call or
 * the asyncio task that first switches to it. */
static pz_task_state *state_of_target(PyObject *target)
{
    pz_task_state *state = pz_task_state_find(target);
    if (state)
        return state;
    const struct pz_task_step *step = pz_current_task_step;
    bool is_in_task =
        pz_is_in_task_step() && step->kind != PZ_NOTICED_STEP && (step->task || step->state);
    bool is_starting = !pz_frame(pz_thread_state());
    if (!is_starting || !(is_in_task || pz_private_has_open_calls()) || may_be_hub(target))
        return state_of(target);
    if (is_in_task)
        return work_for_task(target, step);

    state = pz_task_state_new();
    if (!state)
        return NULL;
    /* A greenlet with no call of its own may be a scheduler, which starts others for anyone. */
    if (step != running.step || pz_private_mark().call)
        pz_link_task(state);
    pz_give_greenlet_state(target, state);
    return state;
}

/* ---- Switches ---- */

/* Finds the outermost frame of a greenlet that has just been left, for the sampler. */
static void learn_place(pz_task_state *state, PyObject *greenlet)
{
    PyObject *frame = pz_optional_attribute(greenlet, names[GR_FRAME]);
    while (frame && PyFrame_Check(frame)) {
        state->place.root = pz_frame_of_object((PyFrameObject *)frame);
        Py_SETREF(frame, (PyObject *)PyFrame_GetBack((PyFrameObject *)frame));
    }
    Py_XDECREF(frame);
    pz_discard_error();
}

static void finish_if_dead(PyObject *greenlet)
{
    PyObject *dead = pz_optional_attribute(greenlet, names[DEAD]);
    /* A greenlet of gevent's that was killed has the exception as its value. */
    PyObject *value = dead == Py_True ? pz_optional_attribute(greenlet, names[VALUE]) : NULL;
    bool was_killed = value && strcmp(Py_TYPE(value)->tp_name, "GreenletExit") == 0;
    if (dead == Py_True)
        pz_finish_task(running.step, was_killed ? PZ_CANCELLED : PZ_OK);
    Py_XDECREF(value);
    Py_XDECREF(dead);
}

/* Makes that greenlet the running one, after a switch that may have happened at any time. */
static void catch_up(pz_task_state *state)
{
    pz_leave_coroutine();
    pz_switch_greenlet_step(running.step, (pz_task_state *)Py_NewRef(state), PZ_UNSEEN);
}

static void follow_switch(PyObject *origin, PyObject *target)
{
    pz_task_state *left = state_of(origin);
    if (left && left != running.step->state)
        catch_up(left);
    pz_task_state *next = left ? state_of_target(target) : NULL;
    if (next && next != left) {
        pz_leave_coroutine();
        if (!left->place.root && pz_tasks_are_sampled() && pz_private_has_open_calls())
            learn_place(left, origin);
        if (left->task_call == PZ_TASK_CALL_IS_OPEN)
            finish_if_dead(origin);
        pz_switch_greenlet_step(running.step, (pz_task_state *)Py_NewRef(next), PZ_AWAITS);
    }
    Py_XDECREF(next);
    Py_XDECREF(left);
}

static void on_switch(PyObject *origin, PyObject *target)
{
    /* A collection can start inside perfzone's own work, and a finaliser can then switch. */
    pz_tally_resume(false);
    /* One switch is heard twice if a tracer of the program's is between two of ours. */
    uint64_t version = pz_context_version(pz_thread_state());
    if (!running.step || pz_is_syncing || version == running.version)
        return;
    PZ_OWN_ALLOCATIONS;
    pz_is_syncing = true;
    running.version = version;
    follow_switch(origin, target);
    pz_is_syncing = false;
}

/* ---- Tracing ---- */

/* Adds the tracer, given the present one, and finds the running greenlet. */
static void start_following(enum pz_tracer tracer, bool may_have_switched)
{
    /* With only the public API, the tracer is one that just changes the context version. */
    bool adds_tracer = !PZ_PUBLIC_API_ONLY && tracer != PZ_OUR_TRACER &&
                       (tracer == PZ_NO_TRACER || !running.has_added_tracer);
    if (adds_tracer)
        pz_add_greenlet_tracer(on_switch);
    running.is_traced = adds_tracer || (!PZ_PUBLIC_API_ONLY && tracer == PZ_OUR_TRACER);
    if (running.is_traced)
        running.has_added_tracer = true;

    PyObject *greenlet = pz_running_greenlet();
    pz_task_state *first = greenlet && !running.step ? state_of_main(greenlet) : NULL;
    if (first)
        running.step = pz_add_greenlet_step(first);
    pz_task_state *state = greenlet && running.step ? state_of(greenlet) : NULL;
    if (state && (state != running.step->state || may_have_switched))
        catch_up(state);
    Py_XDECREF(state);
    Py_XDECREF(greenlet);
    /* A contextvars.Context is made on first use, which would look like a switch. */
    if (!running.is_traced)
        Py_XDECREF(PyContext_CopyCurrent());
}

void pz_follow_greenlets(uint64_t version)
{
    if (version == running.version)
        return;
    enum pz_tracer tracer = pz_greenlet_tracer();
    bool has_seen_all = running.is_traced && tracer == PZ_OUR_TRACER;
    if (tracer != PZ_NO_GREENLETS)
        start_following(tracer, !has_seen_all);
}

struct pz_task_place pz_untraced_greenlet_place(void)
{
    return pz_place_of_step(running.is_traced ? NULL : running.step);
}

PyObject *pz_py_trace_greenlets(PyObject *Py_UNUSED(module), PyObject *is_wanted)
{
    running.has_added_tracer = false;
    if (is_wanted != Py_True) {
        pz_remove_greenlet_tracer();
    } else if (!pz_is_syncing) {
        pz_is_syncing = true;
        start_following(pz_greenlet_tracer(), false);
        pz_discard_error();
        pz_is_syncing = false;
    }
    Py_RETURN_NONE;
}
