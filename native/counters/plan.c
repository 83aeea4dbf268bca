/* Makes a plan: finds the way to count each event, divides the events into event sets, and chooses
 * how to read them. */

#include "counters/plan.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "counters/advice.h"
#include "counters/defaults.h"
#include "counters/event_sets.h"
#include "counters/resources.h"
#include "counters/switches.h"
#include "counters/trial.h"
#include "counters/usage.h"
#include "support/text.h"

/* Opens an event by itself and closes it again. Returns 0 or an errno, as does the next function.
 */
static int try_event(struct pz_plan *plan, size_t at)
{
    struct pz_event *event = &plan->events.items[at];
    const struct pz_target *target = &plan->options.target;
    if (event->family == PZ_FAMILY_CORE)
        return pz_find_cores(&plan->of[at].cores, event, &plan->pmus, target);
    int error = pz_try_opening(event->encodings, event->modes, target, NULL);
    /* Most devices cannot tell the modes apart, and refuse to be asked. */
    if (error == EINVAL && event->family == PZ_FAMILY_DEVICE && !event->modes_given) {
        event->modes = PZ_MODE_BOTH;
        error = pz_try_opening(event->encodings, event->modes, target, NULL);
    }
    return error;
}

static int try_switch_records(const struct pz_target *target)
{
    struct pz_switches switches;
    int error = pz_switches_open(&switches, target->pid, target, false);
    if (!error)
        pz_switches_close(&switches, false);
    return error;
}

static bool switch_records_can_count(const struct pz_event *event, const struct pz_target *target)
{
    return pz_event_is_software(event, PERF_COUNT_SW_CONTEXT_SWITCHES) ||
           (pz_event_is_software(event, PERF_COUNT_SW_CPU_MIGRATIONS) && target->cpu < 0);
}

/* Opens a resource event's gauge and closes it again. If that fails, it sets the event's problem.
 */
static enum pz_way try_gauge(struct pz_event *event, const struct pz_target *target)
{
    struct pz_resources resources = {0};
    enum pz_gauge gauge = pz_gauge_of(event->resource);
    int error = pz_resources_open(&resources, gauge, target);
    pz_resources_close(&resources);
    if (!error)
        return PZ_WAY_GAUGE;
    pz_resources_explain(gauge, error, event->problem);
    return PZ_WAY_NONE;
}

/* Tries perf's own event, then switch records, then getrusage. If none of them works, it sets the
 * event's problem. */
static enum pz_way find_way(struct pz_plan *plan, size_t at)
{
    struct pz_event *event = &plan->events.items[at];
    const struct pz_target *target = &plan->options.target;
    plan->of[at].cores = (struct pz_on_cores){0};
    if (*event->problem)
        return PZ_WAY_NONE;
    if (event->family == PZ_FAMILY_DUMMY)
        return PZ_WAY_DUMMY;
    if (event->family == PZ_FAMILY_RESOURCE)
        return try_gauge(event, target);
    int error = try_event(plan, at);
    if (!error)
        return PZ_WAY_GROUP;

    if (switch_records_can_count(event, target)) {
        error = try_switch_records(target);
        if (!error)
            return PZ_WAY_SWITCH_RECORDS;
        /* Switch records need only user mode, so the advice should ask for no more. */
        event->modes = PZ_MODE_USER;
    }
    if (!target->pid && target->cpu < 0 && pz_usage_can_count(event))
        return PZ_WAY_USAGE;
    pz_advise(event->problem, error, event, target);
    return PZ_WAY_NONE;
}

void pz_plan_find_ways(struct pz_plan *plan)
{
    if (plan->events.count)
        pz_core_pmus(&plan->pmus);
    for (size_t at = 0; at < plan->events.count; at++)
        plan->of[at].way = find_way(plan, at);
}

static bool is_topdown_on_any_pmu(const struct pz_plan *plan, size_t at)
{
    return plan->of[at].cores.is_topdown && !plan->events.items[at].chosen_pmu;
}

/* A core has one counter for `slots`, so two groups of top-down events would take turns. To make
 * one group, they are counted only on the kinds of core that have all of them. */
static void keep_topdown_events_together(struct pz_plan *plan)
{
    unsigned shared_kinds = ~0U;
    for (size_t at = 0; at < plan->events.count; at++)
        if (is_topdown_on_any_pmu(plan, at))
            shared_kinds &= plan->of[at].cores.kinds;
    for (size_t at = 0; at < plan->events.count; at++)
        if (is_topdown_on_any_pmu(plan, at) && shared_kinds)
            plan->of[at].cores.kinds = shared_kinds;
}

