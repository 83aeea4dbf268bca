/* Counts DynoGraph's events during a region, with one stopwatch for each OpenMP thread. */
#include "hooks/region_events.h"

#include <errno.h>

#include "api/api.h"
#include "counters/stopwatch.h"
#include "hooks/fields.h"
#include "hooks/team.h"
#include "support/text.h"

enum { USUAL_GROUP_SIZE = 4, NOT_PLANNED = -1 };

struct name {
    const char *text;
    int event; /* its index in its slice's plan, or NOT_PLANNED */
};

/* The regions' lock guards this. The team's threads touch only their own stopwatches. */
static struct {
    bool is_set_up;
    char *list; /* a copy of PERF_EVENT_NAMES, which the names point into */
    struct pz_vector names;
    size_t group_size;
    struct pz_plan **plans; /* for each slice, once it has been used */

    size_t slice; /* that of the open region */
    size_t threads;
    struct pz_stopwatch *stopwatches[PZ_MOST_TEAM_THREADS];
} events;

static size_t slice_count(void)
{
    return (events.names.count + events.group_size - 1) / events.group_size;
}

static void set_up(void)
{
    const char *list = secure_getenv("PERF_EVENT_NAMES"), *size = secure_getenv("PERF_GROUP_SIZE");
    uint64_t number = USUAL_GROUP_SIZE;
    if (size && *size &&
        (!pz_parse_number(size, &number) || !number || number > PZ_MAX_NAMED_EVENTS)) {
        pz_complain("PERF_GROUP_SIZE is a number from 1 to %d, not '%.100s'; using %d",
                    PZ_MAX_NAMED_EVENTS, size, USUAL_GROUP_SIZE);
        number = USUAL_GROUP_SIZE;
    }
    events.is_set_up = true;
    events.group_size = number;
    events.list = strdup(list ? list : "");
    if (!events.list)
        return;
    char *rest;
    for (char *text = strtok_r(events.list, " \t\n", &rest); text;
         text = strtok_r(NULL, " \t\n", &rest)) {
        struct name *name = pz_vector_push(&events.names, struct name);
        if (name)
            *name = (struct name){text, NOT_PLANNED};
    }
    events.plans = calloc(slice_count() + 1, sizeof *events.plans);
    if (!events.plans)
        events.names.count = 0;
}

static struct name *slice_of_names(size_t *count)
{
    size_t first = events.slice * events.group_size;
    *count = pz_min(events.group_size, events.names.count - first);
    return &pz_vector_at(&events.names, struct name, first);
}

static void resolve(struct pz_plan *plan)
{
    size_t count;
    struct name *names = slice_of_names(&count);
    for (struct name *name = names; name < names + count; name++) {
        struct pz_error error;
        struct pz_event *event = &plan->events.items[plan->events.count];
        if (pz_event_resolve(event, name->text, &error)) {
            pz_set_text(event->label, "%s", name->text);
            name->event = (int)plan->events.count++;
        } else if (error.number == ENOENT) {
            char advice[PZ_PROBLEM_BYTES];
            pz_advise_on_unknown(advice, name->text);
            pz_complain("PERF_EVENT_NAMES has no event '%.300s', so it is null; %s", name->text,
                        advice);
        } else {
            pz_complain("PERF_EVENT_NAMES: %s", error.message);
        }
    }
}

/* Has the events whose modes were not given count the kernel too. Returns whether there were any.
 */
static bool include_kernel(struct pz_plan *plan)
{
    bool changed = false;
    for (struct pz_event *event = plan->events.items;
         event < plan->events.items + plan->events.count; event++) {
        if (!event->modes_given && event->modes == PZ_MODE_USER) {
            event->modes = PZ_MODE_BOTH;
            event->modes_given = true;
            changed = true;
        }
    }
    return changed;
}

static size_t make_and_count_problems(struct pz_plan *plan)
{
    size_t problems = 0;
    pz_plan_make(plan);
    for (size_t at = 0; at < plan->events.count; at++)
        if (*plan->events.items[at].problem)
            problems++;
    return problems;
}

