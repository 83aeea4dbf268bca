#include "record/meters/overhead.h"

#include "record/base/generation.h"
#include "record/timing/counting.h"

struct pz_overhead pz_overhead_begin(struct pz_thread *thread)
{
    if (!pz_is_writing(thread))
        return (struct pz_overhead){0};
    struct pz_overhead overhead = {
        pz_counters_pending(&thread->counters), pz_system_monotonic_ns() - thread->overhead_ns,
        thread->last_probe_ns, thread->reader && !thread->reader->in_overhead};
    if (overhead.outermost) {
        thread->reader->in_overhead = true;
        pz_read_events(thread->reader, false, true);
        thread->enter.ticks = thread->leave.ticks = 0;
    }
    return overhead;
}

void pz_overhead_end(struct pz_thread *thread, struct pz_overhead overhead)
{
    struct pz_event_reader *reader = overhead.outermost ? thread->reader : NULL;
    if (reader)
        reader->in_overhead = false;
    /* An edge in between, from a finaliser say, has already recorded part of the counts. */
    if (!pz_is_writing(thread) || overhead.last_probe_ns != thread->last_probe_ns)
        return;
    struct pz_reading accounted = thread->counters.accounted;
    thread->overhead_ns = pz_system_monotonic_ns() - overhead.start_ns;
    if (reader)
        pz_read_events(reader, true, false);
    pz_counters_disown(&thread->counters, overhead.pending);
    thread->switched |=
        thread->counters.accounted.totals[PZ_RING_SWITCHES] != accounted.totals[PZ_RING_SWITCHES];
    thread->enter.ticks = thread->leave.ticks = 0;
}

PZ_NOINLINE void pz_discount_faults(struct pz_thread *thread, uint32_t head)
{
    struct pz_reading accounted = thread->counters.accounted;
    accounted.totals[PZ_RING_FAULTS] += pz_load(thread->counters.watched[PZ_RING_FAULTS]) - head;
    pz_counters_account(&thread->counters, accounted);
}

struct pz_overhead pz_private_overhead_begin(void) { return pz_overhead_begin(pz_this_thread); }
void pz_private_overhead_end(struct pz_overhead overhead)
{
    pz_overhead_end(pz_this_thread, overhead);
}

void pz_unlock_after(struct pz_overhead overhead)
{
    pz_unlock();
    pz_private_overhead_end(overhead);
}
