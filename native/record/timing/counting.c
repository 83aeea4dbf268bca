#include "record/timing/counting.h"

#include <unistd.h>

#include "record/base/lock.h"
#include "record/base/simulator_config.h"
#include "record/buffer/chunk.h"
#include "record/buffer/records.h"
#include "record/meters/event_reader.h"
#include "record/meters/events.h"
#include "record/meters/other_threads.h"
#include "record/meters/overhead.h"

void pz_counting_put_pending(struct pz_thread *thread)
{
    struct pz_counts_so_far *pending = &thread->fast.reader->pending;
    for (uint32_t slot = PZ_DEFAULT_EVENTS; slot + 1 < thread->counting.slot_count; slot++) {
        if (pending->gaps >> slot & 1)
            pz_put(thread, pz_short(PZ_GAP, slot, 0));
        else
            thread->fast.cursor = pz_put_count(thread->fast.cursor, slot, pending->values[slot]);
        pending->values[slot] = 0;
    }
    pending->gaps = 0;
    thread->fast.reader->has_pending = false;
}

static bool follows_rings(const struct pz_thread *thread, const struct pz_plan *plan)
{
    bool all = thread->counting.sources[PZ_PAGE_FAULTS] == PZ_SOURCE_PERF_RING;
    for (size_t at = 0; at < plan->events.count; at++) {
        const struct pz_event *event = &plan->events.items[at];
        enum pz_source source = thread->counting.sources[plan->options.first_slot + at];
        bool is_fault = pz_event_is_software(event, PERF_COUNT_SW_PAGE_FAULTS_MIN) ||
                        pz_event_is_software(event, PERF_COUNT_SW_PAGE_FAULTS_MAJ);
        all &= source == PZ_SOURCE_MISSING || source == PZ_SOURCE_DUMMY ||
               (is_fault && event->modes == PZ_MODE_USER) ||
               pz_event_is_software(event, PERF_COUNT_SW_CPU_MIGRATIONS);
    }
    return all;
}

static void open_event_set(struct pz_thread *thread, struct pz_event_reader *reader)
{
    const struct pz_plan *plan = &pz_recorded.plan;
    struct pz_meter *meter = &reader->meter;
    reader->event_set = reader->wanted_event_set = pz_events_wanted_set();
    const struct pz_meter *whole =
        pz_recorded.with_other_threads
            ? pz_other_threads_join(&reader->other_threads, plan, reader->event_set)
            : NULL;
    pz_meter_open(meter, plan, &PZ_CALLING_THREAD, reader->event_set);
    pz_events_explain(meter, false);
    reader->explained_error = meter->error;

    for (uint32_t slot = PZ_DEFAULT_EVENTS; slot < plan->slot_count; slot++)
        thread->counting.sources[slot] = meter->sources[slot];
    if (whole) {
        pz_other_threads_explain(&reader->other_threads);
        for (uint32_t event = 0; event < plan->events.count; event++)
            thread->counting.sources[plan->slot_count + event] =
                meter->sources[event] ? whole->sources[event] : PZ_SOURCE_MISSING;
        struct pz_counts_so_far pending = reader->pending;
        pz_discard_own_events(reader);
        memset(reader->other_threads.balance, 0, sizeof reader->other_threads.balance);
        reader->pending = pending;
    }

    reader->follows_rings = !whole && follows_rings(thread, plan);
    reader->uses_registers = false;
    reader->direct = !whole && !meter->loose_count && meter->groups < meter->groups_end;
    for (const struct pz_group *group = meter->groups; group < meter->groups_end; group++) {
        reader->uses_registers |= group->by_register;
        reader->direct &= !group->has_parts;
    }
    bool one_group = reader->direct && meter->groups + 1 == meter->groups_end;
    bool quick = thread->fast.counters.watchable && thread->fast.clock.rate && !reader->sampling;
    thread->fast.registers = one_group && quick && reader->uses_registers ? meter->groups : NULL;
}

void pz_counting_open(struct pz_thread *thread)
{
    memset(thread->counting.sources, 0, sizeof thread->counting.sources);
    memcpy(thread->counting.sources, thread->fast.counters.sources, PZ_DEFAULT_EVENTS);
    if ((thread->counting.slot_count = pz_recorded.slot_count))
        thread->counting.sources[thread->counting.slot_count - 1] =
            thread->counting.sources[PZ_TASK_CLOCK];
    for (uint32_t at = thread->counting.slot_count ? pz_simulated_event_count() : 0; at; at--)
        thread->counting.sources[thread->counting.slot_count - 1 - at] = PZ_SOURCE_SIMULATED;
    struct pz_event_reader *reader =
        pz_recorded.plan.events.count ? calloc(1, sizeof *reader) : NULL;
    if (!(thread->fast.reader = reader))
        return;
    reader->sampling = pz_recorded.sample > 1;
    reader->sample_threshold = UINT64_MAX / pz_recorded.sample;
    reader->random = pz_system_ticks() ^ (uint64_t)gettid() << 40;
    open_event_set(thread, reader);
    if (reader->meter.groups == reader->meter.groups_end && !reader->meter.loose_count &&
        pz_recorded.plan.event_sets < 2)
        pz_counting_close(thread, false);
}

void pz_counting_switch_event_set(struct pz_thread *thread)
{
    struct pz_event_reader *reader = thread->fast.reader;
    struct pz_overhead overhead = pz_overhead_begin(thread);
    pz_lock();
    reader->event_set = reader->wanted_event_set;
    if (!thread->status.retired && pz_chunk_reserve(thread, PZ_PROBE_WORDS)) {
        if (reader->other_threads.shared) /* which go on counting while nobody is looking */
            reader->pending.gaps |= ~UINT64_C(0) << pz_recorded.plan.slot_count;
        pz_other_threads_leave(&reader->other_threads);
        pz_meter_close(&reader->meter, false);
        open_event_set(thread, reader);
        pz_chunk_put_sources(thread);
    }
    pz_unlock();
    pz_overhead_end(thread, overhead);
}

void pz_counting_explain(struct pz_thread *thread)
{
    struct pz_event_reader *reader = thread->fast.reader;
    struct pz_overhead overhead = pz_overhead_begin(thread);
    reader->explained_error = reader->meter.error;
    pz_lock();
    if (!thread->status.retired)
        pz_events_explain(&reader->meter, false);
    pz_unlock();
    pz_overhead_end(thread, overhead);
}

void pz_counting_disarm(const struct pz_thread *thread)
{
    if (thread->fast.reader && !thread->fast.reader->uses_registers)
        pz_meter_enable(&thread->fast.reader->meter, false);
}

void pz_counting_close(struct pz_thread *thread, bool forked)
{
    if (thread->fast.reader) {
        pz_other_threads_leave(&thread->fast.reader->other_threads);
        pz_meter_close(&thread->fast.reader->meter, forked);
    }
    free(thread->fast.reader);
    thread->fast.reader = NULL;
    thread->fast.registers = NULL;
}
