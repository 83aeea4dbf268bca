/* Begins and ends steps, and moves each task's open calls on and off the thread to match. */

#include "python/marks/tasks.h"

#include <pthread.h>

#include "python/marks/asyncio_tasks.h"
#include "python/marks/own_memory.h"

_Thread_local struct pz_task_step *pz_current_task_step;

static void free_step(struct pz_task_step *step)
{
    Py_XDECREF(step->task);
    Py_XDECREF(step->state);
    Py_XDECREF(step->parked_in);
    PyMem_Free(step);
}

/* ---- Steps that outlive their thread ---- */

/* Nothing ends a thread's greenlet step, or its last noticed one. It has no GIL as it exits, so it
 * leaves those in this list for another thread to free. */
static struct pz_task_step *orphans;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static bool has_exit_key;

static void leave_orphans(void *Py_UNUSED(value))
{
    while (pz_current_task_step) {
        struct pz_task_step *step = pz_current_task_step;
        pz_current_task_step = step->outer;
        step->outer = pz_load(&orphans);
        while (!__atomic_compare_exchange_n(&orphans, &step->outer, step, true, __ATOMIC_RELEASE,
                                            __ATOMIC_RELAXED))
            continue;
    }
}

static void make_exit_key(void)
{
    has_exit_key = pthread_key_create(&exit_key, leave_orphans) == 0;
}

/* Sees to it that this thread's steps will be freed, and frees those of threads that have exited.
 */
static void watch_thread_exit(void)
{
    pthread_once(&once, make_exit_key);
    if (has_exit_key)
        pthread_setspecific(exit_key, &orphans);
    if (!pz_load(&orphans))
        return;
    struct pz_task_step *step = __atomic_exchange_n(&orphans, NULL, __ATOMIC_ACQUIRE);
    while (step) {
        struct pz_task_step *next = step->outer;
        free_step(step);
        step = next;
    }
}

/* ---- Telling the recorder ---- */

/* A job has no place of its own. It is sampled as its thread, or as the greenlet that runs it. */
static const struct pz_task_step *sampled_step(const struct pz_task_step *step)
{
    if (step && step->kind == PZ_JOB_STEP)
        while (step && step->kind != PZ_GREENLET_STEP)
            step = step->outer;
    return step;
}

struct pz_task_place pz_place_of_step(const struct pz_task_step *step)
{
    step = sampled_step(step);
    return step ? step->state->place : (struct pz_task_place){0};
}

/* `step` is NULL for code that is in no task. */
static void set_task(const struct pz_task_step *step)
{
    pz_private_set_task(step ? &step->state->task : NULL,
                        pz_sampled_task_at(pz_place_of_step(step)));
}

void pz_sample_task_at(struct pz_task_place place)
{
    const struct pz_task_step *step = pz_entered_task_step();
    pz_private_set_task(step ? &step->state->task : NULL, pz_sampled_task_at(place));
}

/* Finds what the step's state still lacks, from the task or from the running frames. */
static void describe(const struct pz_task_step *step)
{
    if (step->kind >= PZ_LOOP_STEP) {
        pz_describe_asyncio_task(step->state, step->task);
        return;
    }
    const struct pz_task_step *greenlet = sampled_step(step);
    if (!greenlet || greenlet->state->place.root || !pz_tasks_are_sampled())
        return;
    for (const pz_py_frame *frame = pz_frame(pz_thread_state()); frame; frame = pz_caller(frame))
        greenlet->state->place.root = (uintptr_t)frame;
}

static void enter(struct pz_task_step *step)
{
    describe(step);
    set_task(step);
    if (step->entered)
        return;
    step->entered = true;
    step->base = pz_private_mark();
    /* The end of a task whose steps are only noticed would be known too late. */
    if (step->state->task_call == PZ_TASK_CALL_IS_DUE && step->kind != PZ_NOTICED_STEP)
        pz_task_call_begin(step->state);
}

void pz_enter_task_step(void)
{
    struct pz_task_step *step = pz_current_task_step;
    if (step && step->task && !step->state)
        step->state = pz_task_state_find_or_make(step->task);
    if (step && step->state)
        enter(step);
    else
        set_task(pz_entered_task_step());
}

bool pz_link_task(pz_task_state *state)
{
    const struct pz_task_step *step = pz_entered_task_step();
    if (!pz_private_link_task(&state->task, step ? step->base : (struct pz_mark){0}))
        return false;
    state->task_call = PZ_TASK_CALL_IS_DUE;
    return true;
}

/* ---- Beginning and ending ---- */

static void resume_waiting_calls(pz_task_state *state)
{
    pz_task_table_release(&state->waiting.hold);
    pz_private_resume(0, 0, &state->waiting.calls);
}

/* Enters the step at once if its task has a call that must run from the step's start. A task that
 * is being made has not started, unless a probe shows that it has. */
static void resume_calls(struct pz_task_step *step)
{
    pz_task_state *state = step->state;
    if (!state || step->kind == PZ_SPAWN_STEP)
        return;
    if (state->waiting.calls.count || state->task_call == PZ_TASK_CALL_IS_DUE) {
        enter(step);
        resume_waiting_calls(state);
    }
}

