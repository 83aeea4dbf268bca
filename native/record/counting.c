#include "record/counting.h"

#include <unistd.h>

#include "record/callgrind.h"
#include "record/chunk.h"
#include "record/events.h"
#include "record/stall.h"
#include "record/state.h"

void pz_counting_gather(struct pz_counting *counting, bool entering, bool keep)
{
    counting->has_pending = true;
    if (keep && !counting->others.shared) {
        pz_meter_add(&counting->meter, entering, &counting->pending);
        return;
    }
    struct pz_counts_so_far own = {0};
    uint64_t gaps = 0;
    if (counting->others.shared)
        pz_others_read(&counting->others, &gaps);
    pz_meter_add(&counting->meter, entering, &own);
    if (counting->others.shared)
        pz_others_settle(&counting->others, &own, gaps, &counting->pending);
    for (size_t slot = 0; keep && slot < PZ_MAX_EVENTS; slot++)
        counting->pending.values[slot] += own.values[slot];
    counting->pending.gaps |= keep ? own.gaps : 0;
}

void pz_counting_put_pending(struct pz_thread *thread)
{
    struct pz_counts_so_far *pending = &thread->counting->pending;
    for (uint32_t slot = PZ_DEFAULT_EVENTS; slot + 1 < thread->source_count; slot++) {
        if (pending->gaps >> slot & 1)
            pz_put(thread, pz_short(PZ_GAP, slot, 0));
        else
            thread->cursor = pz_put_count(thread->cursor, slot, pending->values[slot]);
        pending->values[slot] = 0;
    }
    pending->gaps = 0;
    thread->counting->has_pending = false;
}

static bool follows_rings(const struct pz_thread *thread, const struct pz_plan *plan)
{
    bool all = thread->sources[PZ_PAGE_FAULTS] == PZ_SOURCE_PERF_RING;
    for (size_t at = 0; at < plan->events.count; at++) {
        const struct pz_event *event = &plan->events.items[at];
        enum pz_source source = thread->sources[plan->options.first_slot + at];
        bool is_fault = pz_event_is_software(event, PERF_COUNT_SW_PAGE_FAULTS_MIN) ||
                        pz_event_is_software(event, PERF_COUNT_SW_PAGE_FAULTS_MAJ);
        all &= source == PZ_SOURCE_MISSING || source == PZ_SOURCE_DUMMY ||
               (is_fault && event->modes == PZ_MODE_USER) ||
               pz_event_is_software(event, PERF_COUNT_SW_CPU_MIGRATIONS);
    }
    return all;
}

static void open_turn(struct pz_thread *thread, struct pz_counting *counting)
{
    const struct pz_plan *plan = &pz_recorded.plan;
    struct pz_meter *meter = &counting->meter;
    counting->turn = counting->wanted_turn = pz_events_turn();
    const struct pz_meter *whole =
        pz_recorded.with_others ? pz_others_join(&counting->others, plan, counting->turn) : NULL;
    pz_meter_open(meter, plan, &PZ_CALLING_THREAD, counting->turn);
    pz_events_explain(meter, false);
    counting->explained_error = meter->error;

    for (uint32_t slot = PZ_DEFAULT_EVENTS; slot < plan->slot_count; slot++)
        thread->sources[slot] = meter->sources[slot];
    if (whole) {
        pz_others_explain(&counting->others);
        for (uint32_t event = 0; event < plan->events.count; event++)
            thread->sources[plan->slot_count + event] =
                meter->sources[event] ? whole->sources[event] : PZ_SOURCE_MISSING;
        struct pz_counts_so_far pending = counting->pending;
        pz_counting_gather(counting, true, false);
        memset(counting->others.balance, 0, sizeof counting->others.balance);
        counting->pending = pending;
    }

    counting->follows_rings = !whole && follows_rings(thread, plan);
    counting->uses_registers = false;
    counting->direct = !whole && !meter->loose_count && meter->groups < meter->groups_end;
    for (const struct pz_group *group = meter->groups; group < meter->groups_end; group++) {
        counting->uses_registers |= group->by_register;
        counting->direct &= !group->has_parts;
    }
    bool one_group = counting->direct && meter->groups + 1 == meter->groups_end;
    bool quick = thread->counters.watchable && thread->clock.rate && !counting->sampling;
    thread->registers = one_group && quick && counting->uses_registers ? meter->groups : NULL;
}

void pz_counting_open(struct pz_thread *thread)
{
    memset(thread->sources, 0, sizeof thread->sources);
    memcpy(thread->sources, thread->counters.sources, PZ_DEFAULT_EVENTS);
    if ((thread->source_count = pz_recorded.slot_count))
        thread->sources[thread->source_count - 1] = thread->sources[PZ_TASK_CLOCK];
    for (uint32_t at = thread->source_count ? pz_simulated_event_count() : 0; at; at--)
        thread->sources[thread->source_count - 1 - at] = PZ_SOURCE_SIMULATED;
    struct pz_counting *counting =
        pz_recorded.plan.events.count ? calloc(1, sizeof *counting) : NULL;
    if (!(thread->counting = counting))
        return;
    counting->sampling = pz_recorded.sample > 1;
    counting->threshold = UINT64_MAX / pz_recorded.sample;
    counting->random = pz_system_ticks() ^ (uint64_t)gettid() << 40;
    open_turn(thread, counting);
    if (counting->meter.groups == counting->meter.groups_end && !counting->meter.loose_count &&
        pz_recorded.plan.event_sets < 2)
        pz_counting_close(thread, false);
}

void pz_counting_rotate(struct pz_thread *thread)
{
    struct pz_counting *counting = thread->counting;
    struct pz_overhead stall = pz_overhead_begin(thread);
    pz_lock();
    counting->turn = counting->wanted_turn;
    if (!thread->retired && pz_chunk_reserve(thread, PZ_EDGE_WORDS)) {
        if (counting->others.shared) /* which go on counting while nobody is looking */
            counting->pending.gaps |= ~UINT64_C(0) << pz_recorded.plan.slot_count;
        pz_others_leave(&counting->others);
        pz_meter_close(&counting->meter, false);
        open_turn(thread, counting);
        pz_chunk_put_sources(thread);
    }
    pz_unlock();
    pz_overhead_end(thread, stall);
}

void pz_counting_explain(struct pz_thread *thread)
{
    struct pz_counting *counting = thread->counting;
    struct pz_overhead stall = pz_overhead_begin(thread);
    counting->explained_error = counting->meter.error;
    pz_lock();
    if (!thread->retired)
        pz_events_explain(&counting->meter, false);
    pz_unlock();
    pz_overhead_end(thread, stall);
}

void pz_counting_disarm(const struct pz_thread *thread)
{
    if (thread->counting && !thread->counting->uses_registers)
        pz_meter_enable(&thread->counting->meter, false);
}

void pz_counting_close(struct pz_thread *thread, bool forked)
{
    if (thread->counting) {
        pz_others_leave(&thread->counting->others);
        pz_meter_close(&thread->counting->meter, forked);
    }
    free(thread->counting);
    thread->counting = NULL;
    thread->registers = NULL;
}
