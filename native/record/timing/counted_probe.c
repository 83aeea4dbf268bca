#include "record/timing/counted_probe.h"

#include "record/base/clock.h"
#include "record/buffer/chunk.h"
#include "record/buffer/records.h"
#include "record/meters/event_reader.h"
#include "record/meters/overhead.h"
#include "record/timing/counting.h"
#include "record/timing/probe.h"

enum { LONGEST_READING_NS = 10000000 };

static bool has_new_gaps(const struct pz_thread *thread)
{
    return thread->fast.reader->meter.error != thread->fast.reader->explained_error;
}

/* Their cause is recorded on the slow path, as that takes the lock and may need room. */
static void have_gaps_explained(struct pz_thread *thread)
{
    if (has_new_gaps(thread))
        pz_force_slow_path(thread);
}

static PZ_NOINLINE void put_gaps(struct pz_thread *thread, const struct pz_group *group)
{
    for (uint64_t gaps = pz_meter_gaps_of(&thread->fast.reader->meter, group); gaps;
         gaps &= gaps - 1)
        pz_put(thread, pz_short(PZ_GAP, (uint32_t)__builtin_ctzll(gaps), 0));
    have_gaps_explained(thread);
}

PZ_INLINE void put_group(struct pz_thread *thread, struct pz_group *group, bool read)
{
    if (pz_unlikely(!read)) {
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

void pz_put_group(struct pz_thread *thread, struct pz_group *group, bool read)
{
    put_group(thread, group, read);
}

PZ_INLINE void count_events(struct pz_thread *thread, int64_t now_ns, bool entering)
{
    struct pz_event_reader *reader = thread->fast.reader;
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
        have_gaps_explained(thread);
        return;
    }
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

/* Storing the counts faulted, which the named events may have counted too. */
static PZ_NOINLINE void disown_faults(struct pz_thread *thread, uint32_t head)
{
    pz_discount_faults(thread, head);
    pz_discard_own_events(thread->fast.reader);
    pz_force_slow_path(thread);
}

static PZ_NOINLINE int64_t enter_slowly(struct pz_thread *thread)
{
    if (pz_counters_moved(&thread->fast.counters, PZ_RING_FAULTS))
        disown_faults(thread, thread->fast.counters.seen[PZ_RING_FAULTS]);
    if (has_new_gaps(thread))
        pz_counting_explain(thread);
    bool switched = pz_counters_moved(&thread->fast.counters, PZ_RING_SWITCHES);
    int64_t now_ns = pz_slow_entry_probe(thread);
    if (!switched || !now_ns)
        return now_ns;
    /* What was counted while the thread was away came before the call. */
    pz_count_events(thread, now_ns, true);
    struct pz_probe probe;
    return pz_try_fast_probe(thread, &thread->fast.exit, &probe) ? probe.now_ns
                                                                 : pz_slow_entry_probe(thread);
}

int64_t pz_counted_entry_probe(struct pz_thread *thread)
{
    int64_t now_ns = pz_timed_entry_probe(thread);
    if (pz_unlikely(!now_ns))
        return 0;
    count_events(thread, now_ns, true);
    /* With the wider limits, which has room for the reading. */
    struct pz_probe probe;
    return pz_try_fast_probe(thread, &thread->fast.exit, &probe) ? probe.now_ns
                                                                 : enter_slowly(thread);
}

/* The checkpoint takes the time anew, so the reading's is taken off again. */
static PZ_NOINLINE int64_t leave_slowly(struct pz_thread *thread, uint64_t ticks,
                                        uint32_t switches_head)
{
    const struct pz_clock *clock = &thread->fast.clock;
    uint64_t spent = pz_ticks_since_anchor(thread) - ticks;
    bool undisturbed = pz_load(thread->fast.counters.watched[PZ_RING_SWITCHES]) == switches_head &&
                       spent < pz_clock_ticks_in(clock, LONGEST_READING_NS);
    int64_t spent_ns = undisturbed ? pz_clock_after(clock, spent) - clock->anchor.ns : 0;
    if (has_new_gaps(thread))
        pz_counting_explain(thread);
    int64_t now_ns = pz_slow_exit_probe(thread);
    return now_ns ? pz_max(now_ns - spent_ns, thread->fast.last_probe_ns) : 0;
}

int64_t pz_counted_exit_probe(struct pz_thread *thread)
{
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
        disown_faults(thread, faults);
    struct pz_probe probe = {0};
    return pz_probe_from_ticks(thread, &thread->fast.exit, ticks, &probe)
               ? probe.now_ns
               : leave_slowly(thread, ticks, switches);
}

int64_t pz_entry_probe(struct pz_thread *thread, bool counted)
{
    return counted && thread->fast.reader ? pz_counted_entry_probe(thread)
                                          : pz_timed_entry_probe(thread);
}

int64_t pz_exit_probe(struct pz_thread *thread, bool counted)
{
    return counted && thread->fast.reader ? pz_counted_exit_probe(thread)
                                          : pz_timed_exit_probe(thread);
}
