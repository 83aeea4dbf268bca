/* Plans the recording's events, and writes a definition for each slot. */
#include "record/meters/events.h"

#include "record/base/simulator_config.h"
#include "record/base/text.h"
#include "record/storage/definitions.h"
#include "record/storage/properties.h"
#include "record/storage/warnings.h"
#include "support/text.h"

/* Guarded by the lock. A forked child inherits it. */
static struct {
    struct pz_value trial;    /* the value of the attribute of that name */
    int64_t pass;             /* counted from 0, or -1 if the program is not run in passes */
    uint64_t explained_slots; /* a bit for each slot whose failure has been recorded */
    struct pz_recorded_events recorded;
} events;

const struct pz_recorded_events *pz_recorded_events(void) { return &events.recorded; }

static uint32_t count_slots(const struct pz_settings *settings, const struct pz_plan *plan)
{
    if (!settings->counters)
        return 0;
    uint32_t other_threads_slots = settings->whole_process ? (uint32_t)plan->events.count : 0;
    uint32_t preempted_slots = 1;
    return plan->slot_count + other_threads_slots + pz_simulated_event_count() + preempted_slots;
}

static bool names_a_default(const struct pz_settings *settings)
{
    for (size_t at = 0; at < settings->events.count; at++)
        if (pz_default_event_of(&settings->events.items[at]) < PZ_DEFAULT_EVENTS)
            return true;
    return false;
}

static void make_plan(const struct pz_settings *settings)
{
    struct pz_recorded_events *recorded = &events.recorded;
    recorded->with_defaults = settings->counters;
    recorded->names_defaults = names_a_default(settings);
    recorded->with_other_threads = settings->whole_process;
    recorded->sample_one_in = settings->counter_sample.count;
    events.pass = (int64_t)settings->pass.count - 1;
    pz_plan_for_recording(&recorded->plan, &settings->events, settings->whole_process,
                          settings->group_size.count);
    recorded->slot_count = count_slots(settings, &recorded->plan);
}

/* The fields of a PZ_DEFINE_EVENT. */
struct slot_fields {
    enum pz_role role;
    uint32_t group; /* the slot of its hardware group's running time, or 0 */
    enum pz_scope scope;
    uint32_t flags;
};

static void define_slot(uint32_t slot, struct slot_fields is, const char *label, const char *name)
{
    uint32_t fields[4] = {is.role, is.group, is.scope, is.flags};
    char text[2 * PZ_LABEL_BYTES]; /* the label, a NUL, and the name */
    char *name_start = stpcpy(text, label) + 1;
    char *end = stpcpy(name_start, name);
    pz_define(PZ_DEFINE_EVENT, slot, fields, (struct pz_text){text, (size_t)(end - text)});
}

static void define_default(enum pz_default_event event, const char *label)
{
    struct slot_fields fields = {.role = event == PZ_TASK_CLOCK ? PZ_ROLE_OFF_CPU : PZ_ROLE_COUNT};
    define_slot(event, fields, label, pz_default_event_names[event]);
}

/* A default counter that the user has also named, under a label, is defined again with that. */
static void define_defaults(const struct pz_settings *settings)
{
    if (settings->counters)
        for (enum pz_default_event event = 0; event < PZ_DEFAULT_EVENTS; event++)
            define_default(event, pz_default_event_names[event]);
    for (size_t at = 0; at < settings->events.count; at++) {
        const struct pz_event *event = &settings->events.items[at];
        enum pz_default_event same = pz_default_event_of(event);
        if (same < PZ_DEFAULT_EVENTS && strcmp(event->label, event->name))
            define_default(same, event->label);
    }
}

static void define_named_event(const struct pz_plan *plan, size_t at, enum pz_scope scope,
                               uint32_t flags)
{
    const struct pz_event *event = &plan->events.items[at];
    uint32_t first_slot = scope == PZ_SCOPE_THREAD ? plan->options.first_slot : plan->slot_count;
    uint32_t slot = first_slot + (uint32_t)at;
    if (slot < PZ_DEFAULT_EVENTS)
        return;
    if (plan->event_sets > 1 && pz_event_set_of(plan, at) != PZ_EVERY_EVENT_SET)
        flags |= PZ_EVENT_IN_ONE_SET;
    if (pz_is_on_some_cores(plan, at))
        flags |= PZ_EVENT_ON_SOME_CORES;
    if (plan->of[at].way == PZ_WAY_DUMMY)
        flags = 0;
    uint32_t time_slot = pz_time_slot_of(plan, at);
    struct slot_fields fields = {
        .role = PZ_ROLE_COUNT,
        .group = time_slot == PZ_NO_SLOT ? 0 : time_slot,
        .scope = scope,
        .flags = flags,
    };
    define_slot(slot, fields, event->label, event->name);
    if (*event->problem)
        pz_define(PZ_DEFINE_REASON, slot, NULL, pz_text_of(event->problem));
}

