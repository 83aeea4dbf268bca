/* Decides when a thread without perf rings calls getrusage, and what it then knows. See
 * polling.h. */
#include "record/meters/polling.h"

#include <sched.h>

#include "record/base/records.h"
#include "record/base/simulator_config.h"
#include "record/meters/event_reader.h"
#include "record/meters/events.h"
#include "record/meters/write_back.h"

enum {
    /* No page fault or switch is over this soon. The quickest fault takes about 1,000 cycles. */
    QUIET_NS = 200,

    /* An interval or a call that takes this long is worth a poll. So this is also the price of a
     * poll that is made from the budget. */
    LONG_NS = 20000,
    FULL_BUDGET_NS = 256 * LONG_NS,

    /* A fault takes as long as a few polls, so each pays for the two around the next one. */
    EARNED_BY_FAULT_NS = 2 * LONG_NS,

    FIRST_GRANT_NS = 4096 * LONG_NS,

    /* A span may outlast the slow path's usual window, up to this share of the time since a poll
     * last found a fault or a hidden switch. So the share of calls that lack a count stays small.
     */
    SPAN_DIVISOR = 16,
    LONGEST_SPAN_NS = 1000000,
};

#define LARGEST_GRANT_NS (INT64_C(1) << 60)

#define SWITCH_EVENTS (1u << PZ_CONTEXT_SWITCHES | 1u << PZ_TASK_CLOCK)

/* The events that a page fault moves, and that are read only at a poll. */
static uint64_t fault_events(const struct pz_thread *thread)
{
    uint64_t events = UINT64_C(1) << PZ_PAGE_FAULTS;
    if (!pz_leaves_peak_unread(thread->fast.reader))
        return events;
    const struct pz_meter *meter = &thread->fast.reader->meter;
    for (size_t at = 0; at < meter->resource_event_count; at++)
        if (meter->resource_events[at].resource == PZ_PEAK_RSS_GROWTH)
            events |= UINT64_C(1) << meter->resource_events[at].slot;
    return events;
}

/* The longest interval between two probes of which the fast path can be sure. */
static uint64_t longest_quiet_ns(const struct pz_thread *thread)
{
    return thread->fast.counters.watchable ? UINT32_MAX : QUIET_NS;
}

void pz_polling_open(struct pz_thread *thread)
{
    bool wants_every_count = pz_is_polling(thread) && pz_recorded_events()->names_defaults;
    bool has_dear_events = thread->fast.reader && !thread->fast.reader->reads_tally;
    /* A span's records have room to name only the first 24 events. */
    bool can_mark_spans = fault_events(thread) <= PZ_MAX_ID;
    thread->polling = (struct pz_thread_polling){
        .at_every_probe = wants_every_count || has_dear_events || !can_mark_spans || pz_simulator,
        .long_zones = UINT64_MAX,
        .budget_ns = FULL_BUDGET_NS,
        .grant_ns = FIRST_GRANT_NS,
        .polled_at_ns = thread->fast.clock.anchor.ns,
        .found_at_ns = thread->fast.clock.anchor.ns,
    };
    thread->fast.quiet_ns = longest_quiet_ns(thread);
}

static bool is_long_call(const struct pz_open_call *call, int64_t now_ns)
{
    return call->id && !call->steps && now_ns - call->start_ns >= LONG_NS;
}

void pz_polling_note_end(struct pz_thread *thread, int64_t now_ns)
{
    if (is_long_call(thread->fast.top, now_ns))
        thread->polling.long_zones |= pz_zone_bit(thread->fast.top->zone);
}

/* Whether there is a sign, which needs no system call, of a switch since the last probe. */
static bool shows_switch(const struct pz_thread *thread)
{
    const struct pz_counters *counters = &thread->fast.counters;
    if (pz_counters_moved(counters, PZ_RING_SWITCHES))
        return true;
    if (counters->shows_sleeps)
        return false;
    int cpu = counters->cpu_word ? (int)pz_load(counters->cpu_word) : sched_getcpu();
    return cpu >= 0 && cpu != (int)pz_b_of(thread->counting.cpu_record);
}

static bool is_in_span(const struct pz_thread *thread)
{
    return thread->polling.longest_unpolled_ns != 0;
}

/* Every probe of a span has to come to pz_polling_skips, so the timed fast path is closed. The one
 * for named events leads there too, and spares a reading of the clock. */
static void begin_span(struct pz_thread *thread, int64_t now_ns)
{
    struct pz_thread_polling *polling = &thread->polling;
    int64_t span_ns = pz_min((now_ns - polling->found_at_ns) / SPAN_DIVISOR, LONGEST_SPAN_NS);
    polling->due_ns = pz_max(polling->due_ns, now_ns + span_ns);

    uint32_t at_risk = (uint32_t)fault_events(thread);
    if (!thread->fast.counters.shows_sleeps)
        at_risk |= SWITCH_EVENTS;
    pz_put(thread, pz_short(PZ_UNPOLLED, at_risk, 0));
    thread->fast.quiet_ns = 0;
    thread->fast.counted_generation = thread->fast.timed_generation;
    thread->fast.timed_generation = 0;
}

