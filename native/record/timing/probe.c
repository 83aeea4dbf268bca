#include "record/timing/probe.h"

#include <sched.h>

#include "record/buffer/chunk.h"
#include "record/buffer/records.h"
#include "record/meters/event_reader.h"
#include "record/meters/overhead.h"
#include "record/storage/warnings.h"
#include "record/timing/counting.h"

enum {
    /* How long the thread's CPU time, and the time itself, may be derived rather than read. The
     * difference makes the readings fall on edges that enter, unless the call is long. */
    ENTRY_WINDOW_NS = 100000,
    EXIT_WINDOW_NS = 125000,

    UNDISTURBED_NS = 5000, /* a checkpoint that takes longer was probably preempted */
    STORE_NS = 500,        /* and a store that takes longer, faulted */
    TRIES = 3,
};

static bool has_rings(const struct pz_thread *thread) { return thread->fast.counters.heads[0]; }

/* The time and the counts of one instant. */
static int64_t sample(struct pz_thread *thread, struct pz_reading *reading)
{
    for (int tries = 1;; tries++) {
        struct pz_reading before = {0};
        if (has_rings(thread))
            before = pz_counters_read(&thread->fast.counters);
        int64_t now_ns = pz_clock_anchor(&thread->fast.clock);
        *reading = pz_counters_read(&thread->fast.counters);
        if (!has_rings(thread) || tries == TRIES || !memcmp(&before, reading, sizeof before))
            return pz_max(now_ns, thread->fast.last_probe_ns);
    }
}

/* With no ring to show a fault of our own, take it here, where its duration gives it away. */
static void touch_block(struct pz_thread *thread)
{
    int64_t before_ns = pz_system_monotonic_ns();
    pz_store(thread->fast.cursor, 0);
    pz_store(pz_min(thread->fast.cursor + PZ_ENTRY_WORDS,
                    thread->buffer.block.words + PZ_BLOCK_WORDS - 1),
             0);
    if (pz_system_monotonic_ns() - before_ns > STORE_NS) {
        struct pz_reading accounted = thread->fast.counters.accounted;
        accounted.totals[PZ_RING_FAULTS] =
            pz_counters_read(&thread->fast.counters).totals[PZ_RING_FAULTS];
        pz_counters_account(&thread->fast.counters, accounted);
    }
}

static void put_counter(struct pz_thread *thread, enum pz_default_event event, uint64_t increase)
{
    thread->fast.cursor = pz_put_count(thread->fast.cursor, event, increase);
}

static void put_cpu(struct pz_thread *thread)
{
    unsigned cpu, node;
    if (!getcpu(&cpu, &node) && thread->counting.cpu_record != pz_short(PZ_CPU, node, cpu))
        pz_put(thread, thread->counting.cpu_record = pz_short(PZ_CPU, node, cpu));
}

static void allow(struct pz_thread *thread, int64_t now_ns)
{
    int64_t spent_ns = now_ns - thread->fast.counters.cpu_read_at_ns;
    bool watchable = thread->fast.counters.watchable;
    thread->fast.entry.ticks =
        watchable * pz_clock_ticks_in(&thread->fast.clock, ENTRY_WINDOW_NS - spent_ns);
    thread->fast.exit.ticks =
        watchable * pz_clock_ticks_in(&thread->fast.clock, EXIT_WINDOW_NS - spent_ns);
}

/* prctl(PR_TASK_PERF_EVENTS_DISABLE) stops every event that the thread has opened, and leaves no
 * sign but time lost with no switch in the ring. */
static void put_gaps_if_disabled(struct pz_thread *thread)
{
    if (!pz_counters_were_disabled(&thread->fast.counters) || pz_load(&thread->status.retired))
        return;
    const uint64_t *limit = thread->buffer.block.words + PZ_BLOCK_WORDS - PZ_PROBE_WORDS;
    for (uint32_t event = PZ_PAGE_FAULTS; event + 1 < thread->counting.slot_count; event++)
        if (event < PZ_DEFAULT_EVENTS || thread->fast.cursor < limit)
            pz_put(thread, pz_short(PZ_GAP, event, 0));
    if (pz_first_time_past(PZ_LIMIT_DISABLED))
        pz_private_warn("some calls lack counters: the program has switched off its perf events "
                        "with prctl(), and perfzone's with them. Meanwhile every count but "
                        "task-clock is null or too low; use ioctl() on its own events instead");
}

