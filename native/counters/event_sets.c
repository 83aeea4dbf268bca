/* Packs a plan's events into event sets, by first fit. */

#include "counters/event_sets.h"

#include "counters/advice.h"
#include "counters/trial.h"
#include "events/topdown.h"
#include "support/text.h"

/* A group's kind is 0 for software events, and for a device's events it has the PMU's type in its
 * top half. For core events it has a bit for each kind of core that counts them, and the bit after
 * those if the user named one PMU of several. Above that are the modes of top-down events, which
 * all count in those of their leader. */
enum {
    SOFTWARE_KIND = 0,
    CHOSEN_PMU_BIT = 1 << PZ_MAX_CORE_PMUS,
    TOPDOWN_MODES_SHIFT = PZ_MAX_CORE_PMUS + 1,
};

/* Events that are to go into one event set together, by their indexes in the plan. */
struct bundle {
    size_t count;
    size_t events[PZ_MAX_NAMED_EVENTS];
};

static uint64_t kind_of(const struct pz_plan *plan, size_t at)
{
    const struct pz_event *event = &plan->events.items[at];
    if (event->family == PZ_FAMILY_DEVICE)
        return (uint64_t)event->encodings[0].type << 32;
    if (event->family != PZ_FAMILY_CORE)
        return SOFTWARE_KIND;
    uint64_t kind = plan->of[at].cores.kinds;
    if (event->chosen_pmu && plan->pmus.count > 1)
        kind |= CHOSEN_PMU_BIT;
    if (plan->of[at].cores.is_topdown)
        kind |= event->modes << TOPDOWN_MODES_SHIFT;
    return kind;
}

/* Returns the index of that event set's group of that kind, or `group_count` if it has none. */
static size_t find_group(const struct pz_plan *plan, uint64_t kind, int event_set)
{
    for (size_t at = 0; at < plan->group_count; at++)
        if (plan->groups[at].kind == kind && plan->groups[at].event_set == event_set)
            return at;
    return plan->group_count;
}

/* Returns false if there are no slots left for the group's times. */
static bool add_group(struct pz_plan *plan, uint64_t kind, int event_set)
{
    struct pz_planned_group group = {kind, event_set, PZ_NO_SLOT};
    /* Software events never wait for a counter, so their group needs no times. */
    if (kind != SOFTWARE_KIND) {
        if (plan->slot_count + PZ_TIME_SLOTS_PER_GROUP > plan->options.slot_limit)
            return false;
        group.time_slot = plan->slot_count;
        plan->slot_count += PZ_TIME_SLOTS_PER_GROUP;
    }
    plan->groups[plan->group_count++] = group;
    return true;
}

/* Puts an event in that event set's group for its kind. Returns false if that would take a new
 * group for which there is no room. */
static bool place(struct pz_plan *plan, size_t event, int event_set)
{
    uint64_t kind = kind_of(plan, event);
    size_t group = find_group(plan, kind, event_set);
    if (group == plan->group_count && !add_group(plan, kind, event_set))
        return false;
    plan->of[event].way = PZ_WAY_GROUP;
    plan->of[event].group = group;
    return true;
}

static size_t count_events_in(const struct pz_plan *plan, int event_set)
{
    size_t count = 0;
    for (size_t at = 0; at < plan->events.count; at++)
        count += pz_event_set_of(plan, at) == event_set;
    return count;
}

/* Returns false if there is no room for all of the events, though it may have placed some. */
static bool place_bundle(struct pz_plan *plan, const struct bundle *bundle, int event_set)
{
    size_t limit = plan->options.group_size;
    if (limit && count_events_in(plan, event_set) + bundle->count > limit)
        return false;
    for (size_t at = 0; at < bundle->count; at++)
        if (!place(plan, bundle->events[at], event_set))
            return false;
    return true;
}

/* Adds the bundle to an event set if that still runs with it, and otherwise leaves the plan as it
 * was. See pz_try_event_set for `last_chance`. */
static struct pz_verdict try_adding(struct pz_plan *plan, const struct bundle *bundle,
                                    int event_set, bool last_chance)
{
    size_t old_group_count = plan->group_count;
    uint32_t old_slot_count = plan->slot_count;
    struct pz_verdict verdict = {PZ_TRIAL_NO_ROOM, 0};
    if (place_bundle(plan, bundle, event_set))
        verdict = pz_try_event_set(plan, event_set, last_chance);
    if (verdict.outcome == PZ_TRIAL_PASSED) {
        plan->event_sets = pz_max(plan->event_sets, event_set + 1);
    } else {
        for (size_t at = 0; at < bundle->count; at++)
            plan->of[bundle->events[at]].way = PZ_WAY_NONE;
        plan->group_count = old_group_count;
        plan->slot_count = old_slot_count;
    }
    return verdict;
}

