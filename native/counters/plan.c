#include "counters/plan.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "counters/advice.h"
#include "counters/defaults.h"
#include "counters/meter.h"
#include "counters/trial.h"
#include "support/text.h"

enum { SOFTWARE_KIND = 0, CHOSEN_PMU = 1 << PZ_MAX_CORE_PMUS };

static int try_opening(const struct pz_encoding *encoding, enum pz_mode modes,
                       const struct pz_target *target)
{
    struct pz_handle handle = {0};
    int error = pz_handle_open(&handle, pz_attributes(encoding, modes, target), target->pid,
                               target->cpu, NULL);
    pz_handle_close(&handle);
    return error;
}

static int try_event(const struct pz_plan *plan, struct pz_event *event)
{
    const struct pz_target *target = &plan->options.target;
    if (event->family != PZ_FAMILY_CORE) {
        int error = try_opening(event->encodings, event->modes, target);
        /* Most devices cannot tell the modes apart, and refuse to be asked. */
        if (error == EINVAL && event->family == PZ_FAMILY_DEVICE && !event->modes_given)
            error = try_opening(event->encodings, event->modes = PZ_MODE_BOTH, target);
        return error;
    }
    int error = ENOENT;
    for (size_t at = 0, opened = 0; at < pz_max(plan->pmus.count, 1); at++) {
        struct pz_encoding encoding;
        if (pz_encoding_on(event, &plan->pmus, at, &encoding) && (!opened++ || !error))
            error = try_opening(&encoding, event->modes, target);
    }
    return error;
}

static enum pz_way find_way(const struct pz_plan *plan, struct pz_event *event)
{
    const struct pz_target *target = &plan->options.target;
    if (*event->problem || event->family == PZ_FAMILY_DUMMY)
        return *event->problem ? PZ_WAY_NONE : PZ_WAY_DUMMY;
    int error = try_event(plan, event);
    if (!error)
        return PZ_WAY_GROUP;

    struct pz_switches switches;
    bool migrations = pz_event_is_software(event, PERF_COUNT_SW_CPU_MIGRATIONS);
    if (pz_event_is_software(event, PERF_COUNT_SW_CONTEXT_SWITCHES) ||
        (migrations && target->cpu < 0)) {
        if (!(error = pz_switches_open(&switches, target->pid, target, false))) {
            pz_switches_close(&switches, false);
            return PZ_WAY_SWITCH_RECORDS;
        }
        event->modes = PZ_MODE_USER; /* which is all that the advice need ask for */
    }
    if (!target->pid && target->cpu < 0 && pz_usage_can_count(event))
        return PZ_WAY_USAGE;
    pz_advise(event->problem, error, event, target);
    return PZ_WAY_NONE;
}

void pz_plan_probe(struct pz_plan *plan)
{
    if (plan->events.count)
        pz_core_pmus(&plan->pmus);
    for (size_t at = 0; at < plan->events.count; at++)
        plan->of[at].way = find_way(plan, &plan->events.items[at]);
}

static uint64_t kind_of(const struct pz_plan *plan, const struct pz_event *event)
{
    if (event->family != PZ_FAMILY_CORE)
        return event->family == PZ_FAMILY_DEVICE ? (uint64_t)event->encodings[0].type << 32
                                                 : SOFTWARE_KIND;
    uint64_t kind = event->chosen_pmu && plan->pmus.count > 1 ? CHOSEN_PMU : 0;
    struct pz_encoding encoding;
    for (size_t at = 0; at < pz_max(plan->pmus.count, 1); at++)
        kind |= (uint64_t)pz_encoding_on(event, &plan->pmus, at, &encoding) << at;
    return kind;
}

