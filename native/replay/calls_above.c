/* Finds the calls above some calls. A call's `item` is the id of its task's spawner. */

#include "replay/calls_above.h"

static bool add(struct pz_calls_above *above, uint64_t id)
{
    if (!id || pz_ids_contain(above->calls, id))
        return true;
    return pz_ids_add(above->calls, id) && pz_map_put(&above->unseen, id, above);
}

static bool meet(struct pz_calls_above *above, uint64_t id, uint64_t parent, uint64_t spawner)
{
    if (pz_likely(!pz_ids_contain(above->calls, id)))
        return true;
    pz_map_take(&above->unseen, id);
    return add(above, parent) && add(above, spawner);
}

static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    (void)sink, (void)parent;
    call->item = (void *)(uintptr_t)pz_spawner_of(thread);
    return true;
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    (void)thread, (void)result;
    return meet((struct pz_calls_above *)sink, call->state.id, call->state.parent_id,
                (uintptr_t)call->item);
}

static bool restore(struct pz_sink *sink, const uint64_t *record, struct pz_records values)
{
    const struct pz_row_record *row = pz_row_in(record);
    if (!row)
        return true;
    return meet((struct pz_calls_above *)sink, (uint64_t)row->call_id,
                (uint64_t)pz_max(row->parent_id, 0), pz_spawner_in(values));
}

static bool restore_open_call(struct pz_sink *sink, struct pz_replayed_call *call, uint64_t node,
                              struct pz_records values)
{
    (void)sink, (void)node;
    call->item = (void *)(uintptr_t)pz_spawner_in(values);
    return true;
}

void pz_calls_above_init(struct pz_calls_above *above, struct pz_ids *calls)
{
    *above = (struct pz_calls_above){.sink = {.begin = begin,
                                              .end = end,
                                              .restore = restore,
                                              .restore_open_call = restore_open_call,
                                              .wanted = calls},
                                     .calls = calls};
}

bool pz_calls_above_needs_replay(struct pz_calls_above *above)
{
    bool has_unseen = above->unseen.count > 0;
    pz_map_free(&above->unseen);
    return has_unseen;
}