static void set_problem(struct pz_event *event, struct pz_verdict verdict,
                        const struct pz_target *target)
{
    if (verdict.outcome == PZ_TRIAL_REFUSED)
        pz_advise(event->problem, verdict.error, event, target);
    else if (verdict.outcome == PZ_TRIAL_NO_ROOM)
        pz_set_text(event->problem, "the events need too many groups for one run; name fewer");
    else if (verdict.outcome == PZ_TRIAL_READ_ZERO)
        pz_set_text(event->problem,
                    "the PMU reads 0 for a busy loop; a hypervisor may be faking it");
    else
        pz_set_text(event->problem, "it opens but never gets a counter; stop other profilers, or "
                                    "free one with `sysctl kernel.nmi_watchdog=0`");
}

/* Adds the bundle to the first event set that it fits, which may be a new one. If it fits none, its
 * events are tried one by one, and a single event that fits none is given a problem. */
static void assign_first_fit(struct pz_plan *plan, const struct bundle *bundle)
{
    struct pz_verdict verdict = {PZ_TRIAL_NO_ROOM, 0};
    for (int event_set = 0; event_set <= plan->event_sets; event_set++) {
        bool is_alone_in_new_set = event_set == plan->event_sets && bundle->count == 1;
        verdict = try_adding(plan, bundle, event_set, is_alone_in_new_set);
        if (verdict.outcome == PZ_TRIAL_PASSED)
            return;
    }
    if (bundle->count == 1) {
        set_problem(&plan->events.items[bundle->events[0]], verdict, &plan->options.target);
        return;
    }
    for (size_t at = 0; at < bundle->count; at++)
        assign_first_fit(plan, &(struct bundle){1, {bundle->events[at]}});
}

/* Assigns each event in order, together with the first later one that makes a ratio with it, or if
 * it is a top-down event, with all the others. */
static void assign_in_bundles(struct pz_plan *plan, const struct bundle *all)
{
    const struct pz_event *events = plan->events.items;
    bool bundled[PZ_MAX_NAMED_EVENTS] = {0};
    for (size_t at = 0; at < all->count; at++) {
        if (bundled[at])
            continue;
        struct bundle bundle = {1, {all->events[at]}};
        const struct pz_event *first = &events[all->events[at]];
        for (size_t other = at + 1; other < all->count; other++) {
            const struct pz_event *later = &events[all->events[other]];
            bool is_partner = bundle.count == 1 && pz_events_make_a_ratio(first, later);
            if (!bundled[other] && (is_partner || pz_are_of_one_topdown(first, later))) {
                bundle.events[bundle.count++] = all->events[other];
                bundled[other] = true;
            }
        }
        assign_first_fit(plan, &bundle);
    }
}

/* Whether an event takes room in an event set, as it needs a counter or a breakpoint register, or
 * as the user has limited the sets' size. Any other event is in every event set. */
static bool takes_room(const struct pz_plan *plan, size_t at)
{
    const struct pz_event *event = &plan->events.items[at];
    return event->family != PZ_FAMILY_SOFTWARE ||
           event->encodings[0].type == PERF_TYPE_BREAKPOINT ||
           (plan->options.group_size && at >= plan->options.events_in_every_set);
}

void pz_assign_event_sets(struct pz_plan *plan, bool can_use_pmu)
{
    struct bundle to_pack = {0};
    for (size_t at = 0; at < plan->events.count; at++) {
        struct pz_event *event = &plan->events.items[at];
        if (plan->of[at].way != PZ_WAY_GROUP)
            continue;
        /* The trials must not open an event until it has been placed. */
        plan->of[at].way = PZ_WAY_NONE;
        if (event->family == PZ_FAMILY_CORE && !can_use_pmu)
            set_problem(event, (struct pz_verdict){PZ_TRIAL_READ_ZERO, 0}, NULL);
        else if (takes_room(plan, at))
            to_pack.events[to_pack.count++] = at;
        else
            place(plan, at, PZ_EVERY_EVENT_SET);
    }
    if (to_pack.count) {
        struct pz_verdict all_at_once = try_adding(plan, &to_pack, 0, false);
        if (all_at_once.outcome != PZ_TRIAL_PASSED)
            assign_in_bundles(plan, &to_pack);
    }
    plan->event_sets = pz_max(plan->event_sets, 1);
}
