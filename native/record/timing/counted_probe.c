/* Reads the named events at a probe, and writes their counts. counted_probe.h has the order. */
#include "record/timing/counted_probe.h"

#include "record/base/clock.h"
#include "record/base/records.h"
#include "record/buffer/chunk.h"
#include "record/meters/event_reader.h"
#include "record/meters/overhead.h"
#include "record/timing/counting.h"
#include "record/timing/probe.h"

/* A reading of the events that seems to take longer than this must have been disturbed. */
enum { LONGEST_READING_NS = 10000000 };

static bool has_new_gaps(const struct pz_thread *thread)
{
    return thread->fast.reader->meter.error != thread->fast.reader->explained_error;
}

/* Recording the cause of a gap takes the lock and may need room, so it is left to the slow path. */
static void explain_gaps_later(struct pz_thread *thread)
{
    if (has_new_gaps(thread))
        pz_force_slow_path(thread);
}

static PZ_NOINLINE void put_gaps(struct pz_thread *thread, const struct pz_group *group)
{
    uint64_t gaps = pz_meter_gaps_of(&thread->fast.reader->meter, group);
    /* Each pass takes the lowest bit that is set, which stands for a slot, and clears it. */
    for (; gaps; gaps &= gaps - 1)
        pz_put(thread, pz_short(PZ_GAP, (uint32_t)__builtin_ctzll(gaps), 0));
    explain_gaps_later(thread);
}

/* This and count_events are inlined into the probes here. Other files call their pz_ wrappers. */
PZ_INLINE void put_group(struct pz_thread *thread, struct pz_group *group, bool was_read)
{
    if (pz_unlikely(!was_read)) {
        put_gaps(thread, group);
        return;
    }
    uint64_t *cursor = thread->fast.cursor;
    for (struct pz_member *member = group->members, *end = group->end; member < end; member++)
        cursor = pz_put_count(cursor, member->slot, pz_member_take(member));
    if (group->time_slot != PZ_NO_SLOT) {
        cursor = pz_put_count(cursor, group->time_slot, group->ran_ns);
        cursor = pz_put_count(cursor, group->time_slot + 1, group->lost_ns);
    }
    thread->fast.cursor = cursor;
}

void pz_put_group(struct pz_thread *thread, struct pz_group *group, bool was_read)
{
    put_group(thread, group, was_read);
}

PZ_INLINE void count_events(struct pz_thread *thread, int64_t now_ns, bool entering)
{
    struct pz_event_reader *reader = thread->fast.reader;
    /* Events that follow the rings need no reading while both rings stand still. */
    if (reader->follows_rings) {
        const uint32_t *const *watched = thread->fast.counters.watched;
        uint64_t heads =
            (uint64_t)pz_load(watched[PZ_RING_FAULTS]) << 32 | pz_load(watched[PZ_RING_SWITCHES]);
        if (heads == reader->ring_heads && !reader->meter.error)
            return;
        reader->ring_heads = heads;
    }
    if (pz_unlikely(!reader->direct)) {
        pz_read_events(reader, entering);
        pz_counting_put_pending(thread);
        explain_gaps_later(thread);
        return;
    }
    /* An entry reads the groups backwards and an exit forwards. So the first, which has the CPU's
     * own events, is read closest to the call, and does not count the reading of the others. */
    struct pz_group *first = reader->meter.groups, *end = reader->meter.groups_end;
    for (struct pz_group *next = entering ? end : first; next != (entering ? first : end);) {
        struct pz_group *group = entering ? --next : next++;
        put_group(thread, group, pz_group_read(group, now_ns, entering));
    }
}

void pz_count_events(struct pz_thread *thread, int64_t now_ns, bool entering)
{
    count_events(thread, now_ns, entering);
}

/* Storing the counts has caused a page fault, which the named events may have counted too. The
 * tally has not, and the peak that goes with it still has the program's growth to give. */
static PZ_NOINLINE void discount_faults_and_events(struct pz_thread *thread, uint32_t head)
{
    if (!thread->fast.reader->reads_tally)
        pz_discard_own_events(thread->fast.reader);
    pz_discount_faults(thread, head);
    pz_force_slow_path(thread);
}

/* The events have been read, but something has happened since that needs the slow path. The whole
 * probe is then made again, or the call's counts would include that path's instructions. */
static PZ_NOINLINE int64_t finish_entry_slowly(struct pz_thread *thread)
{
    if (pz_counters_moved(&thread->fast.counters, PZ_RING_FAULTS))
        discount_faults_and_events(thread, thread->fast.counters.seen[PZ_RING_FAULTS]);
    if (has_new_gaps(thread))
        pz_counting_explain(thread);
    bool switched = pz_counters_moved(&thread->fast.counters, PZ_RING_SWITCHES);
    int64_t now_ns = pz_slow_entry_probe(thread);
    if (!now_ns)
        return 0;
    if (pz_may_retry_probe(thread->fast.reader, thread->fast.last_probe_ns))
        return pz_counted_entry_probe(thread);
    if (!switched)
        return now_ns;
    /* What was counted around the switch came before the call, so the events are read again. */
    pz_count_events(thread, now_ns, true);
    struct pz_probe probe;
    if (pz_try_fast_probe(thread, &thread->fast.exit, &probe))
        return probe.now_ns;
    return pz_slow_entry_probe(thread);
}