static void find_cycles(struct pz_plan *plan)
{
    struct pz_event cycles;
    struct pz_error ignored;
    pz_event_resolve(&cycles, "cycles", &ignored);
    pz_find_cores(&plan->cycles, &cycles, &plan->pmus, &PZ_CALLING_THREAD);
}

static const char *read_method(void)
{
    const char *method = secure_getenv("PERFZONE_READ");
    return method ? method : "";
}

static bool read_method_is(const char *method) { return !strcmp(read_method(), method); }

bool pz_check_read_method(struct pz_error *error)
{
    if (read_method_is("") || read_method_is("register") || read_method_is("syscall"))
        return true;
    return pz_refuse(error, EINVAL, "PERFZONE_READ is 'register' or 'syscall', not '%.200s'",
                     read_method());
}

static bool some_core_event_opens(const struct pz_plan *plan)
{
    for (size_t at = 0; at < plan->events.count; at++)
        if (plan->of[at].way == PZ_WAY_GROUP && plan->events.items[at].family == PZ_FAMILY_CORE)
            return true;
    return false;
}

void pz_plan_make(struct pz_plan *plan)
{
    plan->group_count = 0;
    plan->event_sets = 0;
    plan->by_register = false;
    plan->reads_quickly = false;
    plan->slot_count = plan->options.first_slot + (uint32_t)plan->events.count;

    pz_plan_find_ways(plan);
    bool can_use_pmu = some_core_event_opens(plan) && pz_pmu_counts();
    if (can_use_pmu && plan->pmus.count > 1) {
        keep_topdown_events_together(plan);
        find_cycles(plan);
    }
    pz_assign_event_sets(plan, can_use_pmu);

    pz_try_quick_reads(plan);
    if (can_use_pmu && !read_method_is("syscall"))
        pz_try_registers(plan, read_method_is("register"));
}

static void add_default_events(struct pz_events *events)
{
    for (enum pz_default_event which = 0; which < PZ_DEFAULT_EVENTS; which++) {
        struct pz_event *event = &events->items[events->count++];
        struct pz_error ignored;
        pz_event_resolve(event, pz_default_event_names[which], &ignored);
        strcpy(event->label, event->name);
    }
}

void pz_plan_for_recording(struct pz_plan *plan, const struct pz_events *events, bool whole_process,
                           size_t group_size)
{
    struct pz_events *planned = &plan->events;
    planned->count = 0;
    if (whole_process)
        add_default_events(planned);
    size_t default_count = planned->count;
    for (size_t at = 0; at < events->count; at++)
        if (pz_default_event_of(&events->items[at]) == PZ_DEFAULT_EVENTS)
            planned->items[planned->count++] = events->items[at];

    /* A recording's first slots are the default events', whether or not the plan has those. After
     * the plan's slots it needs one for the time preempted, and with `whole_process` one for the
     * other threads' count of each event. */
    uint32_t reserved_slots = 1 + (whole_process ? (uint32_t)planned->count : 0);
    plan->options = (struct pz_plan_options){
        .target = PZ_CALLING_THREAD,
        .first_slot = PZ_DEFAULT_EVENTS - (uint32_t)default_count,
        .slot_limit = PZ_MAX_EVENTS - reserved_slots,
        .group_size = group_size,
        .events_in_every_set = default_count,
        .must_fit_twice = whole_process,
    };
    pz_plan_make(plan);
}

void pz_plan_report_problems(const struct pz_plan *plan, void (*tell)(const char *, void *),
                             void *listener)
{
    const struct pz_event *events = plan->events.items;
    bool told[PZ_MAX_NAMED_EVENTS] = {0};
    for (size_t at = 0; at < plan->events.count; at++) {
        char labels[400] = "", sentence[800];
        if (told[at] || !*events[at].problem)
            continue;
        for (size_t other = at; other < plan->events.count; other++) {
            if (!strcmp(events[other].problem, events[at].problem)) {
                pz_add_text(labels, "%s%s", *labels ? ", " : "", events[other].label);
                told[other] = true;
            }
        }
        pz_set_text(sentence, "cannot count %s: %s", labels, events[at].problem);
        tell(sentence, listener);
    }
}

void pz_plan_report_raw_counts(const struct pz_plan *plan, void (*tell)(const char *, void *),
                               void *listener)
{
    for (size_t at = 0; at < plan->events.count; at++) {
        const struct pz_event *event = &plan->events.items[at];
        if (event->fractional_scale == 0 || *event->problem)
            continue;
        char sentence[400];
        pz_set_text(sentence, "%s is a raw count, in units of %g%s%s", event->label,
                    event->fractional_scale, *event->unit ? " " : "", event->unit);
        tell(sentence, listener);
    }
}
