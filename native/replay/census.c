/* Decides which strata each call belongs to. A call's `item` is a word of flags: one for each
 * subject that it is of or inside, and the two below. Its `notes` are its sort keys, if there are
 * any.
 */

#include "replay/census.h"

#include <math.h>

#define IS_COUNTED (UINT64_C(1) << PZ_MOST_CENSUS_ZONES)
#define IS_FIRST (IS_COUNTED << 1)

enum { SWITCHING_PROTOCOLS = 101 }; /* the status of a websocket's request */
enum { THREAD_BITS = 40 };
enum { LEAST_CALLS_OF_A_PART = 32, LEAST_SLOWEST_OF_A_PART = 10 };

/* The reader needs only to know whether the old calls are few, and if so to list them. */
static const struct pz_quota quota_of_old = {.calls = 64};

static struct pz_census_zone *subject_of(struct pz_census *census, uint32_t zone)
{
    if (zone != census->latest_zone) {
        census->latest_zone = zone;
        census->subject = pz_map_get(&census->subjects_by_zone, zone);
    }
    return census->subject;
}

/* Returns the flags of a call whose parent has those. */
static uint64_t enter(struct pz_census *census, uint32_t zone, uint64_t above)
{
    uint64_t flags = above & ~(IS_COUNTED | IS_FIRST);
    struct pz_census_zone *subject = subject_of(census, zone);
    if (!subject)
        return flags;
    uint64_t own = UINT64_C(1) << (subject - census->subjects);
    if (flags & own) {
        subject->omitted[PZ_NESTED]++;
        return flags;
    }
    return flags | own | IS_COUNTED | (subject->begun++ < census->first_calls ? IS_FIRST : 0);
}

static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    struct pz_census *census = (struct pz_census *)sink;
    uint64_t flags = enter(census, call->state.zone, parent ? (uintptr_t)parent->item : 0);
    call->item = (void *)(uintptr_t)flags;
    return !census->has_keys ||
           pz_sort_keys_begin(&census->tracking, thread, call, parent, flags & IS_COUNTED);
}

static bool annotate(struct pz_sink *sink, struct pz_replayed_call *call, const uint64_t *record)
{
    pz_sort_keys_annotate(&((struct pz_census *)sink)->tracking, call, record);
    return true;
}

static bool annotate_spawner(struct pz_sink *sink, uint64_t spawner, const uint64_t *record)
{
    (void)spawner;
    pz_sort_keys_annotate_spawner(&((struct pz_census *)sink)->tracking, record);
    return true;
}

/* A snapshot lists a call before those around it, so nothing is inherited. The reader sees to any
 * that turn out to be nested. */
static bool restore_open_call(struct pz_sink *sink, struct pz_replayed_call *call, uint64_t node,
                              struct pz_records values)
{
    (void)node;
    struct pz_census *census = (struct pz_census *)sink;
    if (!begin(sink, NULL, call, NULL))
        return false;
    const uint64_t *record;
    while (census->has_keys && pz_records_next(&values, &record))
        if (pz_is_value_kind(pz_kind_of(*record)) && pz_is_valid_value(record))
            pz_sort_keys_annotate(&census->tracking, call, record);
    return true;
}

/* The parts of a subject share one quota. */
static struct pz_quota quota_of_part(const struct pz_census *census,
                                     const struct pz_census_zone *subject,
                                     const struct pz_strata *strata)
{
    size_t parts = pz_max(strata->all.count, 1);
    return (struct pz_quota){pz_max(census->quota.calls / parts, LEAST_CALLS_OF_A_PART),
                             pz_max(census->quota.slowest / parts, LEAST_SLOWEST_OF_A_PART),
                             subject->chosen};
}

static bool add_stratum(const struct pz_census *census, struct pz_strata *strata, uint64_t key)
{
    struct pz_stratum *stratum = pz_stratum_new(census->event_count);
    if (!stratum || !pz_vector_push_pointer(&strata->all, stratum)) {
        free(stratum);
        return false;
    }
    return pz_map_put(&strata->by_key, key, stratum);
}

