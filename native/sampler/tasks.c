/* Follows the steps of each thread's event loop, and visits its suspended tasks in turn.
 *
 * A *step* is one run of a task or a callback, during which no other on that loop can run. A task
 * that is ready all the while is waiting for the loop, and its sample then names the step's stack
 * as the holder. The evidence that it is ready is that the future which it awaits is done, or that
 * the time for which it asked to sleep has passed.
 */

#include "sampler/tasks.h"

#include <stdlib.h>
#include <string.h>

#include "sampler/memory.h"
#include "sampler/task_stacks.h"
#include "sampler/writer.h"
#include "support/compiler.h"
#include "support/map.h"
#include "support/system.h"

enum {
    /* A tick visits as many tasks as take about so many frames to read, within these bounds. The
     * samples weigh more if it cannot visit them all. */
    FRAMES_PER_TICK = 64,
    MIN_VISITS = 4,
    MAX_VISITS = 32,

    /* A step that is seen only once, or only while it waits for a CPU or the GIL, may be short. */
    LONG_STEP_SAMPLES = 2,

    /* If a read takes longer, the sampler was interrupted, and the sample's time is not known. */
    MAX_READ_NS = 1000000,

    TICKS_BETWEEN_SWEEPS = 1024,
};

/* What stays the same for as long as one step lasts, or the loop waits. */
struct step_identity {
    uint64_t context, context_version;
    uint32_t task;
};

/* Both kinds of state start with the tick in which they were last of use. */
struct thread_state {
    uint64_t tick;
    struct pz_sample_record sample; /* its latest */
    int64_t clock_offset_ns;        /* from the sampler's clock to the process's */

    struct step_identity step;
    uint64_t step_count;
    uint64_t step_seen_ns; /* when it was first sampled */
    uint32_t step_samples; /* in which it ran, or was blocked by its own doing */
    bool is_in_hub;        /* which is gevent's loop */

    bool has_polled;
    struct step_identity polling; /* that of the loop itself, when it was last seen waiting */
};

struct task_state {
    uint64_t tick;
    struct pz_task_stack seen; /* all zero unless it was suspended at the last visit */
    uint32_t serial, generation;
    uint64_t step_count; /* its thread's, at the last visit */
    uint64_t visited_ns;

    /* Its present wait began between these two. */
    uint64_t earliest_ns, latest_ns;
};

struct pz_tasks {
    struct pz_task_reader reader;
    uint64_t table;
    uint64_t tick;
    uint32_t tick_weight_ns;
    struct pz_map threads;          /* a thread_state by tid */
    struct pz_map states;           /* a task_state by root */
    struct pz_map roots_by_context; /* of the coroutines that have lately been visited */
    size_t next_entry;
    double frames_per_visit; /* a moving average */
    uint64_t ticks_per_round;
};

struct pz_tasks *pz_tasks_open(pid_t pid, uint64_t table, struct pz_python *python,
                               struct pz_samples_file *file)
{
    struct pz_tasks *tasks = malloc(sizeof *tasks);
    if (tasks)
        *tasks = (struct pz_tasks){
            .reader = {.pid = pid, .python = python, .file = file}, .table = table, .tick = 1};
    return tasks;
}

void pz_tasks_set_table(struct pz_tasks *tasks, uint64_t table) { tasks->table = table; }

/* Frees the states that have been of no use since that tick. */
static void sweep(struct pz_map *states, uint64_t tick)
{
    struct pz_map kept = {0};
    for (size_t at = 0; at < states->capacity; at++) {
        uint64_t *state = states->entries[at].value;
        if (state && (*state < tick || !pz_map_put(&kept, states->entries[at].key, state)))
            free(state);
    }
    pz_map_free(states);
    *states = kept;
}

void pz_tasks_close(struct pz_tasks *tasks)
{
    if (!tasks)
        return;
    sweep(&tasks->threads, UINT64_MAX);
    sweep(&tasks->states, UINT64_MAX);
    pz_map_free(&tasks->roots_by_context);
    free(tasks);
}

/* Finds a state, or adds one that is all zero. Returns NULL if memory runs out. */
static void *state_in(struct pz_map *states, uint64_t key, size_t bytes)
{
    void *state = pz_map_get(states, key);
    if (state)
        return state;
    state = calloc(1, bytes);
    if (state && pz_map_put(states, key, state))
        return state;
    free(state);
    return NULL;
}

/* ---- Threads ---- */

