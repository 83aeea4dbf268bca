/* Timing an edge: a begin, an end, a suspension or a resumption.
 *
 * Usually that is one read of the CPU's counter and one store. If a counter has moved, the block
 * is nearly full or the clocks are due to be checked, a checkpoint first records what changed. An
 * edge that enters a call takes its time last, and one that leaves takes it first, so that a
 * checkpoint's cost falls outside the call.
 */
#ifndef PZ_EDGE_H
#define PZ_EDGE_H

#include "record/stall.h"

/* The time of the edge, or 0 if it cannot be written. */
int64_t pz_checkpoint_entering(struct pz_thread *thread);
int64_t pz_checkpoint_leaving(struct pz_thread *thread);

/* All that it takes to write an edge. Kept in hand, as any store would have the compiler load the
 * thread's fields again. */
struct pz_edge {
    uint64_t *cursor;
    int64_t now_ns, last_probe_ns;
    const uint32_t *faults;
    uint32_t faults_seen;
};

PZ_INLINE struct pz_edge pz_edge_at(const struct pz_thread *thread, int64_t now_ns)
{
    return (struct pz_edge){thread->cursor, now_ns, thread->last_probe_ns,
                            thread->counters.watched[PZ_RING_FAULTS],
                            thread->counters.seen[PZ_RING_FAULTS]};
}

PZ_INLINE uint64_t pz_ticks_since_anchor(const struct pz_thread *thread)
{
    return pz_system_ticks() - thread->clock.anchor.ticks;
}

/* Fills in all but the cursor, unless a checkpoint is due.
 *
 * The counters are checked after the clock is read. The other order would put a switch that came
 * between the two into a call whose duration does not show it. */
PZ_INLINE bool pz_edge_of_ticks(const struct pz_thread *thread,
                                const struct pz_allowance *allowance, uint64_t ticks,
                                struct pz_edge *edge)
{
    const struct pz_counters *counters = &thread->counters;
    const uint32_t *faults = counters->watched[PZ_RING_FAULTS];
    uint32_t faults_seen = pz_load(faults);
    if (pz_unlikely(faults_seen != counters->seen[PZ_RING_FAULTS]) ||
        pz_unlikely(pz_counters_moved(counters, PZ_RING_SWITCHES)) ||
        pz_unlikely(ticks >= allowance->ticks))
        return false;
    int64_t time_ns = pz_clock_after(&thread->clock, ticks), last_probe_ns = thread->last_probe_ns;
    *edge = (struct pz_edge){edge->cursor, pz_max(time_ns, last_probe_ns), last_probe_ns, faults,
                             faults_seen};
    return true;
}

PZ_INLINE bool pz_edge_quickly(const struct pz_thread *thread, const struct pz_allowance *allowance,
                               struct pz_edge *edge)
{
    uint64_t ticks = pz_ticks_since_anchor(thread);
    edge->cursor = thread->cursor;
    return pz_likely(edge->cursor < allowance->limit) &&
           pz_edge_of_ticks(thread, allowance, ticks, edge);
}

static inline int64_t pz_time_entering(struct pz_thread *thread)
{
    struct pz_edge edge;
    return pz_edge_quickly(thread, &thread->enter, &edge) ? edge.now_ns
                                                          : pz_checkpoint_entering(thread);
}

static inline int64_t pz_time_leaving(struct pz_thread *thread)
{
    struct pz_edge edge;
    return pz_edge_quickly(thread, &thread->leave, &edge) ? edge.now_ns
                                                          : pz_checkpoint_leaving(thread);
}

/* Sets aside the fault that storing an edge caused, and shows its time as a stall. */
void pz_edge_faulted(struct pz_thread *thread);

/* False if that is now to be called. */
PZ_INLINE bool pz_store_edge(struct pz_thread *thread, struct pz_edge edge, enum pz_kind kind,
                             uint32_t a)
{
    thread->last_probe_ns = edge.now_ns;
    thread->cursor = edge.cursor + 1;
    pz_release(edge.cursor, pz_short(kind, a, (uint32_t)(edge.now_ns - edge.last_probe_ns)));
    pz_compiler_barrier();
    return pz_likely(pz_load(edge.faults) == edge.faults_seen);
}

static inline void pz_put_edge(struct pz_thread *thread, enum pz_kind kind, uint32_t a,
                               int64_t now_ns)
{
    if (!pz_store_edge(thread, pz_edge_at(thread, now_ns), kind, a))
        pz_edge_faulted(thread);
}

#endif