static bool add_to_part(const struct pz_census *census, const struct pz_census_zone *subject,
                        struct pz_strata *strata, uint64_t key, const struct pz_offer *offer)
{
    if (strata->has_overflowed)
        return true;
    struct pz_stratum *stratum = pz_map_get(&strata->by_key, key);
    if (pz_unlikely(!stratum)) {
        strata->has_overflowed = strata->all.count == PZ_MOST_STRATA_OF_A_KIND;
        if (strata->has_overflowed)
            return true;
        if (!add_stratum(census, strata, key))
            return false;
        strata->quota = quota_of_part(census, subject, strata);
        stratum = pz_map_get(&strata->by_key, key);
    }
    return pz_stratum_add(stratum, offer, &strata->quota);
}

/* The call's exact count, or -1. */
static double count_of(const struct pz_census *census, const struct pz_call_result *result,
                       struct pz_event_slots slots)
{
    if (slots.slot < 0 || result->missing >> slots.slot & 1)
        return -1;
    bool is_estimate = slots.lost_slot >= 0 && !(result->missing >> slots.lost_slot & 1) &&
                       pz_event_value(census->catalog, result, (uint32_t)slots.lost_slot);
    if (is_estimate)
        return -1;
    return (double)(int64_t)pz_event_value(census->catalog, result, (uint32_t)slots.slot);
}

static double preempted_ns(const struct pz_catalog *catalog, const struct pz_call_result *result)
{
    uint64_t known = catalog->preempted_events & ~result->missing;
    return result->counts && known ? (double)result->counts[__builtin_ctzll(known)] : 0;
}

/* Returns the number of criteria if the call meets them all. */
static size_t first_unmet(const struct pz_census *census, uint64_t id)
{
    size_t at = 0;
    while (at < census->criterion_count && pz_ids_contain(&census->criteria[at], id))
        at++;
    return at;
}

/* Makes the offer one for each item. Returns false if the call has none. */
static bool divide_by_items(struct pz_census *census, const struct pz_sort_keys *values,
                            struct pz_offer *offer)
{
    double items =
        census->per_tag ? values->of[PZ_ITEMS_KEY].number : census->events[census->per_event];
    if (!(items > 0 && items < INFINITY))
        return false;
    offer->items = items;
    offer->pick.size /= items;
    offer->pick.unpreempted_size /= items;
    for (size_t at = 0; at < census->event_count; at++)
        census->events[at] /= items;
    return true;
}

static bool sort_into_strata(struct pz_census *census, struct pz_census_zone *subject,
                             const struct pz_sort_keys *values, struct pz_offer *offer)
{
    if (subject->unsifted && !pz_stratum_add(subject->unsifted, offer, &census->quota_of_unsifted))
        return false;
    size_t unmet = first_unmet(census, offer->pick.id);
    if (unmet < census->criterion_count) {
        subject->unmet[unmet]++;
        return true;
    }
    if (subject->is_request && values->of[PZ_STATUS_KEY].is_own &&
        values->of[PZ_STATUS_KEY].number == SWITCHING_PROTOCOLS) {
        subject->omitted[PZ_WEBSOCKET]++;
        return true;
    }
    if ((census->per_tag || census->per_event >= 0) && !divide_by_items(census, values, offer)) {
        subject->omitted[PZ_NO_ITEMS]++;
        return true;
    }
    if (!pz_stratum_add(subject->chosen, offer, &census->quota))
        return false;
    if (census->by_group &&
        !add_to_part(census, subject, &subject->groups, values->of[PZ_GROUP_KEY].hash, offer))
        return false;
    return !census->by_thread ||
           add_to_part(census, subject, &subject->threads, offer->thread, offer);
}

