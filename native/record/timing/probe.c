/* A probe's slow path. It reads the real clocks, records the faults, switches, time off the CPU and
 * recorder overhead since the last time, and renews the limits of the fast path. */
#include "record/timing/probe.h"

#include <sched.h>

#include "record/base/lock.h"
#include "record/base/records.h"
#include "record/buffer/chunk.h"
#include "record/meters/cpu_wait.h"
#include "record/meters/event_reader.h"
#include "record/meters/overhead.h"
#include "record/meters/polling.h"
#include "record/storage/pausing.h"
#include "record/storage/warnings.h"
#include "record/timing/counting.h"
#include "support/portability.h"

enum {
    /* How long the thread's CPU time, and the time itself, may be derived rather than read. The
     * difference makes the readings fall on entry probes, unless the call is long. */
    ENTRY_WINDOW_NS = 100000,
    EXIT_WINDOW_NS = 125000,

    UNDISTURBED_NS = 5000, /* A slow path that takes longer was probably preempted. */
    STOPPED_NS = 500000,   /* One that takes this long surely was. */
    TRIES = 3,

    FINAL_WORDS = 16, /* room for the records that come after the time off the CPU */
};

/* This is the most that goes into one record. It is 39 hours, and a thread can sleep for longer. */
#define MAX_OFF_CPU_RECORD_NS (INT64_C(1) << (PZ_INCREASE_BITS - 1))

/* Returns the time, and reads the default counters as they were at that same instant. */
static int64_t read_time_and_counters(struct pz_thread *thread, struct pz_reading *reading)
{
    if (pz_is_polling(thread)) {
        int64_t now_ns = pz_clock_anchor(&thread->fast.clock);
        *reading = pz_poll(thread, now_ns);
        return pz_max(now_ns, thread->fast.last_probe_ns);
    }
    for (int tries = 1;; tries++) {
        struct pz_reading before = pz_counters_read(&thread->fast.counters);
        int64_t now_ns = pz_clock_anchor(&thread->fast.clock);
        *reading = pz_counters_read(&thread->fast.counters);
        if (tries == TRIES || !memcmp(&before, reading, sizeof before))
            return pz_max(now_ns, thread->fast.last_probe_ns);
    }
}

static void put_count(struct pz_thread *thread, uint32_t slot, uint64_t increase)
{
    thread->fast.cursor = pz_put_count(thread->fast.cursor, slot, increase);
}

static void put_preempted_time(struct pz_thread *thread, int64_t now_ns, int64_t off_cpu_ns,
                               uint64_t switches)
{
    /* This is asked even if it is not written, as it also moves the counters on. */
    int64_t preempted_ns = pz_cpu_wait_ns(thread, now_ns, off_cpu_ns, switches);
    if (thread->fast.counters.sources[PZ_TASK_CLOCK])
        put_count(thread, thread->counting.slot_count - 1, (uint64_t)preempted_ns);
}

/* The slot of task-clock holds the time off the CPU, which a reader subtracts from the duration. */
static void put_off_cpu_time(struct pz_thread *thread, int64_t off_cpu_ns)
{
    while (off_cpu_ns && thread->fast.cursor < pz_block_end(thread) - FINAL_WORDS) {
        int64_t part_ns = pz_min(off_cpu_ns, MAX_OFF_CPU_RECORD_NS);
        put_count(thread, PZ_TASK_CLOCK, (uint64_t)part_ns);
        off_cpu_ns -= part_ns;
    }
}

static void put_cpu_if_changed(struct pz_thread *thread)
{
    uint64_t last = thread->counting.cpu_record;
    if (last && sched_getcpu() == (int)pz_b_of(last))
        return;
    unsigned cpu, node;
    if (pz_getcpu(&cpu, &node))
        return;
    uint64_t record = pz_short(PZ_CPU, node, cpu);
    if (record != last) {
        thread->counting.cpu_record = record;
        pz_put(thread, record);
    }
}

/* A copy that was made for calibration never looks. */
static int64_t control_due_ns(const struct pz_thread *thread)
{
    return thread->identity.original ? INT64_MAX : pz_load(&pz_pausing_due_ns);
}

/* Lets probes take the fast path until the CPU clock is next due to be read, or for an entry probe
 * the control file. */
static void renew_time_limits(struct pz_thread *thread, int64_t now_ns)
{
    struct pz_thread_fast *fast = &thread->fast;
    int64_t read_at_ns = fast->counters.cpu_read_at_ns;
    int64_t entry_due_ns = pz_min(read_at_ns + ENTRY_WINDOW_NS, control_due_ns(thread));
    if (!fast->counters.watchable) {
        if (thread->polling.at_every_probe) {
            pz_force_slow_path(thread);
            return;
        }
        thread->polling.due_ns = entry_due_ns;
    }
    fast->entry.ticks = pz_clock_ticks_in(&fast->clock, entry_due_ns - now_ns);
    fast->exit.ticks = pz_clock_ticks_in(&fast->clock, read_at_ns + EXIT_WINDOW_NS - now_ns);
}