static void define_named_events(const struct pz_plan *plan, enum pz_scope scope, uint32_t flags)
{
    for (size_t at = 0; at < plan->events.count; at++)
        define_named_event(plan, at, scope, flags);
}

static void define_group_times(const struct pz_plan *plan, uint32_t flags)
{
    for (size_t at = 0; at < plan->group_count; at++) {
        uint32_t slot = plan->groups[at].time_slot;
        if (slot == PZ_NO_SLOT)
            continue;
        struct slot_fields fields = {.role = PZ_ROLE_TIME_RUNNING, .group = slot, .flags = flags};
        define_slot(slot, fields, "", "");
        fields.role = PZ_ROLE_TIME_LOST;
        define_slot(slot + 1, fields, "", "");
    }
}

static void define_simulated_and_preempted(void)
{
    uint32_t preempted_slot = events.recorded.slot_count - 1;
    uint32_t count = pz_simulated_event_count();
    struct slot_fields simulated = {.role = PZ_ROLE_COUNT, .flags = PZ_EVENT_SAMPLED};
    for (uint32_t at = 0; at < count; at++)
        define_slot(preempted_slot - count + at, simulated, pz_simulated_events[at],
                    pz_simulated_events[at]);
    define_slot(preempted_slot, (struct slot_fields){.role = PZ_ROLE_PREEMPTED}, "", "");
}

/* Counts of allocations mean little without the list of the allocators that they cover. */
static void define_allocators(const struct pz_plan *plan)
{
    for (size_t at = 0; at < plan->events.count; at++) {
        const struct pz_event *event = &plan->events.items[at];
        if (plan->of[at].way == PZ_WAY_GAUGE &&
            pz_gauge_of(event->resource) == PZ_GAUGE_ALLOCATIONS) {
            pz_define_property("allocators", pz_text_of(pz_counted_allocators()));
            return;
        }
    }
}

static void warn_of_problem(const char *message, void *unused)
{
    (void)unused;
    pz_warn("%s", message);
}

void pz_events_open(const struct pz_settings *settings, bool replan)
{
    const struct pz_plan *plan = &events.recorded.plan;
    if (replan)
        make_plan(settings);
    events.explained_slots = 0;

    uint32_t flags = events.recorded.sample_one_in > 1 ? PZ_EVENT_SAMPLED : 0;
    define_defaults(settings);
    define_named_events(plan, PZ_SCOPE_THREAD, flags);
    if (events.recorded.with_other_threads)
        define_named_events(plan, PZ_SCOPE_OTHER_THREADS, flags);
    define_group_times(plan, flags);
    define_allocators(plan);
    if (settings->counters)
        define_simulated_and_preempted();
    pz_plan_report_problems(plan, warn_of_problem, NULL);
    /* A recording holds whole numbers, and rounding each call's scaled count could make all 0. */
    pz_plan_report_raw_counts(plan, warn_of_problem, NULL);
}

void pz_events_set_trial(const struct pz_value *value) { events.trial = *value; }

int pz_events_wanted_set(void)
{
    int sets = events.recorded.plan.event_sets;
    if (sets < 2)
        return PZ_EVERY_EVENT_SET;
    if (events.pass >= 0)
        return (int)(events.pass % sets);
    if (events.trial.type == PZ_UINT)
        return (int)(events.trial.bits % (uint64_t)sets);
    if (events.trial.type == PZ_INT) {
        int remainder = (int)((int64_t)events.trial.bits % sets);
        return remainder < 0 ? remainder + sets : remainder;
    }
    return PZ_EVERY_EVENT_SET;
}

void pz_events_explain(const struct pz_meter *meter, bool of_other_threads)
{
    const struct pz_plan *plan = &events.recorded.plan;
    if (!meter->error)
        return;
    for (uint32_t at = 0; at < plan->events.count; at++) {
        uint32_t meter_slot = plan->options.first_slot + at;
        uint32_t slot = of_other_threads ? plan->slot_count + at : meter_slot;
        if (!meter->errors[meter_slot] || slot < PZ_DEFAULT_EVENTS)
            continue;
        uint64_t slot_bit = UINT64_C(1) << slot;
        if (events.explained_slots & slot_bit)
            continue;
        events.explained_slots |= slot_bit;
        char problem[PZ_PROBLEM_BYTES];
        pz_meter_explain(meter, &plan->events.items[at], meter_slot, problem);
        pz_define(PZ_DEFINE_REASON, slot, NULL, pz_text_of(problem));
        pz_warn("some calls lack counters: %s", problem);
    }
}
