/* One call as a row: a pz_row_record, and then a value for each event. */
#ifndef PZ_ROW_H
#define PZ_ROW_H

#include "replay/sink.h"

static inline size_t pz_row_bytes(const struct pz_catalog *catalog)
{
    return sizeof(struct pz_row_record) + catalog->events * sizeof(int64_t);
}

/* Fills in the row of an unfinished call. All that is not yet known is -1. */
static inline void pz_row_begin(struct pz_row_record *row, const struct pz_catalog *catalog,
                                const struct pz_call_state *call)
{
    memset(row, -1, pz_row_bytes(catalog));
    row->call_id = (int64_t)call->id;
    row->parent_id = call->parent_id ? (int64_t)call->parent_id : -1;
    row->thread = (int64_t)call->thread;
    row->start_ns = (int64_t)call->start_ns;
    row->zone = (int32_t)call->zone;
    row->depth = (int32_t)call->depth;
    row->status = PZ_UNFINISHED;
}

/* Adds what was measured, once the call has ended. `thread` may be NULL. */
static inline void pz_row_end(struct pz_row_record *row, const struct pz_catalog *catalog,
                              const struct pz_replayed_thread *thread,
                              const struct pz_call_state *call, const struct pz_call_result *result)
{
    row->status = (int32_t)result->status;
    row->exception = result->exception ? (int32_t)result->exception : -1;
    row->duration_ns = (int64_t)result->duration_ns;
    if (!(call->flags & PZ_CALL_BROKEN))
        row->self_ns = (int64_t)result->self_ns;
    if (!(call->flags & (PZ_CALL_BROKEN | PZ_CALL_UNSEEN))) {
        row->active_ns = (int64_t)result->active_ns;
        row->stall_ns = (int64_t)result->stall_ns;
    }
    if (thread && thread->cpu_record) {
        row->cpu = (int32_t)pz_b_of(thread->cpu_record);
        row->node = (int32_t)pz_a_of(thread->cpu_record);
    }
    int64_t *events = (int64_t *)(row + 1);
    for (uint32_t event = 0; event < catalog->events; event++)
        if (!(result->missing >> event & 1))
            events[event] = (int64_t)pz_event_value(catalog, result, event);
}

#endif
