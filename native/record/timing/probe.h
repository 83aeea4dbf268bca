/* A probe is the recorder's work at one end of a call. An entry probe runs when a call begins or is
 * resumed, and an exit probe when it ends or is suspended. This is the probe that reads only the
 * time and the default counters; counted_probe.h adds the named events.
 *
 * The fast path is one read of the CPU's counter and one store. If a default counter has moved, the
 * block is nearly full or the clocks are due to be checked, the slow path first records what has
 * changed. An entry probe takes its time last, and an exit probe takes it first, so that the cost
 * of the slow path falls outside the call. Where no ring shows the counters, the fast path is only
 * for intervals too short to hold a fault; meters/polling.h has the rest.
 */
#ifndef PZ_RECORD_PROBE_H
#define PZ_RECORD_PROBE_H

#include "record/base/clock.h"
#include "record/base/thread.h"

/* The slow path. Each returns the time of the probe, or 0 if there is no room to write it. */
int64_t pz_slow_entry_probe(struct pz_thread *thread);
int64_t pz_slow_exit_probe(struct pz_thread *thread);

/* Follows the control file, if that is due at this time. Returns whether it was. */
bool pz_look_at_control(struct pz_thread *thread, int64_t now_ns);

/* All that it takes to write a probe's record. These are copies of the thread's fields, because the
 * compiler would have to load the fields again after every store to the block. */
struct pz_probe {
    uint64_t *cursor;
    int64_t now_ns, last_probe_ns;
    const uint32_t *faults; /* the head of the fault ring */
    uint32_t faults_seen;
};

/* A probe at the thread's cursor, whose time is already known. */
PZ_INLINE struct pz_probe pz_probe_at(const struct pz_thread *thread, int64_t now_ns)
{
    return (struct pz_probe){
        .cursor = thread->fast.cursor,
        .now_ns = now_ns,
        .last_probe_ns = thread->fast.last_probe_ns,
        .faults = thread->fast.counters.watched[PZ_RING_FAULTS],
        .faults_seen = thread->fast.counters.seen[PZ_RING_FAULTS],
    };
}

PZ_INLINE uint64_t pz_ticks_since_anchor(const struct pz_thread *thread)
{
    return pz_system_ticks() - thread->fast.clock.anchor.ticks;
}

/* A `quiet_ns` for a caller that knows the thread has rings. As a constant it saves a load. */
#define PZ_ANY_INTERVAL_NS (UINT64_C(1) << 63)

/* Fills in all of `probe` but its cursor, or returns false if the slow path is needed.
 *
 * The counters are checked after the clock has been read. The other order would put a switch that
 * came between the two into a call whose duration does not show it.
 */
PZ_INLINE bool pz_probe_from_ticks(const struct pz_thread *thread,
                                   const struct pz_fast_limits *limits, uint64_t ticks,
                                   uint64_t quiet_ns, struct pz_probe *probe)
{
    const struct pz_counters *counters = &thread->fast.counters;
    const uint32_t *faults = counters->watched[PZ_RING_FAULTS];
    uint32_t faults_seen = pz_load(faults);
    if (pz_unlikely(faults_seen != counters->seen[PZ_RING_FAULTS]) ||
        pz_unlikely(pz_counters_moved(counters, PZ_RING_SWITCHES)) ||
        pz_unlikely(ticks >= limits->ticks))
        return false;
    int64_t time_ns = pz_clock_after(&thread->fast.clock, ticks);
    int64_t last_probe_ns = thread->fast.last_probe_ns;
    /* As the comparison is unsigned, it also catches a time that has gone back. */
    if (pz_unlikely((uint64_t)(time_ns - last_probe_ns) >= quiet_ns))
        return false;
    *probe = (struct pz_probe){
        .cursor = probe->cursor,
        .now_ns = time_ns,
        .last_probe_ns = last_probe_ns,
        .faults = faults,
        .faults_seen = faults_seen,
    };
    return true;
}

/* The fast path. It fills in `probe`, or returns false if the slow path is needed. */
PZ_INLINE bool pz_try_fast_probe(const struct pz_thread *thread,
                                 const struct pz_fast_limits *limits, struct pz_probe *probe)
{
    uint64_t ticks = pz_ticks_since_anchor(thread);
    probe->cursor = thread->fast.cursor;
    return pz_likely(probe->cursor < limits->cursor) &&
           pz_probe_from_ticks(thread, limits, ticks, thread->fast.quiet_ns, probe);
}

/* These two take whichever path they must, and return the time as the slow path does. */
static inline int64_t pz_timed_entry_probe(struct pz_thread *thread)
{
    struct pz_probe probe;
    if (thread->fast.quiet_ns && pz_try_fast_probe(thread, &thread->fast.entry, &probe))
        return probe.now_ns;
    return pz_slow_entry_probe(thread);
}

static inline int64_t pz_timed_exit_probe(struct pz_thread *thread)
{
    struct pz_probe probe;
    if (thread->fast.quiet_ns && pz_try_fast_probe(thread, &thread->fast.exit, &probe))
        return probe.now_ns;
    return pz_slow_exit_probe(thread);
}

/* Treats the page fault that storing a probe's record caused, and its time, as recorder
 * overhead. */
void pz_probe_faulted(struct pz_thread *thread);

/* Writes the probe's record, whose `arg` is a zone or a pz_suspension. It returns false if the
 * store faulted, and the caller must then call pz_probe_faulted. */
PZ_INLINE bool pz_store_probe(struct pz_thread *thread, struct pz_probe probe, enum pz_kind kind,
                              uint32_t arg)
{
    thread->fast.last_probe_ns = probe.now_ns;
    thread->fast.cursor = probe.cursor + 1;
    pz_release(probe.cursor, pz_short(kind, arg, (uint32_t)(probe.now_ns - probe.last_probe_ns)));
    pz_compiler_barrier();
    return pz_likely(pz_load(probe.faults) == probe.faults_seen);
}

/* Writes the record of a probe whose time is known, and deals with any fault. */
static inline void pz_put_probe(struct pz_thread *thread, enum pz_kind kind, uint32_t arg,
                                int64_t now_ns)
{
    if (!pz_store_probe(thread, pz_probe_at(thread, now_ns), kind, arg))
        pz_probe_faulted(thread);
}

#endif