/* Puts an event in its kind's group of that turn. False if there is no slot for a new group. */
static bool place(struct pz_plan *plan, size_t event, int turn)
{
    struct pz_planned_group wanted = {kind_of(plan, &plan->events.items[event]), turn, PZ_NO_SLOT};
    size_t at = 0;
    while (at < plan->group_count &&
           (plan->groups[at].kind != wanted.kind || plan->groups[at].turn != turn))
        at++;
    if (at == plan->group_count) {
        if (wanted.kind != SOFTWARE_KIND) { /* which never waits for a counter */
            if (plan->slot_count + 2 > plan->options.slot_limit)
                return false;
            wanted.time_slot = plan->slot_count;
            plan->slot_count += 2;
        }
        plan->groups[plan->group_count++] = wanted;
    }
    plan->of[event].way = PZ_WAY_GROUP;
    plan->of[event].group = at;
    return true;
}

/* Events that are to go into one turn together. */
struct bundle {
    size_t count;
    size_t events[PZ_MAX_NAMED_EVENTS];
};

static size_t events_in(const struct pz_plan *plan, int turn)
{
    size_t count = 0;
    for (size_t at = 0; at < plan->events.count; at++)
        count += pz_event_set_of(plan, at) == turn;
    return count;
}

/* Leaves the plan as it was, unless the turn still runs with these in it. */
static struct pz_verdict try_turn(struct pz_plan *plan, const struct bundle *bundle, int turn,
                                  bool last_chance)
{
    size_t group_count = plan->group_count, limit = plan->options.group_size;
    uint32_t slot_count = plan->slot_count;
    bool placed = !limit || events_in(plan, turn) + bundle->count <= limit;
    for (size_t at = 0; placed && at < bundle->count; at++)
        placed = place(plan, bundle->events[at], turn);
    struct pz_verdict verdict =
        placed ? pz_try_turn(plan, turn, last_chance) : (struct pz_verdict){PZ_TRIAL_NO_ROOM, 0};
    if (verdict.outcome == PZ_TRIAL_PASSED) {
        plan->event_sets = pz_max(plan->event_sets, turn + 1);
    } else {
        for (size_t at = 0; at < bundle->count; at++)
            plan->of[bundle->events[at]].way = PZ_WAY_NONE;
        plan->group_count = group_count;
        plan->slot_count = slot_count;
    }
    return verdict;
}

static void explain(struct pz_event *event, struct pz_verdict verdict,
                    const struct pz_target *target)
{
    if (verdict.outcome == PZ_TRIAL_REFUSED)
        pz_advise(event->problem, verdict.error, event, target);
    else if (verdict.outcome == PZ_TRIAL_NO_ROOM)
        pz_set_text(event->problem, "the events need too many groups for one run; name fewer");
    else if (verdict.outcome == PZ_TRIAL_SILENT)
        pz_set_text(event->problem,
                    "the PMU reads 0 for a busy loop; a hypervisor may be faking it");
    else
        pz_set_text(event->problem, "it opens but never gets a counter; stop other profilers, or "
                                    "free one with `sysctl kernel.nmi_watchdog=0`");
}

static void deal(struct pz_plan *plan, const struct bundle *bundle)
{
    struct pz_verdict verdict = {PZ_TRIAL_NO_ROOM, 0};
    for (int turn = 0; turn <= plan->event_sets && verdict.outcome != PZ_TRIAL_PASSED; turn++)
        verdict = try_turn(plan, bundle, turn, turn == plan->event_sets && bundle->count == 1);
    for (size_t at = 0; verdict.outcome != PZ_TRIAL_PASSED && at < bundle->count; at++) {
        if (bundle->count == 1)
            explain(&plan->events.items[bundle->events[0]], verdict, &plan->options.target);
        else
            deal(plan, &(struct bundle){1, {bundle->events[at]}});
    }
}

static void deal_in_pairs(struct pz_plan *plan, const struct bundle *all)
{
    const struct pz_event *events = plan->events.items;
    bool dealt[PZ_MAX_NAMED_EVENTS] = {0};
    for (size_t at = 0; at < all->count; at++) {
        struct bundle bundle = {1, {all->events[at]}};
        for (size_t other = at + 1; !dealt[at] && other < all->count && bundle.count == 1;
             other++) {
            if (!dealt[other] &&
                pz_events_make_a_ratio(events + all->events[at], events + all->events[other])) {
                bundle.events[bundle.count++] = all->events[other];
                dealt[other] = true;
            }
        }
        if (!dealt[at])
            deal(plan, &bundle);
    }
}