/* Finds the running task's root as the marks do: the outermost coroutine of the innermost chain, or
 * else the outermost frame, which is all that tells one greenlet from another. */
static void name_task(const struct pz_python_stack *stack, struct pz_sample_record *sample)
{
    sample->task = sample->loop_depth = 0;
    if (!stack->depth)
        return;
    size_t end = stack->depth;
    while (end && !stack->frames[end - 1].is_async)
        end--;
    bool is_coroutine = end > 0;
    size_t root = 0;
    for (; end && stack->frames[end - 1].is_resumable; end--)
        if (stack->frames[end - 1].is_async)
            root = end - 1;
    sample->task = pz_task_number(stack->frames[root].address, is_coroutine);
    if (root <= UINT8_MAX)
        sample->loop_depth = (uint8_t)root;
}

/* A coroutine may switch to a greenlet that works for it, as SQLAlchemy's do. The stack then shows
 * no coroutine, but the two share a context. The greenlet is a task itself only if it has calls. */
static void name_task_behind_greenlet(const struct pz_tasks *tasks,
                                      const struct pz_python_stack *stack,
                                      struct pz_sample_record *sample)
{
    uint64_t root = (uintptr_t)pz_map_get(&tasks->roots_by_context, stack->context);
    if (!root)
        return;
    const struct task_state *own = pz_map_get(&tasks->states, stack->frames[0].address);
    bool has_calls = own && tasks->tick - own->tick <= tasks->ticks_per_round + 1;
    if (!has_calls && pz_coroutine_is_executing(&tasks->reader, root))
        sample->task = pz_task_number(root, true);
}

static void follow_steps(const struct pz_tasks *tasks, struct thread_state *thread,
                         const struct pz_sample_record *sample, const struct pz_python_stack *stack)
{
    struct step_identity step = {stack->context, stack->context_version, sample->task};
    if (step.context_version != thread->step.context_version || step.task != thread->step.task) {
        thread->step_count++;
        thread->step_seen_ns = sample->from_ns;
        thread->step_samples = 0;
    }
    thread->step = step;
    thread->is_in_hub =
        pz_stack_is_in(tasks->reader.file, stack->stack, "/gevent/hub.py", "Hub.run");
}

static bool is_polling(const struct thread_state *thread)
{
    return thread->sample.waiting == PZ_WAITING_POLL && !pz_task_is_coroutine(thread->step.task);
}

static bool is_starved(const struct thread_state *thread)
{
    return thread->sample.waiting == PZ_WAITING_CPU || thread->sample.waiting == PZ_WAITING_GIL;
}

void pz_tasks_running(struct pz_tasks *tasks, struct pz_sample_record *sample,
                      const struct pz_python_stack *stack)
{
    name_task(stack, sample);
    if (sample->task && !pz_task_is_coroutine(sample->task))
        name_task_behind_greenlet(tasks, stack, sample);
    struct thread_state *thread = state_in(&tasks->threads, sample->tid, sizeof *thread);
    if (!thread)
        return;
    follow_steps(tasks, thread, sample, stack);
    thread->clock_offset_ns = (int64_t)sample->from_ns - stack->at_ns;
    tasks->tick_weight_ns = sample->weight_ns;
    thread->tick = tasks->tick;
    thread->sample = *sample;
    if (is_polling(thread)) {
        thread->has_polled = true;
        thread->polling = thread->step;
    } else if (!is_starved(thread)) {
        thread->step_samples++;
    }
}

/* Whether the thread is in a long step, which keeps this task from running. */
static bool is_loop_held(const struct thread_state *thread, const struct pz_task_entry *entry)
{
    if (thread->step_samples < LONG_STEP_SAMPLES || is_polling(thread))
        return false;
    if (pz_task_is_coroutine(thread->step.task))
        return true;
    if (entry->greenlet)
        return !thread->is_in_hub;
    /* A plain callback runs in a context other than the loop's own. */
    return thread->has_polled && thread->step.context != thread->polling.context;
}

/* ---- Suspended tasks ---- */

static bool is_running(const struct thread_state *thread, const struct pz_task_entry *entry)
{
    if (entry->flags & PZ_TASK_IS_MAIN_GREENLET && pz_task_is_coroutine(thread->step.task))
        return true;
    return thread->step.task == pz_task_number(entry->root, !entry->greenlet);
}

