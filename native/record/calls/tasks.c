/* Says which task a thread's calls belong to, links a new task to the call that spawns it, and
 * records a linked task as a call of its own. */

#include "record/base/generation.h"
#include "record/base/records.h"
#include "record/base/text.h"
#include "record/base/thread.h"
#include "record/buffer/chunk.h"
#include "record/buffer/names.h"
#include "record/meters/event_reader.h"
#include "record/meters/overhead.h"
#include "record/threads/attach.h"
#include "record/threads/stack.h"
#include "record/timing/counted_probe.h"
#include "record/timing/probe.h"

static bool is_task_call(const struct pz_open_call *call)
{
    return pz_is_task_call_zone(call->zone);
}

/* Whether readers will show the call. */
static bool is_visible(const struct pz_open_call *call)
{
    return call->id && !is_task_call(call) && !pz_load(&pz_zone_left_out[call->zone]);
}

bool pz_private_has_open_calls(void) { return pz_stack_depth(pz_this_thread) > 0; }

struct pz_mark pz_private_mark(void)
{
    const struct pz_thread *thread = pz_attach_thread();
    if (!thread)
        return (struct pz_mark){0};
    const struct pz_open_call *call = thread->fast.top;
    while (call > thread->stack.bottom && (!call->id || is_task_call(call)))
        call--;
    return (struct pz_mark){
        .recording = thread->status.recording,
        .depth = pz_stack_depth(thread),
        .call = call->id,
    };
}

void pz_private_set_task(const struct pz_task *task, uint64_t sampled)
{
    static const struct pz_task no_task;
    struct pz_thread *thread = pz_attach_thread();
    if (!thread)
        return;
    if (!task)
        task = &no_task;
    bool is_new = thread->identity.task.id != task->id;
    bool is_newly_sampled = thread->identity.sampled_task != sampled;
    if (!is_new && !is_newly_sampled)
        return;
    thread->identity.task = *task;
    thread->identity.sampled_task = sampled;
    if (task->recording != thread->status.recording)
        thread->identity.task.record =
            (struct pz_task_record){.name_bytes = task->record.name_bytes};
    if (pz_is_paused(thread)) {
        thread->identity.is_task_unwritten = true;
    } else if (pz_chunk_make_room(thread, PZ_TASK_WORDS)) {
        uint32_t head = pz_fault_ring_head(thread);
        if (is_new)
            pz_put_task(thread);
        if (is_newly_sampled)
            pz_put(thread, pz_sampled_task_record(sampled));
        pz_discount_own_faults(thread, head);
    }
}

/* ---- Links ---- */

/* Adds the spawning task's own calls to the path that `task` has inherited from it. */
static void extend_path(struct pz_task *task, const struct pz_open_call *outermost,
                        const struct pz_open_call *spawner)
{
    uint32_t first = outermost->zone | (task->record.spawner ? PZ_PATH_SPAWNED : 0);
    /* A task that spawns its own successor would otherwise make the path ever longer. */
    uint32_t length = 0;
    while (length < task->record.path_length && task->path[length] != first)
        length++;
    for (const struct pz_open_call *call = outermost;
         call <= spawner && length < PZ_MAX_PATH_LENGTH; call++)
        if (is_visible(call))
            task->path[length++] = call == outermost ? first : call->zone;
    task->record.path_length = length;
}

bool pz_private_link_task(struct pz_task *task, struct pz_mark base)
{
    const struct pz_thread *thread = pz_attach_thread();
    if (!thread)
        return false;
    const struct pz_task *creator = &thread->identity.task;
    task->recording = thread->status.recording;
    task->record.spawner = creator->record.spawner;
    /* A creator with no task call, as a callback from another thread is, passes on its own. */
    task->created_by = creator->created_by;
    task->record.path_length = creator->record.path_length;
    memcpy(task->path, creator->path, creator->record.path_length * sizeof *task->path);

    size_t depth = base.recording == thread->status.recording ? base.depth : 0;
    if (depth >= pz_stack_depth(thread))
        return task->record.spawner != 0;
    const struct pz_open_call *first = thread->stack.bottom + depth + 1;
    const struct pz_open_call *outermost = first, *innermost = thread->fast.top;
    while (outermost <= innermost && !is_visible(outermost))
        outermost++;
    while (innermost >= outermost && !is_visible(innermost))
        innermost--;
    if (outermost <= innermost) {
        extend_path(task, outermost, innermost);
        task->record.spawner = innermost->id;
        task->created_by = 0;
    } else if (is_task_call(first)) {
        task->created_by = first->id;
    }
    return task->record.spawner != 0;
}

/* ---- Task calls ---- */

/* The option that chooses zones does not apply, since the task's spawner has been chosen. */
static bool records_calls(const struct pz_thread *thread)
{
    return !thread->status.dropping && !(thread->status.generation & PZ_GENERATION_LEAVES_OUT);
}

bool pz_private_begin_task_call(const struct pz_task *task, uint64_t key)
{
    struct pz_thread *thread = pz_attach_thread();
    if (!thread || task->recording != thread->status.recording || !records_calls(thread))
        return false;
    if (!pz_load(&pz_task_call_zone))
        pz_store(&pz_task_call_zone, pz_private_zone(pz_text_of("(task)"), "", 0, PZ_ZONE_TASK));
    uint32_t zone = pz_load(&pz_task_call_zone);
    if (zone == PZ_OVERFLOW_ZONE || !pz_stack_make_room(thread))
        return false;

    /* Where events are read for only a sample of the calls, a task call is never among those. */
    bool counted = thread->fast.reader && !thread->fast.reader->sampling;
    int64_t now_ns = pz_entry_probe(thread, counted);
    if (!now_ns)
        return false;
    *++thread->fast.top = (struct pz_open_call){.key = key,
                                                .id = pz_call_id_at(thread, thread->fast.cursor),
                                                .start_ns = now_ns,
                                                .zone = zone,
                                                .counted = counted};
    pz_put_probe(thread, PZ_BEGIN, zone, now_ns);
    return true;
}

void pz_private_end_task_call(uint64_t key, enum pz_status status)
{
    struct pz_thread *thread = pz_attach_thread();
    if (thread)
        pz_stack_end(
            thread,
            &(struct pz_ending){.key = key, .zone = pz_load(&pz_task_call_zone), .status = status});
}
