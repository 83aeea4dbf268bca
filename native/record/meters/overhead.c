/* Measures the recorder's own work, and sets aside what was counted during it. */
#include "record/meters/overhead.h"

#include "record/base/lock.h"
#include "record/base/simulator_config.h"
#include "record/meters/event_reader.h"
#include "record/meters/polling.h"
#include "record/meters/write_back.h"

/* What the program has counted since the last slow path, which the next one is to record. */
static struct pz_reading read_pending(struct pz_thread *thread)
{
    const struct pz_counters *counters = &thread->fast.counters;
    if (!pz_is_polling(thread))
        return pz_counters_pending(counters, pz_counters_read(counters));
    pz_force_slow_path(thread);
    return pz_counters_pending(counters, pz_poll(thread, pz_system_monotonic_ns()));
}

struct pz_overhead pz_overhead_begin(struct pz_thread *thread)
{
    if (!pz_is_writing(thread) || pz_simulator_is_counting())
        return (struct pz_overhead){0};
    struct pz_overhead overhead = {
        .pending = read_pending(thread),
        .start_ns = pz_system_monotonic_ns() - thread->counting.overhead_ns,
        .last_probe_ns = thread->fast.last_probe_ns,
        .read_events = thread->fast.reader && !thread->fast.reader->in_overhead,
    };
    if (overhead.read_events) {
        thread->fast.reader->in_overhead = true;
        pz_read_events(thread->fast.reader, false);
        pz_force_slow_path(thread);
    }
    return overhead;
}

void pz_overhead_end(struct pz_thread *thread, struct pz_overhead overhead)
{
    struct pz_event_reader *reader = overhead.read_events ? thread->fast.reader : NULL;
    if (reader)
        reader->in_overhead = false;
    /* If a probe ran in between, as a finaliser's may, it has recorded part of the counts
     * already. */
    if (!pz_is_writing(thread) || overhead.last_probe_ns != thread->fast.last_probe_ns)
        return;
    struct pz_counters *counters = &thread->fast.counters;
    uint64_t switches_before = counters->accounted.totals[PZ_RING_SWITCHES];
    struct pz_reading reading = {0};
    if (pz_is_polling(thread))
        reading = pz_read_without_write_back(thread);
    thread->counting.overhead_ns = pz_system_monotonic_ns() - overhead.start_ns;
    if (reader)
        pz_discard_own_events(reader);
    /* A poll is too dear to repeat, unless reading the named events has come after it. */
    if (reader || !pz_is_polling(thread))
        reading = pz_counters_read(counters);
    pz_counters_discard_except(counters, reading, overhead.pending);
    if (counters->accounted.totals[PZ_RING_SWITCHES] != switches_before)
        thread->counting.switched = true;
    pz_force_slow_path(thread);
}

PZ_NOINLINE void pz_discount_faults(struct pz_thread *thread, uint32_t head)
{
    struct pz_reading accounted = thread->fast.counters.accounted;
    accounted.totals[PZ_RING_FAULTS] += pz_fault_ring_head(thread) - head;
    pz_counters_account(&thread->fast.counters, accounted);
}

struct pz_overhead pz_private_overhead_begin(void) { return pz_overhead_begin(pz_this_thread); }

void pz_private_overhead_end(struct pz_overhead overhead)
{
    pz_overhead_end(pz_this_thread, overhead);
}

/* This moves on the totals from which the next reading counts. Unless the tally has come that far,
 * the block has not been counted, or has been read already. */
void pz_private_discount_block(size_t bytes)
{
    struct pz_event_reader *reader = pz_this_thread->fast.reader;
    if (!reader || !reader->meter.resources.is_open[PZ_GAUGE_ALLOCATIONS])
        return;
    const struct pz_tally *tally = pz_tally();
    uint64_t *read = reader->meter.resources.totals;
    if (tally->paused || tally->totals.bytes - read[PZ_ALLOCATED_BYTES] < bytes ||
        tally->totals.blocks == read[PZ_ALLOCATIONS])
        return;
    read[PZ_ALLOCATED_BYTES] += bytes;
    read[PZ_ALLOCATIONS]++;
}

struct pz_overhead pz_lock_as_overhead(void)
{
    struct pz_overhead overhead = pz_private_overhead_begin();
    pz_lock();
    return overhead;
}

void pz_unlock_as_overhead(struct pz_overhead overhead)
{
    pz_unlock();
    pz_private_overhead_end(overhead);
}