/* prctl(PR_TASK_PERF_EVENTS_DISABLE) stops every event that the thread has opened. The only sign of
 * it is time off the CPU with no switch in the ring. */
static void put_gaps_if_disabled(struct pz_thread *thread)
{
    if (!pz_counters_were_disabled(&thread->fast.counters) || pz_load(&thread->status.retired))
        return;
    const uint64_t *limit = pz_block_end(thread) - PZ_PROBE_WORDS;
    for (uint32_t slot = PZ_PAGE_FAULTS; slot + 1 < thread->counting.slot_count; slot++)
        if (slot < PZ_DEFAULT_EVENTS || thread->fast.cursor < limit)
            pz_put(thread, pz_short(PZ_GAP, slot, 0));
    if (pz_first_time_past(PZ_LIMIT_DISABLED))
        pz_private_warn("some calls lack counters: the program has switched off its perf events "
                        "with prctl(), and perfzone's with them. Meanwhile every count but "
                        "task-clock is null or too low; use ioctl() on its own events instead");
}

/* Records all that has changed since the last slow path, and returns the time at which that was
 * true. The CPU clock is read after a switch, or once its last reading is `window_ns` old. */
static int64_t record_changes(struct pz_thread *thread, int64_t window_ns)
{
    struct pz_counters *counters = &thread->fast.counters;
    struct pz_reading reading;
    int64_t now_ns = read_time_and_counters(thread, &reading);

    uint64_t counts[PZ_RING_KINDS];
    for (enum pz_ring_kind kind = 0; kind < PZ_RING_KINDS; kind++)
        counts[kind] = pz_counters_increase(counters, reading, kind);
    pz_counters_account(counters, reading);

    bool switched = thread->counting.switched || counts[PZ_RING_SWITCHES];
    int64_t off_cpu_ns = 0;
    int64_t on_cpu_until_ns =
        thread->polling.has_unplaced_switches ? 0 : thread->fast.last_probe_ns;
    bool is_due = switched || now_ns - counters->cpu_read_at_ns >= window_ns;
    if (is_due)
        off_cpu_ns = pz_counters_off_cpu_ns(counters, now_ns, on_cpu_until_ns, switched);

    /* The peak resident size rises only with a fault. The ring does not show those that the kernel
     * takes for the thread, so the peak is also read whenever the CPU clock is. */
    struct pz_event_reader *reader = thread->fast.reader;
    if (pz_leaves_peak_unread(reader) && (counts[PZ_RING_FAULTS] || is_due))
        pz_read_events(reader, false);

    if (reader && reader->has_pending)
        pz_counting_put_pending(thread);
    if (off_cpu_ns && !switched)
        put_gaps_if_disabled(thread);
    put_count(thread, PZ_PAGE_FAULTS, counts[PZ_RING_FAULTS]);
    put_count(thread, PZ_CONTEXT_SWITCHES, counts[PZ_RING_SWITCHES]);
    if (off_cpu_ns || switched)
        put_preempted_time(thread, now_ns, off_cpu_ns, counts[PZ_RING_SWITCHES]);
    put_off_cpu_time(thread, off_cpu_ns);
    if (thread->counting.overhead_ns)
        pz_put(thread, pz_wide(PZ_OVERHEAD, (uint64_t)thread->counting.overhead_ns));
    put_cpu_if_changed(thread);
    thread->counting.overhead_ns = 0;
    thread->counting.switched = false;
    thread->polling.has_unplaced_switches = false;

    renew_time_limits(thread, now_ns);
    pz_discount_own_faults(thread, counters->seen[PZ_RING_FAULTS]);
    return now_ns;
}

/* A probe's record has 32 bits for the time since the last one. If `now_ns` is further off, this
 * writes the step in a record of its own. It returns the probe's time, which never goes back. */
static int64_t advance_to(struct pz_thread *thread, int64_t now_ns)
{
    int64_t step_ns = now_ns - thread->fast.last_probe_ns;
    if (step_ns > UINT32_MAX) {
        pz_put(thread, pz_wide(PZ_ADVANCE, (uint64_t)step_ns));
        thread->fast.last_probe_ns = now_ns;
    }
    return pz_max(now_ns, thread->fast.last_probe_ns);
}

static void flush_if_due(struct pz_thread *thread)
{
    int64_t flushed_at_ns = thread->buffer.flushed_at_ns;
    if (flushed_at_ns && pz_system_monotonic_ns() - flushed_at_ns > PZ_FLUSH_INTERVAL_NS) {
        pz_chunk_flush(thread);
        thread->buffer.flushed_at_ns = pz_system_monotonic_ns();
    }
}