/* Whether the task may have run since its last visit, with no sign of that in its entry. */
static bool may_have_run(const struct task_state *task, const struct pz_task_entry *entry,
                         const struct thread_state *thread)
{
    return !(entry->flags & PZ_TASK_STEPS_ARE_SEEN) && task->step_count != thread->step_count;
}

/* Whether the task has asked to sleep, and the time has surely passed. */
static bool is_due(struct task_state *task, const struct pz_task_entry *entry,
                   const struct thread_state *thread)
{
    if (task->seen.sleep_ns < 0)
        return false;
    uint64_t sleep_ns = (uint64_t)task->seen.sleep_ns, now_ns = thread->sample.from_ns;
    /* It may have woken and gone to sleep again at the same line, but only before this step. */
    if (may_have_run(task, entry, thread) && now_ns >= task->earliest_ns + sleep_ns) {
        task->earliest_ns = task->visited_ns;
        task->latest_ns = thread->step_seen_ns;
    }
    return now_ns >= task->latest_ns + sleep_ns;
}

/* Whether what has just been read can be taken to be of the same moment as the thread's sample. */
static bool is_fresh(const struct thread_state *thread)
{
    int64_t now_ns = pz_system_monotonic_ns() + thread->clock_offset_ns;
    return now_ns - (int64_t)thread->sample.from_ns <= MAX_READ_NS;
}

/* Says what keeps the loop from the task, if anything does. The holder has a thread only if the
 * task is surely ready. `on` is set if the loop's thread is waiting for a CPU or the GIL. */
static void name_holder(const struct pz_tasks *tasks, struct task_state *task,
                        const struct pz_task_entry *entry, const struct thread_state *thread,
                        struct pz_sample_record *sample)
{
    bool is_ready = is_due(task, entry, thread);
    if (!is_starved(thread) && !is_loop_held(thread, entry))
        return;
    if (!is_ready && task->seen.future)
        is_ready = pz_future_is_done(&tasks->reader, task->seen.future) && is_fresh(thread);
    bool may_be_ready = task->seen.sleep_ns < 0 && task->step_count == thread->step_count;
    if (!is_ready && !may_be_ready)
        return;
    sample->holder_tid = is_ready ? sample->tid : 0;
    sample->holder_stack = thread->sample.stack;
    if (!is_starved(thread))
        return;
    const char *wait = thread->sample.waiting == PZ_WAITING_CPU ? "cpu" : "gil";
    sample->on = pz_samples_string(tasks->reader.file, wait, strlen(wait));
    if (is_ready && thread->sample.holder_tid) {
        sample->holder_tid = thread->sample.holder_tid;
        sample->holder_stack = thread->sample.holder_stack;
    }
}

/* Reads the task's stack, and gives the time at which that was true. */
static bool read_stack(struct pz_tasks *tasks, const struct pz_task_entry *entry,
                       struct pz_task_stack *stack, int64_t *at_ns)
{
    int64_t before_ns = pz_system_monotonic_ns();
    bool is_suspended = pz_read_task_stack(&tasks->reader, entry, stack);
    *at_ns = pz_system_monotonic_ns();
    if (*at_ns - before_ns > MAX_READ_NS)
        *at_ns = 0;
    return is_suspended;
}

/* Adds a sample of the task if it is suspended. Returns whether it is. */
static bool sample_task(struct pz_tasks *tasks, struct task_state *task,
                        const struct pz_task_entry *entry, const struct thread_state *thread,
                        double weight)
{
    if (is_running(thread, entry))
        return false;
    struct pz_task_stack before = task->seen;
    bool is_unchanged = before.stack && task->serial == entry->serial;
    int64_t read_at_ns = 0;
    if (!is_unchanged || may_have_run(task, entry, thread)) {
        if (!read_stack(tasks, entry, &task->seen, &read_at_ns))
            return false;
        if (task->seen.stack != before.stack || task->seen.sleep_ns != before.sleep_ns)
            is_unchanged = false;
    }

    struct pz_sample_record sample = {
        .from_ns = thread->sample.from_ns,
        .weight_ns = (uint32_t)pz_min(thread->sample.weight_ns * weight, (double)UINT32_MAX),
        .tid = entry->tid,
        .task = pz_task_number(entry->root, !entry->greenlet),
        .stack = task->seen.stack,
        .count = 1,
        .waiting = PZ_WAITING_AWAIT,
    };
    if (!is_unchanged) {
        /* It may have got here only since its thread was sampled. */
        if (!read_at_ns)
            return false;
        sample.from_ns = (uint64_t)(read_at_ns + thread->clock_offset_ns);
        /* A task that is new to the table has not been there for more than a round or so. */
        uint64_t new_since_ns =
            sample.from_ns - pz_min(sample.from_ns, 2 * (uint64_t)sample.weight_ns);
        task->earliest_ns = pz_max(task->visited_ns, new_since_ns);
        task->latest_ns = is_starved(thread) ? thread->sample.from_ns : sample.from_ns;
    }
    if (is_unchanged || is_starved(thread))
        name_holder(tasks, task, entry, thread, &sample);
    pz_samples_add(tasks->reader.file, &sample, is_unchanged);
    return true;
}

