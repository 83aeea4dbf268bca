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

/* The counters are checked after the clock is read. The other order would put a switch that came
 * between the two into a call whose duration does not show it. */
PZ_INLINE bool pz_time_of_ticks(const struct pz_thread *thread, const struct pz_allowance *allowance,
                                uint64_t ticks, int64_t *now_ns)
{
    uint32_t moved = pz_counters_moved(&thread->counters, PZ_RING_FAULTS) |
                     pz_counters_moved(&thread->counters, PZ_RING_SWITCHES);
    if (pz_unlikely(ticks >= allowance->ticks || thread->cursor >= allowance->limit || moved))
        return false;
    int64_t time_ns = pz_clock_after(&thread->clock, ticks);
    *now_ns = pz_max(time_ns, thread->last_edge_ns);
    return true;
}

PZ_INLINE bool pz_time_quickly(const struct pz_thread *thread, const struct pz_allowance *allowance,
                               int64_t *now_ns)
{
    return pz_time_of_ticks(thread, allowance, pz_system_ticks() - thread->clock.anchor.ticks, now_ns);
}

static inline int64_t pz_time_entering(struct pz_thread *thread)
{
    int64_t now_ns;
    return pz_time_quickly(thread, &thread->enter, &now_ns) ? now_ns
                                                            : pz_checkpoint_entering(thread);
}

static inline int64_t pz_time_leaving(struct pz_thread *thread)
{
    int64_t now_ns;
    return pz_time_quickly(thread, &thread->leave, &now_ns) ? now_ns
                                                            : pz_checkpoint_leaving(thread);
}

/* Sets aside the fault that storing an edge caused, and shows its time as a stall. */
void pz_edge_faulted(struct pz_thread *thread);

PZ_INLINE void pz_put_edge(struct pz_thread *thread, enum pz_kind kind, uint32_t a, int64_t now_ns)
{
    uint32_t delta_ns = (uint32_t)(now_ns - thread->last_edge_ns);
    thread->last_edge_ns = now_ns;
    pz_put(thread, pz_short(kind, a, delta_ns));
    pz_compiler_barrier();
    if (pz_unlikely(pz_counters_moved(&thread->counters, PZ_RING_FAULTS)))
        pz_edge_faulted(thread);
}

#endif