bool pz_look_at_control(struct pz_thread *thread, int64_t now_ns)
{
    if (now_ns < control_due_ns(thread))
        return false;
    struct pz_overhead overhead = pz_overhead_begin(thread);
    pz_lock();
    pz_pausing_follow();
    pz_unlock();
    pz_pausing_tell_of_release();
    pz_overhead_end(thread, overhead);
    return true;
}

/* Returns the time if a thread without rings need read nothing at this probe, and otherwise 0.
 * `ending` is the call that an exit probe leaves, or NULL for an entry probe. */
static int64_t try_without_reading(struct pz_thread *thread, const struct pz_open_call *ending)
{
    const struct pz_fast_limits *limits = ending ? &thread->fast.exit : &thread->fast.entry;
    int64_t due_ns = thread->polling.due_ns;
    if (!due_ns || thread->fast.cursor >= limits->cursor)
        return 0;
    if (ending)
        due_ns += EXIT_WINDOW_NS - ENTRY_WINDOW_NS;
    int64_t now_ns = pz_clock_long_after(&thread->fast.clock, pz_ticks_since_anchor(thread));
    bool is_in_window = now_ns >= thread->fast.last_probe_ns && now_ns < due_ns;
    return is_in_window && pz_polling_skips(thread, now_ns, ending) ? now_ns : 0;
}

/* If the thread is preempted during the work, the work is done again. Otherwise that switch and its
 * time would go to the call that is about to begin. */
static PZ_NOINLINE int64_t read_at_entry(struct pz_thread *thread)
{
    flush_if_due(thread);
    for (int tries = 1;; tries++) {
        if (thread->fast.cursor >= thread->fast.entry.cursor && !pz_chunk_renew(thread))
            return 0;
        int64_t recorded_at_ns = record_changes(thread, ENTRY_WINDOW_NS);
        if (pz_look_at_control(thread, recorded_at_ns) && tries < TRIES)
            continue;
        int64_t now_ns = pz_clock_anchor(&thread->fast.clock);
        bool undisturbed = now_ns - recorded_at_ns < UNDISTURBED_NS &&
                           !pz_counters_moved(&thread->fast.counters, PZ_RING_SWITCHES);
        if (undisturbed || tries == TRIES)
            return advance_to(thread, now_ns);
    }
}

/* Whether the thread lost its CPU as it read its CPU clock for the probe at `now_ns`. */
static bool was_stopped_by_reading(struct pz_thread *thread, int64_t now_ns)
{
    struct pz_counters *counters = &thread->fast.counters;
    if (counters->cpu_read_at_ns != now_ns)
        return false;
    if (!pz_is_polling(thread) && !pz_counters_moved(counters, PZ_RING_SWITCHES))
        return false;
    return pz_system_monotonic_ns() - now_ns > STOPPED_NS;
}

/* Reading the CPU clock makes the kernel notice that a quota or a time slice is used up, which it
 * would otherwise do at its next tick, inside some call. The ending call is given that wait, or
 * else calls shorter than a tick would never be seen to be throttled. */
static PZ_NOINLINE int64_t read_at_exit(struct pz_thread *thread)
{
    if (thread->fast.cursor >= thread->fast.exit.cursor && !pz_chunk_renew(thread))
        return 0;
    int64_t now_ns = record_changes(thread, EXIT_WINDOW_NS);
    if (was_stopped_by_reading(thread, now_ns) && thread->fast.cursor < thread->fast.exit.cursor)
        now_ns = record_changes(thread, EXIT_WINDOW_NS);
    pz_polling_note_end(thread, now_ns);
    return advance_to(thread, now_ns);
}

int64_t pz_slow_entry_probe(struct pz_thread *thread)
{
    int64_t now_ns = try_without_reading(thread, NULL);
    return now_ns ? now_ns : read_at_entry(thread);
}

int64_t pz_slow_exit_probe(struct pz_thread *thread)
{
    int64_t now_ns = try_without_reading(thread, thread->fast.top);
    return now_ns ? now_ns : read_at_exit(thread);
}

/* This ends a span of overhead as if it had begun at the probe's time. The named events since then
 * can be dropped only if the probe has read them. With sampling it may not have, and they then hold
 * counts of the program's. */
PZ_NOINLINE void pz_probe_faulted(struct pz_thread *thread)
{
    const struct pz_event_reader *reader = thread->fast.reader;
    struct pz_overhead since_probe = {
        .start_ns = thread->fast.last_probe_ns - thread->counting.overhead_ns,
        .last_probe_ns = thread->fast.last_probe_ns,
        .read_events = reader && !reader->sampling && !reader->in_overhead,
    };
    pz_overhead_end(thread, since_probe);
}