/* DynoGraph counts the kernel too, which takes privileges. So a plan is made both ways, and the
 * wider is kept unless it loses events. */
static struct pz_plan *make_plan(void)
{
    struct pz_plan *plan = calloc(1, sizeof *plan), *wider = malloc(sizeof *wider);
    if (plan && wider) {
        plan->options = (struct pz_plan_options){PZ_CALLING_THREAD, .slot_limit = PZ_MAX_EVENTS};
        resolve(plan);
        *wider = *plan;
        size_t problems = make_and_count_problems(plan);
        bool differs = include_kernel(wider);
        if (differs && make_and_count_problems(wider) <= problems)
            *plan = *wider;
        else if (differs)
            pz_complain("regions count user mode alone; `sysctl kernel.perf_event_paranoid=1` adds "
                        "the kernel");
        pz_complain_of_problems(plan);
    } else {
        free(plan);
        plan = NULL;
    }
    free(wider);
    return plan;
}

static void start_own(void *plan)
{
    struct pz_stopwatch **own = &events.stopwatches[pz_team_member()];
    if (!*own)
        *own = calloc(1, sizeof **own);
    if (!*own)
        return;
    if ((*own)->plan != plan)
        pz_stopwatch_close(*own);
    (*own)->plan = plan;
    pz_stopwatch_start(*own);
}

static void stop_own(void *unused)
{
    (void)unused;
    if (events.stopwatches[pz_team_member()])
        pz_stopwatch_stop(events.stopwatches[pz_team_member()]);
}

void pz_region_events_start(int64_t trial, size_t threads)
{
    if (!events.is_set_up)
        set_up();
    int64_t slices = (int64_t)slice_count();
    if (!slices)
        return;
    /* The second % makes the remainder of a negative trial positive. */
    events.slice = (size_t)((trial % slices + slices) % slices);
    events.threads = threads;
    if (!events.plans[events.slice])
        events.plans[events.slice] = make_plan();
    if (events.plans[events.slice])
        pz_team_run(start_own, events.plans[events.slice]);
}

/* Adds an event's counts as an array by thread. Returns whether any of them was multiplexed. */
static bool add_array(struct pz_bytes *array, int event)
{
    bool multiplexed = false;
    for (size_t thread = 0; thread < events.threads; thread++) {
        const struct pz_stopwatch *stopwatch = events.stopwatches[thread];
        int64_t value = -1;
        if (event != NOT_PLANNED && stopwatch && stopwatch->started) {
            struct pz_stopped_count count = pz_stopwatch_count(stopwatch, (uint32_t)event);
            value = count.value;
            multiplexed |= count.lost_ns > 0;
        }
        pz_add_bytes(array, thread ? "," : "[", 1);
        pz_add_json_value(array, value < 0 ? PZ_NONE : PZ_INT, (uint64_t)value, NULL);
    }
    pz_add_literal(array, "]");
    return multiplexed;
}

void pz_region_events_stop(void)
{
    if (!events.names.count)
        return;
    pz_team_run(stop_own, NULL);
    /* The team may have shrunk meanwhile, which leaves some stopwatches running. */
    for (size_t thread = 0; thread < events.threads; thread++)
        if (events.stopwatches[thread])
            pz_stopwatch_stop(events.stopwatches[thread]);
}

void pz_region_events_report(void (*report)(const char *key, const char *json))
{
    if (!events.names.count)
        return;
    size_t count;
    bool multiplexed = false;
    const struct name *names = slice_of_names(&count);
    for (size_t at = 0; at < count; at++) {
        struct pz_bytes array = {0};
        multiplexed |= add_array(&array, names[at].event);
        report(names[at].text, pz_as_string(&array));
        pz_vector_free(&array.held);
    }
    report("MUX", multiplexed ? "true" : "false");
    for (size_t thread = 0; thread < events.threads; thread++)
        if (events.stopwatches[thread])
            events.stopwatches[thread]->started = false;
}