static void visit(struct pz_tasks *tasks, const struct pz_task_entry *entry, double weight)
{
    const struct thread_state *thread = pz_map_get(&tasks->threads, entry->tid);
    if (!thread || thread->tick != tasks->tick)
        return;
    struct task_state *task = state_in(&tasks->states, entry->root, sizeof *task);
    if (!task)
        return;
    if (entry->context && entry->root)
        pz_map_put(&tasks->roots_by_context, entry->context, (void *)(uintptr_t)entry->root);
    uint32_t generation = pz_samples_generation(tasks->reader.file);
    if (task->generation != generation)
        task->seen = (struct pz_task_stack){0};
    if (!sample_task(tasks, task, entry, thread, weight))
        task->seen = (struct pz_task_stack){0};
    task->tick = tasks->tick;
    task->serial = entry->serial;
    task->generation = generation;
    task->step_count = thread->step_count;
    task->visited_ns = thread->sample.from_ns;
}

/* Reads so many entries, from where the last tick stopped and round to the start. */
static bool read_entries(struct pz_tasks *tasks, const struct pz_task_table *table,
                         struct pz_task_entry *entries, size_t count)
{
    size_t first = tasks->next_entry % table->count;
    size_t up_to_end = pz_min(count, table->count - first);
    tasks->next_entry = first + count;
    if (!pz_read_memory(tasks->reader.pid, table->entries + first * sizeof *entries, entries,
                        up_to_end * sizeof *entries))
        return false;
    return count == up_to_end ||
           pz_read_memory(tasks->reader.pid, table->entries, entries + up_to_end,
                          (count - up_to_end) * sizeof *entries);
}

/* With very many tasks it takes more visits than the tick can afford, to keep each sample's weight
 * within what its record holds. */
static size_t visits_to_make(const struct pz_tasks *tasks, uint64_t task_count)
{
    double affordable = FRAMES_PER_TICK / pz_max(tasks->frames_per_visit, 1.0);
    double needed = (double)task_count * tasks->tick_weight_ns / UINT32_MAX + 1;
    double visits = pz_max(pz_max(affordable, needed), (double)MIN_VISITS);
    return pz_min((size_t)pz_min(visits, (double)MAX_VISITS), task_count);
}

static void visit_some(struct pz_tasks *tasks)
{
    enum { TICKS_AVERAGED = 16 };
    struct pz_task_table table;
    struct pz_task_entry entries[MAX_VISITS];
    if (!pz_read_memory(tasks->reader.pid, tasks->table, &table, sizeof table) || !table.count)
        return;
    size_t count = visits_to_make(tasks, table.count);
    if (!read_entries(tasks, &table, entries, count))
        return;
    tasks->reader.layout = table.layout;
    tasks->reader.frames_read = 0;
    for (size_t at = 0; at < count; at++)
        visit(tasks, &entries[at], (double)table.count / (double)count);
    double frames_per_visit = (double)tasks->reader.frames_read / (double)count;
    tasks->frames_per_visit += (frames_per_visit - tasks->frames_per_visit) / TICKS_AVERAGED;
    tasks->ticks_per_round = table.count / count;
}

void pz_tasks_sample(struct pz_tasks *tasks)
{
    if (tasks->table)
        visit_some(tasks);
    if (tasks->tick % TICKS_BETWEEN_SWEEPS == 0) {
        uint64_t age = pz_min(tasks->tick, 2 * tasks->ticks_per_round + TICKS_BETWEEN_SWEEPS);
        sweep(&tasks->states, tasks->tick - age);
        sweep(&tasks->threads, tasks->tick - age);
        pz_map_free(&tasks->roots_by_context);
    }
    tasks->tick++;
}
