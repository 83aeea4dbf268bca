/* Selects the slowest calls. Candidates pile up, and from time to time they are sorted and cut back
 * to the number wanted. */

#include "replay/ranking.h"

/* With these, even a ranking of one call is not sorted again and again. */
enum { EXTRA_CANDIDATES = 16 };

static int slowest_first(const void *left, const void *right)
{
    const struct pz_ranked *a = left, *b = right;
    return pz_compare_numbers(b->duration_ns, a->duration_ns);
}

static bool rank(struct pz_ranking *ranking, uint32_t zone, struct pz_ranked call)
{
    if (!pz_map_get(&ranking->zones, zone))
        return true;
    struct pz_vector *calls = &ranking->calls;
    if (calls->count > 2 * ranking->count + EXTRA_CANDIDATES) {
        qsort(calls->items, calls->count, sizeof call, slowest_first);
        ranking->threshold_ns = pz_vector_at(calls, struct pz_ranked, ranking->count).duration_ns;
        calls->count = ranking->count;
    }
    if (call.duration_ns < ranking->threshold_ns)
        return true;
    struct pz_ranked *place = pz_vector_push(calls, struct pz_ranked);
    if (!place)
        return false;
    *place = call;
    return true;
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    (void)thread;
    if (result->status == PZ_UNFINISHED)
        return true;
    return rank((struct pz_ranking *)sink, call->state.zone,
                (struct pz_ranked){result->duration_ns, call->state.id});
}

static bool restore(struct pz_sink *sink, const uint64_t *record, struct pz_records values)
{
    (void)values;
    const struct pz_row_record *row = pz_row_in(record);
    if (!row)
        return true;
    return rank((struct pz_ranking *)sink, (uint32_t)row->zone,
                (struct pz_ranked){(uint64_t)row->duration_ns, (uint64_t)row->call_id});
}

void pz_ranking_init(struct pz_ranking *ranking, size_t count)
{
    *ranking = (struct pz_ranking){
        .sink = {.begin = pz_sink_ignore_begin, .end = end, .restore = restore}, .count = count};
}

void pz_ranking_free(struct pz_ranking *ranking)
{
    pz_map_free(&ranking->zones);
    pz_vector_free(&ranking->calls);
}
