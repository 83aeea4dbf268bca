/* Makes and frees each thread's state, and takes it into and out of recordings. */
#include "record/threads/lifetime.h"

#include <errno.h>
#include <pthread.h>
#include <sys/prctl.h>

#include "counters/advice.h"
#include "record/base/clock.h"
#include "record/base/lock.h"
#include "record/base/records.h"
#include "record/base/text.h"
#include "record/buffer/chunk.h"
#include "record/buffer/shared.h"
#include "record/meters/cpu_wait.h"
#include "record/meters/events.h"
#include "record/meters/other_threads.h"
#include "record/meters/overhead.h"
#include "record/meters/polling.h"
#include "record/meters/run_delay.h"
#include "record/storage/definitions.h"
#include "record/storage/file.h"
#include "record/threads/cpu_time.h"
#include "record/threads/cross_thread_ends.h"
#include "record/threads/nvtx_client.h"
#include "record/threads/stack.h"
#include "record/threads/thread_names.h"
#include "record/timing/counting.h"
#include "support/text.h"

/* Guarded by the lock. The first two are for the present recording. */
static struct {
    uint64_t threads_joined;
    int explained_error; /* why the default counters last had to do without perf events */
    bool has_exit_key;
    pthread_key_t exit_key; /* Its destructor runs as a thread exits. */
} lifetime;

/* Closes all that the thread has open for a recording. In a forked child, those are the
 * parent's. */
static void leave_recording(struct pz_thread *thread, bool forked)
{
    pz_stack_clear(thread);
    pz_counting_close(thread, forked);
    pz_counters_close(&thread->fast.counters, forked);
    pz_run_delay_leave(thread);
    pz_block_buffer_release(&thread->buffer.block);
    thread->fast.cursor = thread->fast.entry.cursor = thread->fast.exit.cursor = NULL;
    thread->status.recording = 0;
    thread->status.generation = 0;
    pz_disable_fast_path(thread);
    thread->status.retired = false;
    thread->status.dropping = false;
}

static void destroy(struct pz_thread *thread, bool forked)
{
    leave_recording(thread, forked);
    pz_threads_remove(thread);
    pz_vector_free(&thread->stack.parked);
    free(thread->stack.bottom);
    free(thread);
}

static void on_thread_exit(void *state)
{
    struct pz_thread *thread = state;
    pz_this_thread = &pz_placeholder_thread;
    if (pz_is_writing(thread)) {
        pz_cross_thread_ends_collect(thread);
        pz_stack_park_roaming(thread, false);
    }
    pz_nvtx_pop_all(thread);
    pz_polling_finish(thread);
    pz_lock();
    if (!thread->status.retired) {
        if (thread->status.recording)
            pz_cpu_time_add(thread);
        if (pz_chunk_reserve(thread, 1))
            pz_put(thread, pz_short(PZ_THREAD_EXIT, 0, 0));
        pz_chunk_give_up_block(thread);
    }
    /* Emptying the stack first keeps its calls from being noted as begun unseen. So an end that
     * comes for one of them later is a mistake, and gets a warning. */
    thread->fast.top = thread->stack.bottom;
    destroy(thread, false);
    pz_unlock();
}

/* Makes a state for the calling thread, or returns NULL. Needs the lock. */
static struct pz_thread *create_thread(void)
{
    if (!lifetime.has_exit_key && pthread_key_create(&lifetime.exit_key, on_thread_exit))
        return NULL;
    lifetime.has_exit_key = true;
    struct pz_thread *thread = calloc(1, sizeof *thread);
    if (!thread)
        return NULL;
    if (!pz_stack_make_room(thread) || pthread_setspecific(lifetime.exit_key, thread)) {
        free(thread->stack.bottom);
        free(thread);
        return NULL;
    }
    /* Closing the counters leaves them in a state that is safe for a probe to look at. */
    pz_counters_close(&thread->fast.counters, false);
    pz_threads_add(thread);
    return thread;
}

static PZ_NOINLINE struct pz_thread *replace_placeholder(void)
{
    pz_lock();
    struct pz_thread *thread = create_thread();
    if (thread)
        pz_this_thread = thread;
    pz_unlock();
    return thread;
}

struct pz_thread *pz_thread_own(void)
{
    return pz_this_thread != &pz_placeholder_thread ? pz_this_thread : replace_placeholder();
}

/* Records why the default counters could not use perf events. A cause is not repeated for thread
 * after thread, as a server can start threads without end. */
