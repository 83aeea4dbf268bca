#include "record/threads/lifetime.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/prctl.h>

#include "counters/advice.h"
#include "record/base/clock.h"
#include "record/base/lock.h"
#include "record/base/text.h"
#include "record/buffer/chunk.h"
#include "record/buffer/records.h"
#include "record/buffer/shared.h"
#include "record/meters/events.h"
#include "record/meters/other_threads.h"
#include "record/meters/overhead.h"
#include "record/storage/definitions.h"
#include "record/storage/file.h"
#include "record/threads/cross_thread_ends.h"
#include "record/threads/stack.h"
#include "record/timing/counting.h"
#include "replay/frames.h"
#include "support/text.h"

static uint64_t threads_joined;
static int explained_error;
static pthread_key_t exit_key;

struct name {
    size_t size;
    char bytes[PZ_MAX_THREAD_NAME_BYTES];
};

/* Of the recording's first threads, by number, even after they have exited. */
static struct pz_vector names;

static void remember_name(const struct pz_thread *thread)
{
    if (thread->identity.index == names.count && names.count < PZ_FRAME_THREADS)
        pz_vector_extend(&names, sizeof(struct name), 1);
    if (thread->identity.index < names.count) {
        struct name *name = &pz_vector_at(&names, struct name, thread->identity.index);
        memcpy(name->bytes, thread->identity.name, name->size = thread->identity.name_size);
    }
}

int pz_private_thread_name(uint64_t thread, char name[PZ_MAX_THREAD_NAME_BYTES])
{
    pz_lock();
    const struct name *known =
        thread < names.count ? &pz_vector_at(&names, struct name, thread) : NULL;
    int size = known ? (int)known->size : -1;
    if (known)
        memcpy(name, known->bytes, known->size);
    pz_unlock();
    return size;
}

/* For telling how much of the process's work was on threads that have no zones. */
static int64_t started_at_ns, process_cpu_before_ns, joined_cpu_ns;

static void add_cpu_time(const struct pz_thread *thread)
{
    joined_cpu_ns +=
        pz_max(pz_system_clock_ns(thread->counting.cpu_clock) - thread->counting.cpu_before_ns, 0);
}

static void note_cpu_time(void)
{
    char note[80];
    int64_t other_ns = pz_system_process_cpu_ns() - process_cpu_before_ns - joined_cpu_ns;
    pz_set_text(note, "cpu=%" PRId64 " %" PRId64, joined_cpu_ns, pz_max(other_ns, 0));
    if (threads_joined && pz_recorded.with_defaults && !pz_recorded.with_other_threads)
        pz_define(PZ_DEFINE_PROPERTY, 0, NULL, pz_text_of(note));
}

static void watch_cpu_time(struct pz_thread *thread)
{
    if (!thread->identity.index) {
        started_at_ns = pz_system_monotonic_ns();
        process_cpu_before_ns = pz_system_process_cpu_ns();
        joined_cpu_ns = 0;
    }
    pthread_getcpuclockid(pthread_self(), &thread->counting.cpu_clock);
    int64_t before_ns = pz_system_thread_cpu_ns() - (pz_system_monotonic_ns() - started_at_ns);
    thread->counting.cpu_before_ns = pz_max(before_ns, 0);
}

static void leave_recording(struct pz_thread *thread, bool forked)
{
    pz_stack_clear(thread);
    pz_counting_close(thread, forked);
    pz_counters_close(&thread->fast.counters, forked);
    pz_block_buffer_release(&thread->buffer.block);
    thread->fast.cursor = thread->fast.entry.cursor = thread->fast.exit.cursor = NULL;
    thread->status.recording = thread->status.generation = 0;
    pz_disable_fast_path(thread);
    thread->status.retired = thread->status.dropping = false;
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
    pz_this_thread_use_placeholder();
    if (pz_is_writing(thread))
        pz_cross_thread_ends_collect(thread);
    pz_lock();
    if (!thread->status.retired) {
        if (thread->status.recording)
            add_cpu_time(thread);
        if (pz_chunk_reserve(thread, 1))
            pz_put(thread, pz_short(PZ_THREAD_EXIT, 0, 0));
        pz_chunk_give_up_block(thread);
    }
    thread->fast.top =
        thread->stack.bottom; /* an end that comes later is a mistake worth a warning */
    destroy(thread, false);
    pz_unlock();
}

