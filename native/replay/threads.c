/* A replay's table of threads and GPU queues. replay.h declares these functions. */

#include "replay/replay.h"

struct pz_replayed_thread *pz_replay_thread(struct pz_replay *replay, uint64_t index)
{
    struct pz_replayed_thread *thread = pz_map_get(&replay->threads_by_index, index);
    if (thread)
        return thread;
    thread = calloc(1, sizeof *thread);
    if (!thread || !pz_vector_push_pointer(&replay->threads, thread)) {
        free(thread);
        return NULL;
    }
    thread->index = index;
    thread->missing = UINT64_MAX;
    thread->base =
        (struct pz_replayed_call){.state = {.zone = PZ_NO_ZONE, .flags = PZ_CALL_HIDDEN}};
    thread->top = &thread->base;
    return pz_map_put(&replay->threads_by_index, index, thread) ? thread : NULL;
}

static void free_thread(struct pz_replayed_thread *thread)
{
    pz_vector_free(&thread->name);
    pz_vector_free(&thread->task_record);
    pz_vector_free(&thread->attributes);
    pz_vector_free(&thread->waiting);
    pz_vector_free(&thread->open_at_end);
    pz_vector_free(&thread->lane.held);
    free(thread);
}

void pz_replay_forget_threads(struct pz_replay *replay, const struct pz_map *wanted)
{
    size_t kept = 0;
    for (size_t number = 0; number < replay->threads.count; number++) {
        struct pz_replayed_thread *thread = pz_replay_thread_at(replay, number);
        bool has_calls = thread->top != &thread->base || thread->base.open_children;
        if (!thread->exited || has_calls || pz_map_get(wanted, thread->index)) {
            pz_vector_at(&replay->threads, void *, kept++) = thread;
            continue;
        }
        if (thread->base.counts)
            pz_pool_give(&replay->counts, thread->base.counts);
        pz_map_take(&replay->threads_by_index, thread->index);
        free_thread(thread);
        replay->snapshot.forgotten_threads++;
    }
    replay->threads.count = kept;
}

bool pz_replay_visit_open_calls(const struct pz_replay *replay,
                                bool (*visit)(void *context, struct pz_replayed_call *),
                                void *context)
{
    for (size_t number = 0; number < replay->threads.count; number++) {
        const struct pz_replayed_thread *thread = pz_replay_thread_at(replay, number);
        for (struct pz_replayed_call *call = thread->top; call->below; call = call->below)
            if (!visit(context, call))
                return false;
    }
    for (size_t at = 0; at < replay->paused.capacity; at++) {
        struct pz_replayed_call *call = replay->paused.entries[at].value;
        if (call && !visit(context, call))
            return false;
    }
    return true;
}

void pz_replay_free_threads(struct pz_replay *replay)
{
    for (size_t number = 0; number < replay->threads.count; number++)
        free_thread(pz_replay_thread_at(replay, number));
    pz_vector_free(&replay->threads);
    pz_map_free(&replay->threads_by_index);
}
