/* Timing an edge: a begin, an end, a suspension or a resumption.
 *
 * Usually that is one read of the CPU's counter and one store. If a counter has moved, the block
 * is nearly full or the clocks are due to be checked, a checkpoint first records what changed. An
 * edge that enters a call takes its time last, and one that leaves takes it first, so that a
 * checkpoint's cost falls outside the call.
 */
#ifndef PZ_RECORD_PROBE_H
#define PZ_RECORD_PROBE_H

#include "record/base/clock.h"
#include "record/base/thread.h"

/* The time of the edge, or 0 if it cannot be written. */
int64_t pz_slow_entry_probe(struct pz_thread *thread);
int64_t pz_slow_exit_probe(struct pz_thread *thread);

/* All that it takes to write an edge. Kept in hand, as any store would have the compiler load the
 * thread's fields again. */
struct pz_probe {
    uint64_t *cursor;
    int64_t now_ns, last_probe_ns;
    const uint32_t *faults;
    uint32_t faults_seen;
};

PZ_INLINE struct pz_probe pz_probe_at(const struct pz_thread *thread, int64_t now_ns)
{
    return (struct pz_probe){thread->fast.cursor, now_ns, thread->fast.last_probe_ns,
                             thread->fast.counters.watched[PZ_RING_FAULTS],
                             thread->fast.counters.seen[PZ_RING_FAULTS]};
}

PZ_INLINE uint64_t pz_ticks_since_anchor(const struct pz_thread *thread)
{
    return pz_system_ticks() - thread->fast.clock.anchor.ticks;
}

/* Fills in all but the cursor, unless a checkpoint is due.
 *
 * The counters are checked after the clock is read. The other order would put a switch that came
 * between the two into a call whose duration does not show it. */
PZ_INLINE bool pz_probe_from_ticks(const struct pz_thread *thread,
                                   const struct pz_fast_limits *limits, uint64_t ticks,
                                   struct pz_probe *probe)
{
    const struct pz_counters *counters = &thread->fast.counters;
    const uint32_t *faults = counters->watched[PZ_RING_FAULTS];
    uint32_t faults_seen = pz_load(faults);
    if (pz_unlikely(faults_seen != counters->seen[PZ_RING_FAULTS]) ||
        pz_unlikely(pz_counters_moved(counters, PZ_RING_SWITCHES)) ||
        pz_unlikely(ticks >= limits->ticks))
        return false;
    int64_t time_ns = pz_clock_after(&thread->fast.clock, ticks),
            last_probe_ns = thread->fast.last_probe_ns;
    *probe = (struct pz_probe){probe->cursor, pz_max(time_ns, last_probe_ns), last_probe_ns, faults,
                               faults_seen};
    return true;
}

PZ_INLINE bool pz_try_fast_probe(const struct pz_thread *thread,
                                 const struct pz_fast_limits *limits, struct pz_probe *probe)
{
    uint64_t ticks = pz_ticks_since_anchor(thread);
    probe->cursor = thread->fast.cursor;
    return pz_likely(probe->cursor < limits->cursor) &&
           pz_probe_from_ticks(thread, limits, ticks, probe);
}

static inline int64_t pz_timed_entry_probe(struct pz_thread *thread)
{
    struct pz_probe probe;
    return pz_try_fast_probe(thread, &thread->fast.entry, &probe) ? probe.now_ns
                                                                  : pz_slow_entry_probe(thread);
}

static inline int64_t pz_timed_exit_probe(struct pz_thread *thread)
{
    struct pz_probe probe;
    return pz_try_fast_probe(thread, &thread->fast.exit, &probe) ? probe.now_ns
                                                                 : pz_slow_exit_probe(thread);
}

/* Sets aside the fault that storing an edge caused, and shows its time as a stall. */
void pz_probe_faulted(struct pz_thread *thread);

/* False if that is now to be called. */
PZ_INLINE bool pz_store_probe(struct pz_thread *thread, struct pz_probe probe, enum pz_kind kind,
                              uint32_t a)
{
    thread->fast.last_probe_ns = probe.now_ns;
    thread->fast.cursor = probe.cursor + 1;
    pz_release(probe.cursor, pz_short(kind, a, (uint32_t)(probe.now_ns - probe.last_probe_ns)));
    pz_compiler_barrier();
    return pz_likely(pz_load(probe.faults) == probe.faults_seen);
}

static inline void pz_put_probe(struct pz_thread *thread, enum pz_kind kind, uint32_t a,
                                int64_t now_ns)
{
    if (!pz_store_probe(thread, pz_probe_at(thread, now_ns), kind, a))
        pz_probe_faulted(thread);
}

#endif