/* Writes what the thread has allocated since the last reading. This skips the pending counts, which
 * the slow path writes whenever there are any. */
PZ_INLINE void put_allocations(struct pz_thread *thread, struct pz_meter *meter)
{
    const struct pz_allocated *now = meter->resources.allocations.totals;
    uint64_t *before = meter->resources.totals;
    if (now->blocks == before[PZ_ALLOCATIONS])
        return;
    for (size_t at = 0; at < meter->resource_event_count; at++) {
        struct pz_resource_event event = meter->resource_events[at];
        if (event.resource != PZ_ALLOCATED_BYTES && event.resource != PZ_ALLOCATIONS)
            continue;
        uint64_t total = event.resource == PZ_ALLOCATIONS ? now->blocks : now->bytes;
        thread->fast.cursor =
            pz_put_count(thread->fast.cursor, event.slot, total - before[event.resource]);
    }
    before[PZ_ALLOCATED_BYTES] = now->bytes;
    before[PZ_ALLOCATIONS] = now->blocks;
}

/* The quick way, for a reader that needs only the tally. That takes a few nanoseconds to read, and
 * the slow path adds nothing to it, so a timed probe can follow. Returns false if it is not open.
 */
PZ_INLINE bool try_tally(struct pz_thread *thread, const struct pz_fast_limits *limits)
{
    struct pz_event_reader *reader = thread->fast.reader;
    if (!reader->reads_tally || pz_unlikely(thread->fast.cursor >= limits->cursor) ||
        pz_unlikely(!pz_allocation_gauge_is_intact(&reader->meter.resources.allocations)))
        return false;
    uint32_t faults = pz_fault_ring_head(thread);
    put_allocations(thread, &reader->meter);
    pz_discount_own_faults(thread, faults);
    return true;
}

int64_t pz_counted_entry_probe(struct pz_thread *thread)
{
    if (try_tally(thread, &thread->fast.entry))
        return pz_timed_entry_probe(thread);
    int64_t now_ns = pz_timed_entry_probe(thread);
    if (pz_unlikely(!now_ns))
        return 0;
    count_events(thread, now_ns, true);
    /* The limits of an exit are used here. They are wider, and so leave room for the reading. */
    struct pz_probe probe;
    if (pz_try_fast_probe(thread, &thread->fast.exit, &probe))
        return probe.now_ns;
    return finish_entry_slowly(thread);
}

/* The slow path reads the clock again, after the events. So the time that has been spent on them
 * since `ticks` is subtracted, unless the thread was disturbed meanwhile. */
static PZ_NOINLINE int64_t finish_exit_slowly(struct pz_thread *thread, uint64_t ticks,
                                              uint32_t switches_head)
{
    const struct pz_clock *clock = &thread->fast.clock;
    uint64_t spent_ticks = pz_ticks_since_anchor(thread) - ticks;
    bool undisturbed = pz_load(thread->fast.counters.watched[PZ_RING_SWITCHES]) == switches_head &&
                       spent_ticks < pz_clock_ticks_in(clock, LONGEST_READING_NS);
    int64_t spent_ns = undisturbed ? pz_clock_after(clock, spent_ticks) - clock->anchor.ns : 0;
    if (has_new_gaps(thread))
        pz_counting_explain(thread);
    int64_t now_ns = pz_slow_exit_probe(thread);
    return now_ns ? pz_max(now_ns - spent_ns, thread->fast.last_probe_ns) : 0;
}

int64_t pz_counted_exit_probe(struct pz_thread *thread)
{
    if (try_tally(thread, &thread->fast.exit))
        return pz_timed_exit_probe(thread);
    if (pz_unlikely(thread->fast.cursor >= thread->fast.exit.cursor) && !pz_chunk_renew(thread))
        return 0;
    uint64_t ticks = pz_ticks_since_anchor(thread);
    const struct pz_counters *counters = &thread->fast.counters;
    uint32_t faults = pz_load(counters->watched[PZ_RING_FAULTS]);
    uint32_t switches = pz_load(counters->watched[PZ_RING_SWITCHES]);
    int64_t now_ns = pz_clock_long_after(&thread->fast.clock, ticks);
    count_events(thread, now_ns, false);
    pz_compiler_barrier();
    if (pz_unlikely(pz_load(counters->watched[PZ_RING_FAULTS]) != faults))
        discount_faults_and_events(thread, faults);
    struct pz_probe probe = {0};
    if (pz_probe_from_ticks(thread, &thread->fast.exit, ticks, thread->fast.quiet_ns, &probe))
        return probe.now_ns;
    return finish_exit_slowly(thread, ticks, switches);
}

int64_t pz_entry_probe(struct pz_thread *thread, bool counted)
{
    if (counted && thread->fast.reader)
        return pz_counted_entry_probe(thread);
    return pz_timed_entry_probe(thread);
}

int64_t pz_exit_probe(struct pz_thread *thread, bool counted)
{
    if (counted && thread->fast.reader)
        return pz_counted_exit_probe(thread);
    return pz_timed_exit_probe(thread);
}
