/* Turns a row of a service's history back into what a sink was given when the call ended. */
#ifndef PZ_KEPT_CALL_H
#define PZ_KEPT_CALL_H

#include "replay/legs.h"

struct pz_kept_call {
    struct pz_replayed_call call;
    struct pz_call_result result;
    struct pz_thread_clocks meanwhile; /* how its thread's clocks moved from its begin to its end */
    uint64_t counts[PZ_MAX_EVENTS];
};

/* `record` is a PZ_SNAPSHOT_ROW. Returns false unless it was kept with its legs and its children.
 */
bool pz_kept_call_load(struct pz_kept_call *kept, const struct pz_catalog *catalog,
                       const uint64_t *record, struct pz_records values);

#endif