static bool is_scarce(const struct pz_plan *plan, size_t at)
{
    const struct pz_event *event = &plan->events.items[at];
    return event->family != PZ_FAMILY_SOFTWARE ||
           event->encodings[0].type == PERF_TYPE_BREAKPOINT ||
           (plan->options.group_size && at >= plan->options.constant);
}

static const char *read_method(void)
{
    const char *method = secure_getenv("PERFZONE_READ");
    return method ? method : "";
}

bool pz_check_read_method(struct pz_error *error)
{
    const char *method = read_method();
    return !*method || !strcmp(method, "register") || !strcmp(method, "syscall") ||
           pz_refuse(error, EINVAL, "PERFZONE_READ is 'register' or 'syscall', not '%.200s'",
                     method);
}

void pz_plan_make(struct pz_plan *plan)
{
    plan->group_count = 0;
    plan->event_sets = 0;
    plan->by_register = plan->reads_quickly = false;
    plan->slot_count = plan->options.first_slot + (uint32_t)plan->events.count;
    pz_plan_probe(plan);

    struct bundle scarce = {0};
    int pmu_counts = -1;
    for (size_t at = 0; at < plan->events.count; at++) {
        struct pz_event *event = &plan->events.items[at];
        if (plan->of[at].way != PZ_WAY_GROUP)
            continue;
        plan->of[at].way = PZ_WAY_NONE; /* until it is placed */
        if (event->family == PZ_FAMILY_CORE && pmu_counts < 0)
            pmu_counts = pz_pmu_counts();
        if (event->family == PZ_FAMILY_CORE && !pmu_counts)
            explain(event, (struct pz_verdict){PZ_TRIAL_SILENT, 0}, NULL);
        else if (is_scarce(plan, at))
            scarce.events[scarce.count++] = at;
        else
            place(plan, at, PZ_EVERY_EVENT_SET);
    }
    if (scarce.count && try_turn(plan, &scarce, 0, false).outcome != PZ_TRIAL_PASSED)
        deal_in_pairs(plan, &scarce);
    plan->event_sets = pz_max(plan->event_sets, 1);

    pz_try_quick_reads(plan);
    if (pmu_counts > 0 && strcmp(read_method(), "syscall"))
        pz_try_registers(plan, !strcmp(read_method(), "register"));
}

void pz_plan_for_recording(struct pz_plan *plan, const struct pz_events *events, bool whole_process,
                           size_t group_size)
{
    struct pz_events *planned = &plan->events;
    struct pz_error ignored;
    for (planned->count = 0; whole_process && planned->count < PZ_DEFAULT_EVENTS;
         planned->count++) {
        struct pz_event *event = &planned->items[planned->count];
        pz_event_resolve(event, pz_default_event_names[planned->count], &ignored);
        strcpy(event->label, event->name);
    }
    size_t constant = planned->count;
    for (size_t at = 0; at < events->count; at++)
        if (pz_default_event_of(&events->items[at]) == PZ_DEFAULT_EVENTS)
            planned->items[planned->count++] = events->items[at];
    plan->options = (struct pz_plan_options){
        .target = PZ_CALLING_THREAD,
        .first_slot = PZ_DEFAULT_EVENTS - (uint32_t)constant,
        .slot_limit = PZ_MAX_EVENTS - 1 - (whole_process ? (uint32_t)planned->count : 0),
        .group_size = group_size,
        .constant = constant,
        .twice = whole_process,
    };
    pz_plan_make(plan);
}

void pz_plan_tell_problems(const struct pz_plan *plan, void (*tell)(const char *, void *),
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
