/* The counter groups of perfzone/counters.h: a plan, a stopwatch and their results. */

#include <errno.h>
#include <stdio.h>

#include "api/api.h"
#include "counters/request.h"
#include "counters/stopwatch.h"
#include "support/text.h"

#define NO_GROUP "there is no counter group"
#define NO_EVENT "the group has no such event"

/* Where the reads find their results. */
enum state {
    IN_STOPWATCH, /* as of its latest stop or update */
    NOT_READY,    /* It is running, and has had no update. */
    REPEATED,     /* in `counts` and `repeated_ns` */
};

struct pz_counter_group {
    struct pz_plan plan;
    struct pz_stopwatch stopwatch;
    size_t first_validation; /* the index of the first validation event */
    struct pz_error trouble; /* With the number 0, its message names what cannot be counted. */
    struct perf_event_attr attrs[PZ_MAX_NAMED_EVENTS];

    enum state state;
    struct pz_stopped_count counts[PZ_MAX_NAMED_EVENTS]; /* A read's problem points into these. */
    int64_t repeated_ns;
};

static void complain(const char *message, void *unused)
{
    (void)unused;
    pz_complain("%s", message);
}

void pz_complain_of_problems(const struct pz_plan *plan)
{
    pz_plan_report_problems(plan, complain, NULL);
}

/* ---- Making a group ---- */

static bool parse(struct pz_plan *plan, const char *list, struct pz_error *error)
{
    struct pz_error found;
    if (pz_request_events(plan, list, &found))
        return true;
    if (found.number == ENOENT) {
        char advice[PZ_PROBLEM_BYTES];
        pz_advise_on_unknown(advice, found.message);
        return pz_refuse(error, ENOENT, "there is no event '%s'; %s", found.message, advice);
    }
    *error = found;
    return false;
}

/* The two lists are parsed as one, so that a label means one event in both. */
static bool parse_with_validation(struct pz_plan *plan, const char *events, const char *validation,
                                  struct pz_error *error)
{
    char *both;
    if (asprintf(&both, "%s,%s", events, validation) < 0)
        return pz_refuse(error, ENOMEM, "there is no memory for the list of events");
    bool parsed = parse(plan, both, error);
    free(both);
    return parsed;
}

/* Software events never wait for a counter, so they cover the same time in a group of their own. */
static bool has_one_hardware_group(const struct pz_plan *plan)
{
    size_t hardware_groups = 0;
    for (size_t at = 0; at < plan->group_count; at++)
        hardware_groups += plan->groups[at].time_slot != PZ_NO_SLOT;
    return plan->event_sets == 1 && hardware_groups <= 1;
}

static bool make_plan(pz_counter_group *group, const char *events, const char *validation,
                      struct pz_target target)
{
    struct pz_plan *plan = &group->plan;
    if (!parse(plan, events, &group->trouble))
        return false;
    group->first_validation = plan->events.count;
    if (*validation && !parse_with_validation(plan, events, validation, &group->trouble))
        return false;
    plan->options.target = target;
    pz_plan_make(plan);
    if (*validation && !has_one_hardware_group(plan))
        return pz_refuse(&group->trouble, ENOSPC,
                         "the events and their validation events do not fit in one kernel group; "
                         "name fewer, all of one PMU");
    return true;
}

static void add_problem(const char *sentence, void *listener)
{
    struct pz_error *trouble = listener;
    pz_add_text(trouble->message, "%s%s", *trouble->message ? "; " : "", sentence);
}

static void make_attrs(pz_counter_group *group)
{
    const struct pz_plan *plan = &group->plan;
    for (size_t at = 0; at < plan->events.count; at++) {
        const struct pz_event *event = &plan->events.items[at];
        group->attrs[at] = pz_attributes(event->encodings, event->modes, &plan->options.target);
        group->attrs[at].read_format = 0;
    }
}

pz_counter_group *pz_counter_group_create(const char *events, const char *validation, int pid,
                                          int cpu, pz_counter_scope scope)
{
    pz_counter_group *group = calloc(1, sizeof *group);
    if (!group)
        return NULL;
    group->stopwatch.plan = &group->plan;
    if (!events || !*events)
        events = PZ_DEFAULT_COUNTERS;
    struct pz_target target;
    if (pz_request_target(&target, pid, cpu, scope, &group->trouble) &&
        make_plan(group, events, validation ? validation : "", target)) {
        pz_plan_report_problems(&group->plan, add_problem, &group->trouble);
        make_attrs(group);
    }
    return group;
}

pz_counter_group *pz_counter_group_open(const char *events)
{
    if (!pz_is_given(events, __func__, "list"))
        return NULL;
    pz_counter_group *group = pz_counter_group_create(events, NULL, 0, -1, PZ_DEFAULT_SCOPE);
    if (pz_counter_group_error(group)) {
        pz_complain("%s", pz_counter_group_problem(group));
        free(group);
        return NULL;
    }
    pz_complain_of_problems(&group->plan);
    return group;
}

void pz_counter_group_close(pz_counter_group *group)
{
    if (group)
        pz_stopwatch_close(&group->stopwatch);
    free(group);
}

static bool has_failed(const pz_counter_group *group) { return !group || group->trouble.number; }

int pz_counter_group_error(const pz_counter_group *group)
{
    return group ? group->trouble.number : EINVAL;
}

const char *pz_counter_group_problem(const pz_counter_group *group)
{
    if (!group)
        return NO_GROUP;
    return *group->trouble.message ? group->trouble.message : NULL;
}

/* ---- Counting ---- */

void pz_counter_group_start(pz_counter_group *group)
{
    if (has_failed(group))
        return;
    group->state = NOT_READY;
    pz_stopwatch_start(&group->stopwatch);
}