static bool count_call(struct pz_census *census, const struct pz_replayed_thread *thread,
                       const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    struct pz_census_zone *subject = subject_of(census, call->state.zone);
    if (result->status == PZ_UNFINISHED) {
        subject->omitted[PZ_NOT_FINISHED]++;
        return true;
    }
    for (size_t at = 0; at < census->event_count; at++)
        census->events[at] = count_of(census, result, census->slots[at]);
    double duration_ns = (double)result->duration_ns;
    struct pz_offer offer = {
        .pick = {.id = call->state.id,
                 .file = census->file,
                 .is_first = ((uintptr_t)call->item & IS_FIRST) != 0,
                 .size = duration_ns,
                 .unpreempted_size = duration_ns - preempted_ns(census->catalog, result),
                 .draw = pz_draw(call->state.id, call->state.start_ns)},
        .thread = (uint64_t)census->file << THREAD_BITS | call->state.thread,
        .duration_ns = duration_ns,
        .cpu = thread && thread->cpu_record ? (int32_t)pz_b_of(thread->cpu_record) : -1,
        .events = census->events,
        .event_count = census->event_count};
    if (pz_unlikely(call->state.start_ns < census->recent_from_ns)) {
        offer.pick.is_first = false;
        return first_unmet(census, call->state.id) < census->criterion_count ||
               pz_stratum_add(subject->old, &offer, &quota_of_old);
    }
    const struct pz_sort_keys *values =
        census->has_keys ? pz_sort_keys_use(&census->tracking, call) : NULL;
    return sort_into_strata(census, subject, values, &offer);
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    struct pz_census *census = (struct pz_census *)sink;
    bool ok = !((uintptr_t)call->item & IS_COUNTED) || count_call(census, thread, call, result);
    if (census->has_keys)
        pz_sort_keys_end(&census->tracking, call);
    return ok;
}

void pz_census_init(struct pz_census *census)
{
    *census = (struct pz_census){
        .sink = {.begin = begin, .end = end, .restore_open_call = restore_open_call},
        .per_event = -1};
    pz_key_tracking_init(&census->tracking);
}

static bool start_subject(struct pz_census *census, struct pz_census_zone *subject)
{
    census->has_keys |= subject->is_request;
    subject->unmet = calloc(census->criterion_count + 1, sizeof *subject->unmet);
    subject->chosen = pz_stratum_new(census->event_count);
    subject->old = pz_stratum_new(census->event_count);
    if (!subject->unmet || !subject->chosen || !subject->old)
        return false;
    if (!census->criterion_count && !census->per_tag && census->per_event < 0)
        return true;
    subject->unsifted = pz_stratum_new(census->event_count);
    return subject->unsifted != NULL;
}

bool pz_census_start(struct pz_census *census)
{
    census->quota_of_unsifted = (struct pz_quota){.calls = census->quota.calls / 2};
    census->has_keys = census->by_group || census->per_tag;
    for (size_t at = 0; at < census->subject_count; at++)
        if (!start_subject(census, &census->subjects[at]))
            return false;
    if (census->has_keys) {
        census->sink.annotate = annotate;
        census->sink.annotate_spawner = annotate_spawner;
    }
    census->events = calloc(census->event_count + 1, sizeof *census->events);
    return census->events != NULL;
}

void pz_census_begin_file(struct pz_census *census)
{
    census->latest_zone = 0;
    census->subject = pz_map_get(&census->subjects_by_zone, 0);
    for (size_t at = 0; at < census->subject_count; at++)
        census->subjects[at].begun = 0;
}

static bool close_parts(const struct pz_strata *strata)
{
    for (size_t at = 0; at < strata->all.count; at++)
        if (!pz_stratum_close(pz_vector_at(&strata->all, struct pz_stratum *, at), &strata->quota))
            return false;
    return true;
}

bool pz_census_close(struct pz_census *census)
{
    for (size_t at = 0; at < census->subject_count; at++) {
        struct pz_census_zone *subject = &census->subjects[at];
        if (subject->unsifted && !pz_stratum_close(subject->unsifted, &census->quota_of_unsifted))
            return false;
        if (!pz_stratum_close(subject->chosen, &census->quota) ||
            !pz_stratum_close(subject->old, &quota_of_old) || !close_parts(&subject->groups) ||
            !close_parts(&subject->threads))
            return false;
    }
    return true;
}

static void free_parts(struct pz_strata *strata)
{
    for (size_t at = 0; at < strata->all.count; at++)
        pz_stratum_free(pz_vector_at(&strata->all, struct pz_stratum *, at));
    pz_vector_free(&strata->all);
    pz_map_free(&strata->by_key);
}

void pz_census_free(struct pz_census *census)
{
    for (size_t at = 0; at < census->subject_count; at++) {
        struct pz_census_zone *subject = &census->subjects[at];
        free(subject->unmet);
        pz_stratum_free(subject->chosen);
        pz_stratum_free(subject->unsifted);
        pz_stratum_free(subject->old);
        free_parts(&subject->groups);
        free_parts(&subject->threads);
    }
    free(census->events);
    pz_map_free(&census->subjects_by_zone);
    pz_key_tracking_free(&census->tracking);
}
