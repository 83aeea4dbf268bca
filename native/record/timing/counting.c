/* Sets a thread up to read the recording's named events, in the cheapest way that they allow. */
#include "record/timing/counting.h"

#include "record/base/lock.h"
#include "record/base/records.h"
#include "record/base/simulator_config.h"
#include "record/buffer/chunk.h"
#include "record/meters/event_reader.h"
#include "record/meters/events.h"
#include "record/meters/other_threads.h"
#include "record/meters/overhead.h"
#include "record/timing/allocation_samples.h"
#include "support/portability.h"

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

static bool comes_with_fault_or_switch(const struct pz_event *event)
{
    bool is_fault = pz_event_is_software(event, PERF_COUNT_SW_PAGE_FAULTS_MIN) ||
                    pz_event_is_software(event, PERF_COUNT_SW_PAGE_FAULTS_MAJ);
    return (is_fault && event->modes == PZ_MODE_USER) ||
           pz_event_is_software(event, PERF_COUNT_SW_CPU_MIGRATIONS);
}

/* Whether none of the thread's events can move unless one of its two rings does. */
static bool follows_rings(const struct pz_thread *thread, const struct pz_plan *plan)
{
    if (thread->counting.sources[PZ_PAGE_FAULTS] != PZ_SOURCE_PERF_RING)
        return false;
    for (size_t at = 0; at < plan->events.count; at++) {
        enum pz_source source = thread->counting.sources[plan->options.first_slot + at];
        bool is_counted = source != PZ_SOURCE_MISSING && source != PZ_SOURCE_DUMMY;
        if (is_counted && !comes_with_fault_or_switch(&plan->events.items[at]))
            return false;
    }
    return true;
}

/* The peak resident size may come with the tally, as the slow path reads that. */
static bool needs_only_tally(const struct pz_meter *meter)
{
    const bool *is_open = meter->resources.is_open;
    if (meter->groups < meter->groups_end || meter->ungrouped_count)
        return false;
    return is_open[PZ_GAUGE_ALLOCATIONS] && !is_open[PZ_GAUGE_IO];
}

/* Sets the sources of the other threads' counts, and has those counts start from now. */
static void start_other_threads(struct pz_thread *thread, const struct pz_plan *plan,
                                const struct pz_meter *process_meter)
{
    struct pz_event_reader *reader = thread->fast.reader;
    pz_other_threads_explain(&reader->other_threads);
    for (uint32_t event = 0; event < plan->events.count; event++)
        thread->counting.sources[plan->slot_count + event] =
            reader->meter.sources[event] ? process_meter->sources[event] : PZ_SOURCE_MISSING;

    /* The first reading only sets the baseline, so its result is thrown away. */
    struct pz_counts_so_far pending = reader->pending;
    pz_discard_own_events(reader);
    memset(reader->other_threads.balance, 0, sizeof reader->other_threads.balance);
    reader->pending = pending;
}

/* Decides which shortcuts the thread's probes can take with the meter that it has just opened. */
static void choose_shortcuts(struct pz_thread *thread, const struct pz_plan *plan)
{
    struct pz_event_reader *reader = thread->fast.reader;
    struct pz_meter *meter = &reader->meter;
    bool own_counts_only = !reader->other_threads.shared;
    reader->follows_rings = own_counts_only && follows_rings(thread, plan);
    reader->direct = own_counts_only && !pz_meter_has_more_than_groups(meter) &&
                     meter->groups < meter->groups_end;
    reader->reads_tally = own_counts_only && needs_only_tally(meter);
    reader->uses_registers = false;
    for (const struct pz_group *group = meter->groups; group < meter->groups_end; group++) {
        if (group->by_register)
            reader->uses_registers = true;
        if (!pz_group_is_plain(group))
            reader->direct = false;
    }
    bool one_group = reader->direct && meter->groups + 1 == meter->groups_end;
    bool has_fast_path = thread->fast.counters.watchable && thread->fast.clock.rate;
    bool by_register = one_group && reader->uses_registers && has_fast_path && !reader->sampling;
    thread->fast.registers = by_register ? meter->groups : NULL;
}