static void explain_sources(const struct pz_counters *counters, int error)
{
    if (error == lifetime.explained_error)
        return;
    lifetime.explained_error = error;
    char reason[PZ_PROBLEM_BYTES + 40] = "perf events failed a self-test";
    if (error != EOPNOTSUPP)
        pz_advise(reason, error, NULL, &PZ_CALLING_THREAD);
    if (!counters->sources[PZ_PAGE_FAULTS])
        pz_add_text(reason, ", and getrusage does not count here");
    for (uint32_t event = 0; event < PZ_DEFAULT_EVENTS; event++)
        if (counters->sources[event] != PZ_SOURCE_THREAD_CLOCK)
            pz_define(PZ_DEFINE_REASON, event, NULL, pz_text_of(reason));
}

void pz_thread_join(struct pz_thread *thread, uint64_t recording)
{
    leave_recording(thread, false);
    thread->status.recording = recording;
    thread->identity.index = lifetime.threads_joined++;
    thread->fast.context = 0;
    thread->buffer.chunk_count = 0;
    thread->counting.cpu_record = 0;
    thread->counting.overhead_ns = 0;
    thread->identity.task = (struct pz_task){0};
    thread->identity.sampled_task = 0;
    thread->identity.is_task_unwritten = false;
    pz_force_slow_path(thread);
    if (!thread->identity.named && !prctl(PR_GET_NAME, thread->identity.name))
        thread->identity.name_size = strlen(thread->identity.name);
    pz_thread_names_remember(thread);

    int error = pz_counters_open(&thread->fast.counters, pz_recorded_events()->with_defaults);
    if (error)
        explain_sources(&thread->fast.counters, error);
    pz_cpu_wait_open(thread);
    pz_clock_init(&thread->fast.clock);
    pz_counting_open(thread);
    pz_polling_open(thread);
    pz_cpu_time_watch(thread);
    thread->fast.last_probe_ns = thread->fast.clock.anchor.ns;
    thread->buffer.flushed_at_ns = pz_file_is_buffered() ? thread->fast.last_probe_ns : 0;
    pz_chunk_start(thread);
}

static void flush(struct pz_thread *thread) { pz_file_flush(&thread->buffer.block); }
void pz_threads_flush(void) { pz_threads_visit(flush); }

static void reset_for_next_recording(void)
{
    lifetime.threads_joined = 0;
    lifetime.explained_error = 0;
    pz_thread_names_clear();
}

void pz_threads_retire(void)
{
    for (struct pz_thread *thread = pz_threads_first(); thread; thread = thread->next) {
        if (thread->status.recording && !thread->status.retired) {
            pz_store(&thread->status.retired, true);
            pz_chunk_retire(thread);
            pz_counters_disarm(&thread->fast.counters);
            pz_counting_disarm(thread);
            pz_cpu_time_add(thread);
        }
    }
    const struct pz_recorded_events *recorded = pz_recorded_events();
    if (lifetime.threads_joined && recorded->with_defaults && !recorded->with_other_threads)
        pz_cpu_time_define();
    pz_other_threads_close(false);
    pz_shared_close(false);
    pz_chunk_release_spares(false);
    pz_thread_leave();
    reset_for_next_recording();
}

void pz_thread_leave(void)
{
    if (pz_this_thread != &pz_placeholder_thread)
        leave_recording(pz_this_thread, false);
}

void pz_threads_forget_parent(void)
{
    for (struct pz_thread *thread = pz_threads_first(), *next; thread; thread = next) {
        next = thread->next;
        if (thread == pz_this_thread) {
            leave_recording(thread, true);
        } else {
            /* That thread did not hold the lock, so it may have been half way through changing its
             * stack. The stack is leaked rather than touched. */
            thread->fast.top = thread->stack.bottom = NULL;
            thread->stack.parked = (struct pz_vector){0};
            destroy(thread, true);
        }
    }
    pz_other_threads_close(true);
    pz_shared_close(true);
    pz_chunk_release_spares(true);
    reset_for_next_recording();
}

void pz_private_name_thread(struct pz_text name)
{
    struct pz_thread *thread = pz_thread_own();
    if (!thread)
        return;
    if (!name.size) {
        thread->identity.named = true;
        return;
    }
    name = pz_text_cut(name, sizeof thread->identity.name);
    struct pz_overhead overhead = pz_overhead_begin(thread);
    pz_lock();
    memcpy(thread->identity.name, name.bytes, name.size);
    thread->identity.name_size = name.size;
    thread->identity.named = true;
    if (thread->status.recording && !thread->status.retired)
        pz_thread_names_remember(thread);
    if (pz_chunk_reserve(thread, 1 + pz_words_for(name.size)))
        pz_chunk_put_name(thread);
    pz_unlock();
    pz_overhead_end(thread, overhead);
}