struct pz_thread *pz_thread_own(void)
{
    static bool has_exit_key;
    if (!pz_this_thread_is_placeholder())
        return pz_this_thread;

    pz_lock();
    has_exit_key = has_exit_key || !pthread_key_create(&exit_key, on_thread_exit);
    struct pz_thread *thread = has_exit_key ? calloc(1, sizeof *thread) : NULL;
    if (thread && pz_stack_make_room(thread) && !pthread_setspecific(exit_key, thread)) {
        pz_counters_close(&thread->fast.counters, false);
        pz_threads_add(thread);
        pz_this_thread = thread;
    } else if (thread) {
        free(thread->stack.bottom);
        free(thread);
        thread = NULL;
    }
    pz_unlock();
    return thread;
}

/* Once for each cause, as a server can start threads without end. */
static void explain_sources(const struct pz_counters *counters, int error)
{
    if (error == explained_error)
        return;
    explained_error = error;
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
    thread->identity.index = threads_joined++;
    thread->buffer.chunk_count = thread->counting.cpu_record = thread->fast.context = 0;
    thread->counting.overhead_ns = 0;
    thread->identity.task = (struct pz_task){0};
    pz_force_slow_path(thread);
    if (!thread->identity.named && !prctl(PR_GET_NAME, thread->identity.name))
        thread->identity.name_size = strlen(thread->identity.name);
    remember_name(thread);

    int error = pz_counters_open(&thread->fast.counters, pz_recorded.with_defaults);
    if (error)
        explain_sources(&thread->fast.counters, error);
    pz_clock_init(&thread->fast.clock);
    pz_counting_open(thread);
    watch_cpu_time(thread);
    thread->fast.last_probe_ns = thread->fast.clock.anchor.ns;
    thread->buffer.flushed_at_ns = pz_file_is_buffered() ? thread->fast.last_probe_ns : 0;
    pz_chunk_start(thread);
}

static void flush(struct pz_thread *thread) { pz_file_flush(&thread->buffer.block); }
void pz_threads_flush(void) { pz_threads_visit(flush); }

static void start_counting_afresh(void)
{
    threads_joined = names.count = 0;
    explained_error = 0;
}

void pz_threads_retire(void)
{
    for (struct pz_thread *thread = pz_threads_first(); thread; thread = thread->next) {
        if (thread->status.recording && !thread->status.retired) {
            pz_store(&thread->status.retired, true);
            pz_chunk_retire(thread);
            pz_counters_disarm(&thread->fast.counters);
            pz_counting_disarm(thread);
            add_cpu_time(thread);
        }
    }
    note_cpu_time();
    pz_other_threads_close(false);
    pz_shared_close(false);
    pz_chunk_release_spares(false);
    pz_thread_leave();
    start_counting_afresh();
}

void pz_thread_leave(void)
{
    if (!pz_this_thread_is_placeholder())
        leave_recording(pz_this_thread, false);
}

void pz_threads_forget_parent(void)
{
    for (struct pz_thread *thread = pz_threads_first(), *next; thread; thread = next) {
        next = thread->next;
        if (thread == pz_this_thread) {
            leave_recording(thread, true);
        } else {
            /* It was not holding the lock, so its stack may be half changed: leave that alone. */
            thread->fast.top = thread->stack.bottom = NULL;
            thread->stack.parked = (struct pz_vector){0};
            destroy(thread, true);
        }
    }
    pz_other_threads_close(true);
    pz_shared_close(true);
    pz_chunk_release_spares(true);
    start_counting_afresh();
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
        remember_name(thread);
    if (pz_chunk_reserve(thread, 1 + pz_words_for(name.size)))
        pz_chunk_put_name(thread);
    pz_unlock();
    pz_overhead_end(thread, overhead);
}
