/* Marks the calls of an unpolled span with the counters that they lack. See unpolled.h. */

#include "replay/unpolled.h"

#include "replay/calls.h"

/* The time for which a thread was preempted is part of its time off the CPU, and goes with it. */
static uint64_t events_of(const struct pz_replay *replay, uint64_t word)
{
    uint64_t events = pz_a_of(word);
    if (events & replay->catalog->off_cpu_events)
        events |= replay->catalog->preempted_events;
    return events;
}

/* A call is handed to the sink as it ends, so the outcome of the span has to be known ahead. It
 * is in the same chunk, unless the process was killed or is still running. */
static struct pz_unpolled_span look_ahead(const struct pz_replay *replay, struct pz_records records)
{
    uint64_t at_risk = events_of(replay, *records.at);
    uint64_t new_calls = 0;
    const uint64_t *record;
    while (pz_records_next(&records, &record) && pz_kind_of(*record) != PZ_CHUNK) {
        unsigned kind = pz_kind_of(*record);
        if (kind == PZ_POLLED)
            return (struct pz_unpolled_span){.events = events_of(replay, *record),
                                             .new_calls = new_calls};
        if (kind == PZ_BEGIN || kind == PZ_RESUME)
            new_calls++;
        else if ((kind == PZ_END || kind == PZ_SUSPEND) && new_calls)
            new_calls--;
    }
    return (struct pz_unpolled_span){.events = at_risk, .new_calls = UINT64_MAX};
}

void pz_unpolled_begin(const struct pz_replay *replay, struct pz_replayed_thread *thread,
                       struct pz_records records)
{
    if (thread->unpolled.is_open)
        return;
    thread->unpolled = look_ahead(replay, records);
    thread->unpolled.is_open = true;
    thread->unpolled.events &= ~thread->missing;
    thread->missing |= thread->unpolled.events;
}

void pz_unpolled_end(struct pz_replay *replay, struct pz_replayed_thread *thread)
{
    struct pz_unpolled_span span = thread->unpolled;
    thread->unpolled = (struct pz_unpolled_span){0};
    if (!span.events)
        return;
    thread->missing &= ~span.events;
    struct pz_replayed_call *call = thread->top;
    for (; span.new_calls && call != &thread->base; span.new_calls--, call = call->below)
        if (pz_call_counts(replay, call))
            call->counts->missing |= span.events;
}
