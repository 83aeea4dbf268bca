/* Calls that run in steps, as generators and coroutines do. Between steps they are off the
 * thread's stack, so they are the parent of nothing and gather no counts. */

#include "record/recording.h"
#include "record/stack.h"

static bool reserve(struct pz_thread *thread, struct pz_suspended *suspended, size_t count)
{
    if (count <= suspended->capacity)
        return true;
    uint32_t head = pz_load(thread->counters.watched[PZ_RING_FAULTS]);
    struct pz_open_call *calls = realloc(suspended->calls, count * sizeof *calls);
    if (calls) {
        suspended->calls = memset(calls, 0, count * sizeof *calls);
        suspended->capacity = (uint32_t)count;
    }
    pz_check_own_faults(thread, head);
    return calls;
}

void pz_private_suspend(uint64_t key, enum pz_suspension how, struct pz_suspended *into)
{
    struct pz_thread *thread = pz_recording_thread();
    if (!thread)
        return;
    const struct pz_open_call *outermost = thread->top;
    while (outermost > thread->stack && outermost->key != key)
        outermost--;
    if (outermost == thread->stack)
        return;

    size_t count = (size_t)(thread->top - outermost) + 1;
    into->count = reserve(thread, into, count) ? (uint32_t)count : 0;
    into->recording = thread->recording;
    while (count--) {
        struct pz_open_call call = pz_stack_suspend(thread, how);
        if (into->count)
            into->calls[count] = call;
    }
}

static void resume(struct pz_thread *thread, struct pz_open_call call)
{
    if (!pz_stack_make_room(thread))
        return;
    int64_t now_ns = call.id && !thread->dropping ? pz_time_entering(thread) : 0;
    if (!now_ns)
        call.id = 0;
    *++thread->top = call;
    if (now_ns) {
        struct pz_call_record record = {call.id, call.start_ns, call.steps};
        pz_put_long(thread, PZ_RESUMED, 0, &record, sizeof record);
        pz_put_edge(thread, PZ_RESUME, call.zone, now_ns);
    }
}

void pz_private_resume(uint32_t zone, uint64_t key, struct pz_suspended *from)
{
    struct pz_thread *thread = pz_recording_thread();
    size_t count = from->count;
    from->count = 0;
    /* A call that began before the recording still needs a place, to take its children along. */
    if (thread && !count)
        resume(thread, (struct pz_open_call){.key = key, .zone = zone});
    for (size_t at = 0; at < count; at++) {
        struct pz_open_call call = from->calls[at];
        if (!thread || from->recording != thread->recording) {
            pz_note_begun_unseen(call.zone);
            call.id = 0;
        }
        if (thread)
            resume(thread, call);
    }
}