/* Opens the reader's meter for the event set that is now wanted. */
static void open_event_set(struct pz_thread *thread)
{
    const struct pz_recorded_events *recorded = pz_recorded_events();
    const struct pz_plan *plan = &recorded->plan;
    struct pz_event_reader *reader = thread->fast.reader;
    struct pz_meter *meter = &reader->meter;
    reader->event_set = reader->wanted_event_set = pz_events_wanted_set();
    const struct pz_meter *process_meter = NULL;
    if (recorded->with_other_threads)
        process_meter = pz_other_threads_join(&reader->other_threads, plan, reader->event_set);
    pz_meter_open(meter, plan, &PZ_CALLING_THREAD, reader->event_set);
    pz_events_explain(meter, false);
    reader->explained_error = meter->error;

    for (uint32_t slot = PZ_DEFAULT_EVENTS; slot < plan->slot_count; slot++)
        thread->counting.sources[slot] = meter->sources[slot];
    if (process_meter)
        start_other_threads(thread, plan, process_meter);
    choose_shortcuts(thread, plan);
    if (meter->resources.is_open[PZ_GAUGE_ALLOCATIONS] && !pz_simulator)
        pz_allocation_samples_start(thread);
}

/* Sets the sources of the slots that need no reader: default, simulated and preempted. */
static void set_fixed_sources(struct pz_thread *thread, uint32_t slot_count)
{
    uint8_t *sources = thread->counting.sources;
    memset(sources, 0, sizeof thread->counting.sources);
    memcpy(sources, thread->fast.counters.sources, PZ_DEFAULT_EVENTS);
    thread->counting.slot_count = slot_count;
    if (!slot_count)
        return;
    uint32_t preempted_slot = slot_count - 1;
    sources[preempted_slot] = sources[PZ_TASK_CLOCK];
    for (uint32_t slot = preempted_slot - pz_simulated_event_count(); slot < preempted_slot; slot++)
        sources[slot] = PZ_SOURCE_SIMULATED;
}

void pz_counting_open(struct pz_thread *thread)
{
    const struct pz_recorded_events *recorded = pz_recorded_events();
    set_fixed_sources(thread, recorded->slot_count);
    struct pz_event_reader *reader = recorded->plan.events.count ? calloc(1, sizeof *reader) : NULL;
    thread->fast.reader = reader;
    if (!reader)
        return;
    reader->sampling = recorded->sample_one_in > 1;
    reader->sample_threshold = UINT64_MAX / recorded->sample_one_in;
    reader->random = pz_system_ticks() ^ (uint64_t)pz_gettid() << 40;
    open_event_set(thread);

    /* A reader that opened nothing is still needed if another event set may follow. */
    const struct pz_meter *meter = &reader->meter;
    bool opened_nothing =
        meter->groups == meter->groups_end && !pz_meter_has_more_than_groups(meter);
    if (opened_nothing && recorded->plan.event_sets < 2)
        pz_counting_close(thread, false);
}

void pz_counting_switch_event_set(struct pz_thread *thread)
{
    struct pz_event_reader *reader = thread->fast.reader;
    struct pz_overhead overhead = pz_overhead_begin(thread);
    pz_lock();
    reader->event_set = reader->wanted_event_set;
    if (!thread->status.retired && pz_chunk_reserve(thread, PZ_PROBE_WORDS)) {
        /* The other threads run on while the meters are changed, so all their slots get a gap. */
        if (reader->other_threads.shared)
            reader->pending.gaps |= ~UINT64_C(0) << pz_recorded_events()->plan.slot_count;
        pz_other_threads_leave(&reader->other_threads);
        pz_meter_close(&reader->meter, false);
        open_event_set(thread);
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