void pz_counter_group_stop(pz_counter_group *group)
{
    if (has_failed(group) || !group->stopwatch.running)
        return;
    pz_stopwatch_stop(&group->stopwatch);
    group->state = IN_STOPWATCH;
}

void pz_counter_group_update(pz_counter_group *group)
{
    if (has_failed(group) || !group->stopwatch.running)
        return;
    pz_stopwatch_catch_up(&group->stopwatch);
    group->state = IN_STOPWATCH;
}

int pz_counter_group_share(pz_counter_group *group)
{
    return has_failed(group) ? -1 : pz_stopwatch_share(&group->stopwatch);
}

/* ---- Repeating ---- */

/* The mean is a sum until the last run. */
static int64_t combine(int64_t so_far, int64_t value, pz_aggregate aggregate)
{
    if (aggregate == PZ_MINIMUM)
        return pz_min(so_far, value);
    if (aggregate == PZ_MAXIMUM)
        return pz_max(so_far, value);
    return so_far + value;
}

/* An event that is missing in one run is missing in the result, which has the least coverage. */
static void add_run(pz_counter_group *group, bool is_first, pz_aggregate aggregate)
{
    int64_t elapsed_ns = group->stopwatch.elapsed_ns;
    group->repeated_ns = is_first ? elapsed_ns : combine(group->repeated_ns, elapsed_ns, aggregate);
    for (uint32_t at = 0; at < group->plan.events.count; at++) {
        struct pz_stopped_count *result = &group->counts[at];
        struct pz_stopped_count count = pz_stopwatch_count(&group->stopwatch, at);
        if (is_first || *count.problem) {
            *result = count;
        } else if (!*result->problem) {
            result->coverage = pz_min(result->coverage, count.coverage);
            if (at < group->first_validation)
                result->value = combine(result->value, count.value, aggregate);
            else
                result->value += count.value;
        }
    }
}

static void divide_sums(pz_counter_group *group, int64_t repeats)
{
    group->repeated_ns /= repeats;
    for (size_t at = 0; at < group->first_validation; at++)
        if (!*group->counts[at].problem)
            group->counts[at].value /= repeats;
}

static void refuse_repeats(pz_counter_group *group)
{
    group->repeated_ns = -1;
    for (size_t at = 0; at < group->plan.events.count; at++)
        group->counts[at] = (struct pz_stopped_count){
            .value = -1, .problem = "repeating needs a function, 1 run or more, and an aggregate"};
}

/* The function is called even if the group has failed, as the program may need what it does. */
void pz_counter_group_repeat(pz_counter_group *group, void (*function)(void *), void *argument,
                             size_t repeats, pz_aggregate aggregate)
{
    for (size_t run = 0; function && run < repeats; run++) {
        pz_counter_group_start(group);
        function(argument);
        pz_counter_group_stop(group);
        if (!has_failed(group))
            add_run(group, run == 0, aggregate);
    }
    if (has_failed(group))
        return;
    pz_counter_group_stop(group);
    group->state = REPEATED;
    if (!function || !repeats || (unsigned)aggregate > PZ_MEAN)
        refuse_repeats(group);
    else if (aggregate == PZ_MEAN)
        divide_sums(group, (int64_t)repeats);
}

/* ---- Reading ---- */

size_t pz_counter_group_size(const pz_counter_group *group)
{
    return has_failed(group) ? 0 : group->plan.events.count;
}

static const char *why_no_event(const pz_counter_group *group)
{
    return has_failed(group) ? pz_counter_group_problem(group) : NO_EVENT;
}

pz_event_info pz_counter_group_describe(const pz_counter_group *group, size_t index)
{
    if (index >= pz_counter_group_size(group))
        return (pz_event_info){"", "", .scale = 1, .unit = "", .problem = why_no_event(group)};
    const struct pz_event *event = &group->plan.events.items[index];
    return (pz_event_info){
        .label = event->label,
        .name = event->name,
        .attr = event->encoding_count ? &group->attrs[index] : NULL,
        .scale = event->fractional_scale != 0 ? event->fractional_scale : 1,
        .unit = event->unit,
        .problem = *event->problem ? event->problem : NULL,
    };
}

static pz_counted missing(const char *label, const char *problem)
{
    return (pz_counted){.label = label, .value = -1, .problem = problem};
}

pz_counted pz_counter_group_read(pz_counter_group *group, size_t index)
{
    if (index >= pz_counter_group_size(group))
        return missing("", why_no_event(group));
    const char *label = group->plan.events.items[index].label;
    if (group->state == NOT_READY)
        return missing(label, "counting has not been stopped");
    struct pz_stopped_count *count = &group->counts[index];
    if (group->state == IN_STOPWATCH)
        *count = pz_stopwatch_count(&group->stopwatch, (uint32_t)index);
    if (*count->problem)
        return missing(label, count->problem);
    return (pz_counted){.label = label, .value = count->value, .coverage = count->coverage};
}

pz_counted pz_counter_group_find(pz_counter_group *group, const char *label)
{
    for (size_t at = 0; label && at < pz_counter_group_size(group); at++)
        if (!strcmp(group->plan.events.items[at].label, label))
            return pz_counter_group_read(group, at);
    return missing("", why_no_event(group));
}

int64_t pz_counter_group_elapsed_ns(const pz_counter_group *group)
{
    if (has_failed(group) || group->state == NOT_READY)
        return -1;
    if (group->state == REPEATED)
        return group->repeated_ns;
    return group->stopwatch.started ? group->stopwatch.elapsed_ns : -1;
}
