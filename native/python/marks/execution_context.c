/* Works out which coroutine or greenlet is running, and swaps the thread's open calls to match. */

#include "python/marks/execution_context.h"

#include "python/marks/loaded_modules.h"
#include "python/marks/tasks.h"
#include "python/marks/threads.h"
#include "support/map.h"

/* An execution context is identified by the address of its outermost coroutine's frame, or of its
 * greenlet, or else by one of these. */
enum {
    NO_CONTEXT = 0,
    MAIN_CONTEXT = 1, /* code that is in no coroutine, and in no greenlet but the main one */
};

/* The interpreter never has this context version, so the recorder sends every probe back here. */
#define SYNC_AT_EVERY_PROBE UINT64_MAX

/* The execution context that this thread was in when it last synced, and those that it has left. */
static _Thread_local struct {
    uintptr_t id;               /* NO_CONTEXT before the first sync */
    struct pz_mark base;        /* where this context's calls start on the recorder's stack */
    uint64_t version;           /* as pz_context_version() gave it */
    struct pz_task task;        /* with no id outside an asyncio task */
    struct pz_task_place place; /* all zero unless stacks are sampled */
    struct pz_map suspended;    /* pz_waiting_calls for each context with open calls, by id */
    bool is_syncing;
} current;

bool pz_context_is_unchanged(const PyThreadState *state)
{
    return current.version == pz_context_version(state);
}

void pz_accept_context_version(const PyThreadState *state)
{
    current.version = pz_context_version(state);
}

const struct pz_task *pz_context_task(void) { return &current.task; }

struct pz_task_place pz_running_task_place(void)
{
    const struct pz_task_step *step = pz_entered_task_step();
    return step ? step->state->place : current.place;
}

/* Returns the id of the running greenlet, or NO_CONTEXT if greenlets are not in use. It also gives
 * the greenlet's address. */
static uintptr_t current_greenlet(uintptr_t *address)
{
    PyObject *greenlet = pz_call_loaded("greenlet", "getcurrent");
    *address = (uintptr_t)greenlet;
    if (!greenlet)
        return NO_CONTEXT;
    uintptr_t id = NO_CONTEXT;
    PyObject *parent = PyObject_GetAttrString(greenlet, "parent");
    if (parent) {
        id = parent == Py_None ? MAIN_CONTEXT : (uintptr_t)greenlet;
        /* A contextvars.Context is made on first use, which would look like a switch, so have it
         * made now. */
        Py_XDECREF(PyContext_CopyCurrent());
        Py_DECREF(parent);
    }
    Py_DECREF(greenlet);
    return id;
}

/* Takes the calls above `base` off the thread, and keeps them for the context that is being left.
 */
static void suspend_calls(struct pz_mark base)
{
    struct pz_waiting_calls left = {0};
    pz_private_suspend_above(base, PZ_UNSEEN, &left.calls);
#if PZ_PUBLIC_API_ONLY
    if (left.calls.count && current.task.id)
        pz_warn_of_shortfall(PZ_CANNOT_SEE_BLOCK);
#endif
    uintptr_t id = current.id == NO_CONTEXT ? MAIN_CONTEXT : current.id;
    struct pz_waiting_calls *kept = left.calls.count ? malloc(sizeof *kept) : NULL;
    if (kept && pz_map_put(&current.suspended, id, kept)) {
        *kept = left;
        kept->hold = pz_task_table_keep_running();
    } else {
        free(kept);
        pz_waiting_calls_abandon(&left);
    }
}

/* Puts back on the thread any calls that were kept for the context that has just been entered. */
static void resume_calls(void)
{
    struct pz_waiting_calls *kept = pz_map_take(&current.suspended, current.id);
    if (kept) {
        pz_private_resume(0, 0, &kept->calls);
        pz_waiting_calls_abandon(kept);
        free(kept);
    }
    if (!current.suspended.count)
        pz_map_free(&current.suspended);
}

/* Says where the running context is, once it has become the current one. */
static struct pz_task_place find_place(uintptr_t coroutine, uintptr_t greenlet)
{
    if (!pz_tasks_are_sampled() || (!coroutine && !greenlet))
        return (struct pz_task_place){0};
    const PyThreadState *state = pz_thread_state();
    if (coroutine)
        return (struct pz_task_place){.root = coroutine, .context = pz_context_address(state)};
    const pz_py_frame *root = NULL;
    for (const pz_py_frame *frame = pz_frame(state); frame; frame = pz_caller(frame))
        root = frame;
    return (struct pz_task_place){.root = (uintptr_t)root,
                                  .greenlet = greenlet,
                                  .is_main_greenlet = current.id == MAIN_CONTEXT};
}

/* Makes the running context the current one. `coroutine` is what pz_outermost_coroutine() found. */
static void switch_context(uintptr_t coroutine, bool same_version)
{
    uintptr_t greenlet_address;
    uintptr_t greenlet = current_greenlet(&greenlet_address);
    uintptr_t id = MAIN_CONTEXT;
    if (coroutine)
        id = coroutine;
    else if (greenlet)
        id = greenlet;

    /* The main context's calls stay open beneath the coroutines that it drives, but a greenlet
     * replaces the whole stack. */
    if (id != current.id || !same_version) {
        if (greenlet)
            suspend_calls((struct pz_mark){0});
        else if (current.id > MAIN_CONTEXT)
            suspend_calls(current.base);
    }

    current.id = id;
    current.task = (struct pz_task){0};
    if (coroutine)
        pz_describe_current_task(&current.task);
    current.place = find_place(coroutine, greenlet_address);
    current.task.sampled = pz_sampled_task_at(current.place);
    pz_task_table_set_running(current.place);
    pz_private_set_task(&current.task);
    current.base = pz_private_mark();
    resume_calls();
}

/* Follows any switch that has happened since the last sync. Returns whether a coroutine is running.
 */
static bool follow_switch(PyThreadState *state)
{
    bool same_version = pz_context_is_unchanged(state);
    uintptr_t coroutine = pz_outermost_coroutine(pz_frame(state));
    bool lacks_place = !current.place.root && pz_tasks_are_sampled();
    if (!same_version || coroutine != current.id || lacks_place)
        switch_context(coroutine, same_version);
    pz_private_set_task(&current.task);
    pz_accept_context_version(state);
    return coroutine != NO_CONTEXT;
}

uint64_t pz_sync_context(PyThreadState *state)
{
    bool at_every_probe = true;
    /* A finaliser, or the garbage collector's own zone, can interrupt a sync and start another. */
    if (!current.is_syncing) {
        current.is_syncing = true;
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        bool thread_is_named = pz_private_set_context(SYNC_AT_EVERY_PROBE);
        if (!thread_is_named)
            pz_name_this_thread();
        /* Outside a task's step, a coroutine can hand control back to its driver with no change of
         * version, so every probe must look again while one is running. */
        if (pz_enter_task_step())
            at_every_probe = false;
        else
            at_every_probe = follow_switch(state);
        pz_discard_error();
        PyErr_Restore(type, value, traceback);
        current.is_syncing = false;
    }
    uint64_t version = at_every_probe ? SYNC_AT_EVERY_PROBE : pz_context_version(state);
    pz_private_set_context(version);
    return version;
}
