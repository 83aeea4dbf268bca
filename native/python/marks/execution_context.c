#include "python/marks/execution_context.h"

#include "python/marks/loaded_modules.h"
#include "python/marks/tasks.h"
#include "python/marks/threads.h"
#include "support/map.h"

enum { ORDINARY = 1, FRAMES_SEARCHED = 1024 };

/* No interpreter has this context, so every edge comes back to be settled. */
#define EVERY_EDGE UINT64_MAX

static _Thread_local struct {
    uintptr_t owner; /* a task's outermost coroutine frame, a greenlet, ORDINARY, or 0 at first */
    struct pz_mark base;
    uint64_t context;
    struct pz_task task;
    struct pz_map aside; /* pz_suspended, by owner */
    bool settling;
} strand;

bool pz_strands_are_current(const PyThreadState *state)
{
    return strand.context == pz_context(state);
}
void pz_strands_stay_current(const PyThreadState *state) { strand.context = pz_context(state); }
const struct pz_task *pz_strands_task(void) { return &strand.task; }

static uintptr_t outermost_coroutine(const pz_py_frame *frame)
{
    for (int left = FRAMES_SEARCHED; frame && !pz_frame_is_async(frame); frame = pz_caller(frame))
        if (!left--)
            return 0;
    const pz_py_frame *outermost = frame;
    for (; frame && pz_frame_is_resumable(frame); frame = pz_caller(frame))
        if (pz_frame_is_async(frame))
            outermost = frame;
    return (uintptr_t)outermost;
}

/* 0 if greenlets are not in use. */
static uintptr_t current_greenlet(void)
{
    PyObject *greenlet = pz_call_loaded("greenlet", "getcurrent");
    PyObject *parent = greenlet ? PyObject_GetAttrString(greenlet, "parent") : NULL;
    uintptr_t owner = !parent ? 0 : parent == Py_None ? ORDINARY : (uintptr_t)greenlet;
    /* A context is made on first use, which would look like a switch. */
    if (parent)
        Py_XDECREF(PyContext_CopyCurrent());
    Py_XDECREF(parent);
    Py_XDECREF(greenlet);
    return owner;
}

static void put_aside(struct pz_mark base)
{
    struct pz_suspended calls = {0};
    pz_private_suspend_above(base, PZ_UNSEEN, &calls);
    struct pz_suspended *kept = calls.count ? malloc(sizeof *kept) : NULL;
    if (kept && pz_map_put(&strand.aside, strand.owner ? strand.owner : ORDINARY, kept)) {
        *kept = calls;
    } else {
        free(kept);
        pz_private_abandon(&calls);
    }
}

static void take_up(void)
{
    struct pz_suspended *calls = pz_map_take(&strand.aside, strand.owner);
    if (calls) {
        pz_private_resume(0, 0, calls);
        pz_private_abandon(calls);
        free(calls);
    }
    if (!strand.aside.count)
        pz_map_free(&strand.aside);
}

/* Returns whether a coroutine is running. */
static bool switch_strands(PyThreadState *state)
{
    bool same_context = pz_strands_are_current(state);
    uintptr_t coroutine = outermost_coroutine(pz_frame(state));
    if (!same_context || coroutine != strand.owner) {
        uintptr_t greenlet = current_greenlet();
        uintptr_t owner = coroutine ? coroutine : greenlet ? greenlet : ORDINARY;
        /* Ordinary code runs on beneath the coroutines that it drives, but not beneath greenlets.
         */
        if ((owner != strand.owner || !same_context) && (greenlet || strand.owner > ORDINARY))
            put_aside(greenlet ? (struct pz_mark){0} : strand.base);
        strand.owner = owner;
        strand.task = (struct pz_task){0};
        if (coroutine)
            pz_describe_current_task(&strand.task);
        pz_private_set_task(&strand.task);
        strand.base = pz_private_mark();
        take_up();
    }
    pz_private_set_task(&strand.task);
    pz_strands_stay_current(state);
    return coroutine;
}

uint64_t pz_settle(PyThreadState *state)
{
    bool every_edge = true;
    /* A finaliser, or the collector's own zone, can interrupt this. */
    if (!strand.settling) {
        strand.settling = true;
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        if (!pz_private_set_context(EVERY_EDGE))
            pz_name_this_thread();
        /* A coroutine can hand control back to its driver with no change of context. */
        every_edge = !pz_enter_current_step() && switch_strands(state);
        pz_forgive();
        PyErr_Restore(type, value, traceback);
        strand.settling = false;
    }
    uint64_t context = every_edge ? EVERY_EDGE : pz_context(state);
    pz_private_set_context(context);
    return context;
}
