/* Works out which task or coroutine is running, and swaps the thread's open calls to match. */

#include "python/marks/execution_context.h"

#include "allocations/own.h"
#include "python/marks/asyncio_tasks.h"
#include "python/marks/greenlets.h"
#include "python/marks/loaded_modules.h"
#include "python/marks/tasks.h"
#include "python/marks/threads.h"
#include "python/marks/unseen_coroutines.h"

/* The interpreter never has this context version, so the recorder sends every probe back here. */
#define SYNC_AT_EVERY_PROBE UINT64_MAX

/* From Python 3.12 asyncio.Task() can start a task in the middle of a step, past every hook. */
enum { HAS_EAGER_TASKS = PY_VERSION_HEX >= 0x030c0000 };

/* The context version when this thread last synced outside the steps that the hooks see. */
static _Thread_local uint64_t synced_version;

bool pz_context_is_unchanged(const PyThreadState *state)
{
    return synced_version == pz_context_version(state);
}

void pz_accept_context_version(const PyThreadState *state)
{
    synced_version = pz_context_version(state);
}

struct pz_task_place pz_running_task_place(void)
{
    if (pz_entered_coroutine() && !pz_is_in_task_step())
        return pz_coroutine_place();
    return pz_place_of_step(pz_entered_task_step());
}

/* Begins a step of an asyncio task that no hook has seen begin. If the task `may_be_new`, it is
 * known to be starting unless it has a state. */
static void notice_step(PyObject *task, uint64_t version, bool may_be_new)
{
    pz_task_state *state = pz_task_state_find(task);
    if (!state) {
        state = pz_task_state_find_or_make(task);
        if (!state)
            return;
        if (may_be_new)
            pz_link_task(state);
    }
    pz_describe_asyncio_task(state, task);
    state->place.context = pz_context_address(pz_thread_state());
    pz_task_table_set_running(state->place);
    /* The step may linger for ever, so it must not keep the task alive. */
    struct pz_task_step *step = pz_begin_task_step(PZ_NOTICED_STEP, NULL, state);
    if (step)
        step->version = version;
}

/* Finds what is running, given that the context version has changed in one of asyncio's steps. That
 * step may be over, or in a greenlet that has been left, or another may have begun inside it. */
static void check_task_step(uint64_t version)
{
    bool was_noticed = pz_current_task_step->kind == PZ_NOTICED_STEP;
    pz_end_noticed_step();
    if (pz_is_in_task_step())
        pz_follow_greenlets(version);
    struct pz_task_step *step = pz_current_task_step;
    if (!pz_is_in_task_step() || step->kind == PZ_SPAWN_STEP)
        return;
    if (step->kind == PZ_LOOP_STEP && !HAS_EAGER_TASKS) {
        step->version = version;
        return;
    }
    PyObject *task = pz_running_asyncio_task();
    if (step->kind == PZ_ADOPTED_STEP && task != step->task)
        pz_end_task_step(step, PZ_UNSEEN);
    else if (task && task != step->task)
        notice_step(task, version, !was_noticed);
    else
        step->version = version;
    Py_XDECREF(task);
}

/* Follows any switch that has happened outside asyncio's steps. Returns whether a coroutine is
 * running that is in no task of asyncio's. */
static bool follow_switch(PyThreadState *state, uint64_t version)
{
    uintptr_t coroutine = pz_outermost_coroutine(pz_frame(state));
    bool lacks_place = !pz_coroutine_place().root && pz_tasks_are_sampled();
    if (coroutine && coroutine == pz_entered_coroutine() && version == synced_version &&
        !lacks_place) {
        pz_sample_task_at(pz_coroutine_place());
        return true;
    }

    pz_leave_coroutine();
    if (version != synced_version)
        pz_follow_greenlets(version);
    pz_accept_context_version(state);
    PyObject *task = coroutine && !pz_is_in_task_step() ? pz_running_asyncio_task() : NULL;
    if (task) {
        notice_step(task, synced_version, false);
        Py_DECREF(task);
    }
    pz_enter_task_step();
    if (pz_is_in_task_step())
        return false;
    if (coroutine)
        pz_enter_coroutine(coroutine);
    else
        pz_task_table_set_running(pz_untraced_greenlet_place());
    return coroutine != 0;
}

/* Returns whether every probe must sync. That is so while a coroutine runs outside asyncio's steps,
 * since it can hand control back to its driver with no change of version. */
static bool sync_calls(PyThreadState *state)
{
    uint64_t version = pz_context_version(state);
    if (pz_is_in_task_step() && pz_current_task_step->version != version)
        check_task_step(version);
    if (!pz_is_in_task_step())
        return follow_switch(state, version);
    pz_enter_task_step();
    return false;
}

uint64_t pz_sync_context(PyThreadState *state)
{
    PZ_OWN_ALLOCATIONS;
    bool at_every_probe = true;
    if (!pz_is_syncing) {
        pz_is_syncing = true;
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        bool thread_is_named = pz_private_set_context(SYNC_AT_EVERY_PROBE);
        if (!thread_is_named)
            pz_name_this_thread();
        at_every_probe = sync_calls(state);
        pz_discard_error();
        PyErr_Restore(type, value, traceback);
        pz_is_syncing = false;
    }
    uint64_t version = at_every_probe ? SYNC_AT_EVERY_PROBE : pz_context_version(state);
    pz_private_set_context(version);
    return version;
}