/* Takes the calls above `base` off the thread, and keeps them for the step's task. */
static void suspend_calls(const struct pz_task_step *step, struct pz_mark base,
                          enum pz_suspension how)
{
    struct pz_waiting_calls *waiting = &step->state->waiting;
    pz_private_suspend_above(base, how, &waiting->calls);
    if (waiting->calls.count && !waiting->hold)
        waiting->hold = pz_task_table_hold(pz_place_of_step(step), how == PZ_AWAITS);
#if PZ_PUBLIC_API_ONLY
    if (waiting->calls.count && step->kind == PZ_NOTICED_STEP)
        pz_warn_of_shortfall(PZ_CANNOT_SEE_BLOCK);
#endif
}

struct pz_task_step *pz_begin_task_step(enum pz_step_kind kind, PyObject *task,
                                        pz_task_state *state)
{
    struct pz_task_step *step = pz_own_memory(sizeof *step);
    if (!step) {
        Py_XDECREF(task);
        Py_XDECREF(state);
        return NULL;
    }
    if (kind == PZ_NOTICED_STEP)
        watch_thread_exit();
    *step = (struct pz_task_step){
        .outer = pz_current_task_step, .kind = kind, .task = task, .state = state};
    pz_current_task_step = step;
    resume_calls(step);
    return step;
}

void pz_finish_task(struct pz_task_step *step, enum pz_status status)
{
    if (!step || !step->entered || step->state->task_call != PZ_TASK_CALL_IS_OPEN)
        return;
    /* Calls that the task leaves open, as a generator's may be, wait as they would without it. */
    struct pz_mark above_task_call = pz_private_mark();
    above_task_call.depth = step->base.depth + 1;
    suspend_calls(step, above_task_call, PZ_AWAITS);
    pz_task_call_end(step->state, status);
}

static void finish_if_done(struct pz_task_step *step)
{
    if (!step->task || !step->entered || step->state->task_call != PZ_TASK_CALL_IS_OPEN)
        return;
    enum pz_status status = pz_asyncio_task_status(step->task);
    if (status != PZ_UNFINISHED)
        pz_finish_task(step, status);
}

void pz_end_task_step(struct pz_task_step *step, enum pz_suspension how)
{
    if (!step)
        return;
    if (step != pz_current_task_step)
        pz_end_noticed_step();
    if (how == PZ_AWAITS)
        finish_if_done(step);
    if (step->entered)
        suspend_calls(step, step->base, how);

    /* Where switches between greenlets are unseen, the step that ends need not be the innermost. */
    struct pz_task_step **link = step->parked_in ? &step->parked_in->parked : &pz_current_task_step;
    while (*link != step)
        link = &(*link)->outer;
    *link = step->outer;
    if (step->entered)
        set_task(pz_entered_task_step());
    free_step(step);
}

void pz_end_noticed_step(void)
{
    if (pz_unlikely(pz_current_task_step && pz_current_task_step->kind == PZ_NOTICED_STEP))
        pz_end_task_step(pz_current_task_step, PZ_UNSEEN);
}

/* ---- Greenlets ---- */

struct pz_task_step *pz_add_greenlet_step(pz_task_state *state)
{
    watch_thread_exit();
    struct pz_task_step *step = pz_own_memory(sizeof *step);
    if (!step) {
        Py_DECREF(state);
        return NULL;
    }
    *step = (struct pz_task_step){.kind = PZ_GREENLET_STEP, .state = state, .entered = true};
    struct pz_task_step **link = &pz_current_task_step;
    while (*link)
        link = &(*link)->outer;
    *link = step;
    return step;
}

/* Suspends the calls of every step, and leaves the steps inside `greenlet` with its state. */
static void park_steps(struct pz_task_step *greenlet, enum pz_suspension how)
{
    for (struct pz_task_step *step = pz_current_task_step; step; step = step->outer) {
        if (step->entered && pz_private_has_open_calls()) {
            set_task(step);
            suspend_calls(step, step->base, how);
        }
        if (step != greenlet) {
            step->entered = false;
            step->parked_in = (pz_task_state *)Py_NewRef(greenlet->state);
        }
    }
    greenlet->state->parked = pz_current_task_step;
    pz_current_task_step = greenlet;
}

/* Resumes the steps from just inside the greenlet step up to this one. */
static void unpark_steps(struct pz_task_step *step)
{
    if (step->kind == PZ_GREENLET_STEP)
        return;
    unpark_steps(step->outer);
    Py_CLEAR(step->parked_in);
    pz_current_task_step = step;
    resume_calls(step);
}

void pz_switch_greenlet_step(struct pz_task_step *step, pz_task_state *next, enum pz_suspension how)
{
    pz_end_noticed_step();
    pz_task_state *previous = step->state;
    bool had_task = previous->task.id || pz_entered_task_step() != step;
    park_steps(step, how);
    step->state = next;

    /* As for a noticed step, there is no task call if its end would be known too late. */
    bool begins_call = next->task_call == PZ_TASK_CALL_IS_DUE && how == PZ_AWAITS;
    if (had_task || begins_call || next->waiting.calls.count)
        enter(step);
    if (begins_call)
        pz_task_call_begin(next);
    else if (next->task_call == PZ_TASK_CALL_IS_DUE)
        next->task_call = PZ_NO_TASK_CALL;
    if (next->waiting.calls.count)
        resume_waiting_calls(next);

    struct pz_task_step *innermost = next->parked;
    next->parked = NULL;
    if (innermost)
        unpark_steps(innermost);
    Py_DECREF(previous);
}
