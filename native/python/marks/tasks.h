/* The steps of tasks that the thread is in, which decide whose calls are on its stack.
 *
 * A step is one unbroken run of a task: from one `await` that suspends it to the next, or a whole
 * job. Steps nest, as an event loop may run inside a job, and that inside a greenlet. The recorder
 * hears of a step only when there is something to record, so one that opens no zone, in a task that
 * has no spawner and no open call, writes nothing.
 */
#ifndef PZ_TASKS_H
#define PZ_TASKS_H

#include "python/marks/task_state.h"

enum pz_step_kind {
    /* A thread that has greenlets is always in this step, beneath any others. Its state is that of
     * the greenlet that is running. */
    PZ_GREENLET_STEP,
    PZ_JOB_STEP,

    /* The rest are asyncio's. A hook begins and ends each of the first two. */
    PZ_LOOP_STEP,  /* of a task, or a plain callback */
    PZ_SPAWN_STEP, /* the making of a task, in which an eager one runs up to its first await */

    /* It was running as the hooks were put in place, and it ends when the next step begins. */
    PZ_ADOPTED_STEP,

    /* No hook saw it begin, but a probe did. It is over once the context version has changed, and
     * nobody knows since when. */
    PZ_NOTICED_STEP,
};

/* A step in progress. It is never on the C stack, which greenlets move. */
struct pz_task_step {
    struct pz_task_step *outer; /* the step that this one runs inside, or NULL */
    enum pz_step_kind kind;
    PyObject *task;           /* a reference to the asyncio task, if a hook has found one */
    pz_task_state *state;     /* a reference, or NULL until there is a need for one */
    pz_task_state *parked_in; /* a reference to its greenlet's state, while that is not running */
    struct pz_mark base;      /* where the task's calls start on the recorder's stack */
    uint64_t version;         /* a context version at which it was known to be running */
    bool entered;             /* the recorder has been told of it */
};

/* The innermost step on this thread, or NULL. */
extern PZ_HIDDEN _Thread_local struct pz_task_step *pz_current_task_step;

/* Makes a new step the innermost, and resumes the task's open calls. It takes over both references,
 * either of which may be NULL. Returns NULL if memory has run out. */
struct pz_task_step *pz_begin_task_step(enum pz_step_kind kind, PyObject *task,
                                        pz_task_state *state);

/* Suspends the calls that the task leaves open, and frees the step, which may be NULL. */
void pz_end_task_step(struct pz_task_step *step, enum pz_suspension how);

/* Ends the innermost step if it is a noticed one. */
void pz_end_noticed_step(void);

/* Ends the task call, if there is one, since this step is the task's last. */
void pz_finish_task(struct pz_task_step *step, enum pz_status status);

/* Tells the recorder which task the innermost step belongs to, as must be done before the step's
 * first probe. */
void pz_enter_task_step(void);

/* Has the recorder's stack samples come from that place, without changing its task. */
void pz_sample_task_at(struct pz_task_place place);

/* Links a new task to the running one's innermost call, or else to that task's own spawner. Returns
 * whether there is either. The thread's calls must be up to date. */
bool pz_link_task(pz_task_state *state);

/* Whether the innermost step is one of asyncio's, so that no `await` in it goes unnoticed. */
PZ_INLINE bool pz_is_in_task_step(void)
{
    return pz_current_task_step && pz_current_task_step->kind >= PZ_LOOP_STEP;
}

/* The innermost step that the recorder has been told of, or NULL. */
PZ_INLINE const struct pz_task_step *pz_entered_task_step(void)
{
    const struct pz_task_step *step = pz_current_task_step;
    while (step && !step->entered)
        step = step->outer;
    return step;
}

/* Where the sampler can find the task of a step that has been entered. `step` may be NULL. */
struct pz_task_place pz_place_of_step(const struct pz_task_step *step);

/* Puts a greenlet step beneath the thread's other steps, and gives it the calls that are outside
 * them. It takes over the reference, and returns NULL if memory has run out. */
struct pz_task_step *pz_add_greenlet_step(pz_task_state *state);

/* Suspends the greenlet that has the step, with all the steps inside it, and resumes `next`, whose
 * reference it takes over. */
void pz_switch_greenlet_step(struct pz_task_step *step, pz_task_state *next,
                             enum pz_suspension how);

#endif
