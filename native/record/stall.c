#include "record/stall.h"

#include "record/counting.h"
#include "record/state.h"

struct pz_overhead pz_overhead_begin(struct pz_thread *thread)
{
    if (!pz_is_writing(thread))
        return (struct pz_overhead){0};
    struct pz_overhead stall = {
        pz_counters_pending(&thread->counters), pz_system_monotonic_ns() - thread->stalled_ns,
        thread->last_probe_ns, thread->counting && !thread->counting->stalled};
    if (stall.outermost) {
        thread->counting->stalled = true;
        pz_counting_gather(thread->counting, false, true);
        thread->enter.ticks = thread->leave.ticks = 0;
    }
    return stall;
}

void pz_overhead_end(struct pz_thread *thread, struct pz_overhead stall)
{
    struct pz_counting *counting = stall.outermost ? thread->counting : NULL;
    if (counting)
        counting->stalled = false;
    /* An edge in between, from a finaliser say, has already recorded part of the counts. */
    if (!pz_is_writing(thread) || stall.last_probe_ns != thread->last_probe_ns)
        return;
    struct pz_reading accounted = thread->counters.accounted;
    thread->stalled_ns = pz_system_monotonic_ns() - stall.start_ns;
    if (counting)
        pz_counting_gather(counting, true, false);
    pz_counters_disown(&thread->counters, stall.pending);
    thread->switched |=
        thread->counters.accounted.totals[PZ_RING_SWITCHES] != accounted.totals[PZ_RING_SWITCHES];
    thread->enter.ticks = thread->leave.ticks = 0;
}

PZ_NOINLINE void pz_disown_faults(struct pz_thread *thread, uint32_t head)
{
    struct pz_reading accounted = thread->counters.accounted;
    accounted.totals[PZ_RING_FAULTS] += pz_load(thread->counters.watched[PZ_RING_FAULTS]) - head;
    pz_counters_account(&thread->counters, accounted);
}

struct pz_overhead pz_private_overhead_begin(void) { return pz_overhead_begin(pz_this_thread); }
void pz_private_overhead_end(struct pz_overhead stall) { pz_overhead_end(pz_this_thread, stall); }

void pz_unlock_after(struct pz_overhead stall)
{
    pz_unlock();
    pz_private_overhead_end(stall);
}
