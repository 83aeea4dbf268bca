/* Passes each call's weight up to the nearest value. A false result is a failure, as in spill.h. */

#include "slices/survey.h"

static unsigned traits_of(const struct pz_tracked *tracked)
{
    const int64_t largest_exact = INT64_C(1) << 53;
    unsigned traits = 1u << tracked->recorded_type;
    int64_t number = (int64_t)tracked->value.bits;
    if (tracked->value.type == PZ_UINT)
        return traits | PZ_HAS_LARGE;
    if (tracked->value.type != PZ_INT)
        return traits;
    if (number > largest_exact || number < -largest_exact)
        traits |= PZ_HAS_LARGE;
    return number < 0 ? traits | PZ_HAS_NEGATIVE : traits;
}

static bool is_sound(const struct pz_survey *survey)
{
    return !survey->waiting_calls.has_failed && !survey->waiting_ns.has_failed;
}

static void take_waiting(struct pz_survey *survey, struct pz_tracked *tracked)
{
    uint64_t calls = pz_call_map_get(&survey->waiting_calls, tracked->id);
    if (!calls)
        return;
    tracked->carried_calls += calls;
    tracked->carried_ns += pz_call_map_get(&survey->waiting_ns, tracked->id);
    pz_call_map_set(&survey->waiting_calls, tracked->id, 0);
    pz_call_map_set(&survey->waiting_ns, tracked->id, 0);
    survey->waiting--;
}

static void leave_waiting(struct pz_survey *survey, const struct pz_tracked *tracked)
{
    uint64_t calls = pz_call_map_get(&survey->waiting_calls, tracked->above);
    uint64_t ns = pz_call_map_get(&survey->waiting_ns, tracked->above);
    pz_call_map_set(&survey->waiting_calls, tracked->above, calls + tracked->carried_calls);
    pz_call_map_set(&survey->waiting_ns, tracked->above, ns + tracked->carried_ns);
    survey->waiting += !calls;
    survey->has_moved = true;
}

static bool end(struct pz_tracker *tracker, struct pz_tracked *tracked,
                const struct pz_ending *ending)
{
    struct pz_survey *survey = (struct pz_survey *)tracker;
    bool has_value = tracked->value.type != PZ_NONE;
    if (has_value)
        survey->traits |= traits_of(tracked);
    else if (survey->is_of_own_values)
        return true;

    if (!survey->replays && pz_is_in_scope(survey->scope, tracked)) {
        tracked->carried_calls++;
        tracked->carried_ns += survey->is_of_own_values ? ending->duration_ns : ending->self_ns;
    }
    if (survey->waiting)
        take_waiting(survey, tracked);
    if (!tracked->carried_calls)
        return is_sound(survey);

    struct pz_tracked *parent = pz_open_parent(tracked, ending);
    if (has_value) {
        double number = pz_is_number(tracked->value) ? pz_as_double(tracked->value) : 0;
        struct pz_weight weight = {tracked->carried_calls, tracked->carried_ns, tracked->id, number,
                                   number};
        if (!pz_tally_add(survey->tally, tracked->value, &weight))
            return false;
    } else if (parent) {
        parent->carried_calls += tracked->carried_calls;
        parent->carried_ns += tracked->carried_ns;
    } else if (tracked->above) {
        leave_waiting(survey, tracked);
    }
    return is_sound(survey);
}

void pz_survey_init(struct pz_survey *survey, const struct pz_catalog *catalog,
                    struct pz_subject subject, struct pz_spill *spill)
{
    *survey = (struct pz_survey){.waiting_calls = {.spill = spill}, .waiting_ns = {.spill = spill}};
    pz_tracker_init(&survey->tracker, catalog, subject, spill);
    survey->tracker.end = end;
    survey->tracker.lists_keys = true;
}

bool pz_survey_needs_replay(struct pz_survey *survey)
{
    bool may_move_further = survey->traits && survey->waiting && survey->has_moved;
    survey->has_moved = false;
    /* The limit is for work that two threads hand back and forth without end. */
    return may_move_further && ++survey->replays < PZ_MAX_PATH_LENGTH;
}

void pz_survey_free(struct pz_survey *survey)
{
    pz_call_map_free(&survey->waiting_calls);
    pz_call_map_free(&survey->waiting_ns);
    pz_tracker_free(&survey->tracker);
}