bool pz_polling_skips(struct pz_thread *thread, int64_t now_ns, const struct pz_open_call *ending)
{
    struct pz_thread_polling *polling = &thread->polling;
    int64_t interval_ns = now_ns - thread->fast.last_probe_ns;
    if (shows_switch(thread))
        return false;
    if (!pz_is_polling(thread) || (interval_ns < QUIET_NS && !is_in_span(thread)))
        return true;
    if (interval_ns >= LONG_NS || (ending && is_long_call(ending, now_ns)))
        return false;
    if (!is_in_span(thread)) {
        if (polling->budget_ns >= LONG_NS) {
            polling->budget_ns -= LONG_NS;
            return false;
        }
        begin_span(thread, now_ns);
    }
    polling->longest_unpolled_ns = pz_max(polling->longest_unpolled_ns, interval_ns);
    return true;
}

/* The events that a span's calls must lack, because the poll at its end has found these switches.
 * `shown` says that there was a sign of one in the last interval, which is outside the span. */
static uint32_t unplaced_by_switches(const struct pz_thread *thread, uint64_t switches, bool shown,
                                     int64_t now_ns)
{
    const struct pz_counters *counters = &thread->fast.counters;
    if (!switches || counters->shows_sleeps)
        return 0;
    int64_t most_in_span_ns = (int64_t)switches * thread->polling.longest_unpolled_ns;
    if (!shown && !pz_counters_lost_more_than(counters, now_ns, most_in_span_ns))
        return SWITCH_EVENTS;
    if (switches == 1)
        return 0;
    /* On a busy machine a thread is often preempted twice running. One of the two could have been
     * in the span, but for no longer than an interrupt takes, which task-clock misses too. */
    return pz_counters_have_slept(counters) ? SWITCH_EVENTS : 1u << PZ_CONTEXT_SWITCHES;
}

static void end_span(struct pz_thread *thread, uint32_t unplaced_events)
{
    pz_put(thread, pz_short(PZ_POLLED, unplaced_events, 0));
    thread->polling.longest_unpolled_ns = 0;
    if (thread->fast.counted_generation)
        pz_enable_fast_path(thread, thread->fast.counted_generation);
    thread->fast.quiet_ns = longest_quiet_ns(thread);
}

/* Time in a span earns nothing, so a thread that never pauses soon makes no polls by choice. */
static void earn_budget(struct pz_thread *thread, uint64_t faults, int64_t now_ns)
{
    struct pz_thread_polling *polling = &thread->polling;
    int64_t since_ns = is_in_span(thread) ? thread->fast.last_probe_ns : polling->polled_at_ns;
    int64_t earned_ns = pz_max(now_ns - since_ns, 0) + (int64_t)faults * EARNED_BY_FAULT_NS;
    if (polling->budget_ns < FULL_BUDGET_NS)
        polling->budget_ns = pz_min(polling->budget_ns + earned_ns, FULL_BUDGET_NS);
    polling->polled_at_ns = now_ns;
}

/* CPU time and switches matter more than the cost. So a thread whose switches can hide in a span
 * is granted many polls, and twice as many each time that some have hidden. */
static void grant_budget(struct pz_thread_polling *polling, bool have_hidden)
{
    polling->budget_ns = pz_max(polling->budget_ns, polling->grant_ns);
    if (have_hidden && polling->grant_ns < LARGEST_GRANT_NS)
        polling->grant_ns *= 2;
}

struct pz_reading pz_poll(struct pz_thread *thread, int64_t now_ns)
{
    struct pz_counters *counters = &thread->fast.counters;
    struct pz_thread_polling *polling = &thread->polling;
    int64_t interval_ns = now_ns - thread->fast.last_probe_ns;
    bool shown = shows_switch(thread);
    pz_counters_arm(counters);
    struct pz_reading reading = pz_read_without_write_back(thread);

    /* Faults for which the program has had no time are from the end of the last slow path. */
    bool had_time = interval_ns >= QUIET_NS || is_in_span(thread) || thread->counting.overhead_ns;
    if (!had_time)
        counters->accounted.totals[PZ_RING_FAULTS] = reading.totals[PZ_RING_FAULTS];
    uint64_t faults = pz_counters_increase(counters, reading, PZ_RING_FAULTS);
    uint64_t switches = pz_counters_increase(counters, reading, PZ_RING_SWITCHES);

    earn_budget(thread, faults, now_ns);
    if (faults)
        polling->found_at_ns = now_ns;
    bool could_have_hidden = switches && !shown && interval_ns < LONG_NS;
    if (could_have_hidden && !counters->shows_sleeps)
        grant_budget(polling, false);
    if (is_in_span(thread)) {
        uint32_t unplaced_events = unplaced_by_switches(thread, switches, shown, now_ns);
        if (unplaced_events == SWITCH_EVENTS) {
            polling->has_unplaced_switches = true;
            polling->found_at_ns = now_ns;
            grant_budget(polling, true);
        }
        if (faults)
            unplaced_events |= (uint32_t)fault_events(thread);
        end_span(thread, unplaced_events);
    }
    return reading;
}

void pz_polling_finish(struct pz_thread *thread)
{
    if (pz_is_writing(thread) && is_in_span(thread))
        pz_poll(thread, pz_system_monotonic_ns());
}
