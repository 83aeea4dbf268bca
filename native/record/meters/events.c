#include "record/meters/events.h"

#include "record/base/simulator_config.h"
#include "record/base/text.h"
#include "record/storage/definitions.h"
#include "record/storage/warnings.h"
#include "support/text.h"

struct pz_recorded_events pz_recorded;

static struct pz_value trial;
static int64_t pass;
static uint64_t explained; /* a bit for each slot */

static void make_plan(const struct pz_settings *settings)
{
    struct pz_plan *plan = &pz_recorded.plan;
    pz_recorded.with_defaults = settings->counters;
    pz_recorded.with_other_threads = settings->whole_process;
    pz_recorded.sample = settings->counter_sample.count;
    pass = (int64_t)settings->pass.count - 1;
    pz_plan_for_recording(plan, &settings->events, settings->whole_process,
                          settings->group_size.count);
    pz_recorded.slot_count =
        plan->slot_count + (settings->whole_process ? (uint32_t)plan->events.count : 0);
    pz_recorded.slot_count =
        settings->counters ? pz_recorded.slot_count + pz_simulated_event_count() + 1 : 0;
}

static void define(uint32_t slot, const uint32_t fields[4], const char *label, const char *name)
{
    char text[2 * PZ_LABEL_BYTES];
    char *end = stpcpy(stpcpy(text, label) + 1, name);
    pz_define(PZ_DEFINE_EVENT, slot, fields, (struct pz_text){text, (size_t)(end - text)});
}

static void define_default(enum pz_default_event event, const char *label)
{
    uint32_t fields[4] = {event == PZ_TASK_CLOCK ? PZ_ROLE_OFF_CPU : PZ_ROLE_COUNT};
    define(event, fields, label, pz_default_event_names[event]);
}

static void define_planned(const struct pz_plan *plan, size_t at, enum pz_scope scope,
                           uint32_t flags)
{
    const struct pz_event *event = &plan->events.items[at];
    uint32_t slot = (scope ? plan->slot_count : plan->options.first_slot) + (uint32_t)at;
    uint32_t time_slot = pz_time_slot_of(plan, at);
    if (slot < PZ_DEFAULT_EVENTS)
        return;
    if (plan->event_sets > 1 && pz_event_set_of(plan, at) != PZ_EVERY_EVENT_SET)
        flags |= PZ_EVENT_IN_ONE_SET;
    if (plan->of[at].way == PZ_WAY_DUMMY)
        flags = 0;
    uint32_t fields[4] = {PZ_ROLE_COUNT, time_slot == PZ_NO_SLOT ? 0 : time_slot, scope, flags};
    define(slot, fields, event->label, event->name);
    if (*event->problem)
        pz_define(PZ_DEFINE_REASON, slot, NULL, pz_text_of(event->problem));
}

static void warn(const char *message, void *unused)
{
    (void)unused;
    pz_warn("%s", message);
}

void pz_events_open(const struct pz_settings *settings, bool replan)
{
    const struct pz_plan *plan = &pz_recorded.plan;
    if (replan)
        make_plan(settings);
    explained = 0;
    for (enum pz_default_event event = 0; settings->counters && event < PZ_DEFAULT_EVENTS; event++)
        define_default(event, pz_default_event_names[event]);
    for (size_t at = 0; at < settings->events.count; at++) {
        const struct pz_event *event = &settings->events.items[at];
        enum pz_default_event same = pz_default_event_of(event);
        if (same < PZ_DEFAULT_EVENTS && strcmp(event->label, event->name))
            define_default(same, event->label);
    }

    uint32_t flags = pz_recorded.sample > 1 ? PZ_EVENT_SAMPLED : 0;
    for (enum pz_scope scope = 0; scope <= pz_recorded.with_other_threads; scope++)
        for (size_t at = 0; at < plan->events.count; at++)
            define_planned(plan, at, scope, flags);
    for (const struct pz_planned_group *group = plan->groups;
         group < plan->groups + plan->group_count; group++)
        for (uint32_t at = 0; at < 2 && group->time_slot != PZ_NO_SLOT; at++)
            define(group->time_slot + at,
                   (uint32_t[4]){PZ_ROLE_TIME_RUNNING + at, group->time_slot, 0, flags}, "", "");
    for (uint32_t at = 0, count = pz_simulated_event_count(); settings->counters && at < count;
         at++)
        define(pz_recorded.slot_count - 1 - count + at,
               (uint32_t[4]){PZ_ROLE_COUNT, 0, 0, PZ_EVENT_SAMPLED}, pz_simulated_events[at],
               pz_simulated_events[at]);
    if (settings->counters)
        define(pz_recorded.slot_count - 1, (uint32_t[4]){PZ_ROLE_PREEMPTED}, "", "");
    pz_plan_tell_problems(plan, warn, NULL);
}

void pz_events_set_trial(const struct pz_value *value) { trial = *value; }

int pz_events_wanted_set(void)
{
    int event_sets = pz_recorded.plan.event_sets;
    if (event_sets < 2 || (pass < 0 && trial.type != PZ_INT && trial.type != PZ_UINT))
        return PZ_EVERY_EVENT_SET;
    if (pass >= 0 || trial.type == PZ_UINT)
        return (int)((pass >= 0 ? (uint64_t)pass : trial.bits) % (uint64_t)event_sets);
    return (int)(((int64_t)trial.bits % event_sets + event_sets) % event_sets);
}

void pz_events_explain(const struct pz_meter *meter, bool of_other_threads)
{
    const struct pz_plan *plan = &pz_recorded.plan;
    for (uint32_t at = 0; meter->error && at < plan->events.count; at++) {
        uint32_t own = plan->options.first_slot + at,
                 slot = of_other_threads ? plan->slot_count + at : own;
        char problem[PZ_PROBLEM_BYTES];
        if (!meter->errors[own] || slot < PZ_DEFAULT_EVENTS || explained >> slot & 1)
            continue;
        explained |= UINT64_C(1) << slot;
        pz_meter_explain(meter, &plan->events.items[at], own, problem);
        pz_define(PZ_DEFINE_REASON, slot, NULL, pz_text_of(problem));
        pz_warn("some calls lack counters: %s", problem);
    }
}