/* Records all that has changed since the last checkpoint, and returns the time it was true at. */
static int64_t checkpoint(struct pz_thread *thread, int64_t window_ns)
{
    struct pz_counters *counters = &thread->fast.counters;
    struct pz_reading reading;
    int64_t now_ns = sample(thread, &reading);

    uint64_t counts[PZ_RING_KINDS];
    for (enum pz_ring_kind kind = 0; kind < PZ_RING_KINDS; kind++)
        counts[kind] =
            (reading.totals[kind] - counters->accounted.totals[kind]) / pz_ring_stride(kind);
    pz_counters_account(counters, reading);

    bool switched = thread->counting.switched || counts[PZ_RING_SWITCHES];
    int64_t off_cpu_ns = 0;
    if (switched || now_ns - counters->cpu_read_at_ns >= window_ns)
        off_cpu_ns = pz_counters_off_cpu_ns(counters, now_ns, thread->fast.last_probe_ns, switched);
    if (counters->sources[PZ_PAGE_FAULTS] == PZ_SOURCE_RUSAGE)
        touch_block(thread);

    if (thread->fast.reader && thread->fast.reader->has_pending)
        pz_counting_put_pending(thread);
    if (off_cpu_ns && !switched)
        put_gaps_if_disabled(thread);
    put_counter(thread, PZ_PAGE_FAULTS, counts[PZ_RING_FAULTS]);
    put_counter(thread, PZ_CONTEXT_SWITCHES, counts[PZ_RING_SWITCHES]);
    if (off_cpu_ns || switched) {
        int64_t preempted_ns = pz_counters_preempted_ns(counters, off_cpu_ns);
        if (counters->sources[PZ_TASK_CLOCK])
            thread->fast.cursor = pz_put_count(thread->fast.cursor, thread->counting.slot_count - 1,
                                               (uint64_t)preempted_ns);
    }
    /* A record holds 78 hours; a thread can sleep for longer. */
    for (int64_t part_ns; (part_ns = pz_min(off_cpu_ns, INT64_C(1) << 47)); off_cpu_ns -= part_ns) {
        if (thread->fast.cursor >= thread->buffer.block.words + PZ_BLOCK_WORDS - 16)
            break;
        put_counter(thread, PZ_TASK_CLOCK, (uint64_t)part_ns);
    }
    if (thread->counting.overhead_ns)
        pz_put(thread, pz_wide(PZ_OVERHEAD, (uint64_t)thread->counting.overhead_ns));
    put_cpu(thread);
    thread->counting.overhead_ns = 0;
    thread->counting.switched = false;

    allow(thread, now_ns);
    pz_discount_own_faults(thread, counters->seen[PZ_RING_FAULTS]);
    return now_ns;
}

/* Leaves a step to `now_ns` that an edge's 32 bits can hold. */
static int64_t advance_to(struct pz_thread *thread, int64_t now_ns)
{
    if (now_ns - thread->fast.last_probe_ns > UINT32_MAX) {
        pz_put(thread, pz_wide(PZ_ADVANCE, (uint64_t)(now_ns - thread->fast.last_probe_ns)));
        thread->fast.last_probe_ns = now_ns;
    }
    return pz_max(now_ns, thread->fast.last_probe_ns);
}

int64_t pz_slow_entry_probe(struct pz_thread *thread)
{
    if (thread->buffer.flushed_at_ns &&
        pz_system_monotonic_ns() - thread->buffer.flushed_at_ns > PZ_FLUSH_INTERVAL_NS) {
        pz_chunk_flush(thread);
        thread->buffer.flushed_at_ns = pz_system_monotonic_ns();
    }
    for (int tries = 1;; tries++) {
        if (thread->fast.cursor >= thread->fast.entry.cursor && !pz_chunk_renew(thread))
            return 0;
        int64_t checked_ns = checkpoint(thread, ENTRY_WINDOW_NS);
        int64_t now_ns = pz_clock_anchor(&thread->fast.clock);
        if (tries == TRIES || (now_ns - checked_ns < UNDISTURBED_NS &&
                               !pz_counters_moved(&thread->fast.counters, PZ_RING_SWITCHES)))
            return advance_to(thread, now_ns);
    }
}

int64_t pz_slow_exit_probe(struct pz_thread *thread)
{
    if (thread->fast.cursor >= thread->fast.exit.cursor && !pz_chunk_renew(thread))
        return 0;
    return advance_to(thread, checkpoint(thread, EXIT_WINDOW_NS));
}

PZ_NOINLINE void pz_probe_faulted(struct pz_thread *thread)
{
    /* With sampling, the named events may hold counts from before this edge. */
    bool just_read =
        thread->fast.reader && !thread->fast.reader->sampling && !thread->fast.reader->in_overhead;
    pz_overhead_end(thread, (struct pz_overhead){.start_ns = thread->fast.last_probe_ns -
                                                             thread->counting.overhead_ns,
                                                 .last_probe_ns = thread->fast.last_probe_ns,
                                                 .outermost = just_read});
}
