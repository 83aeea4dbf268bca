/* What the first replay of a timeline learns of spawned tasks, for the second to draw them by.
 *
 * An arrow needs both of its calls to be in the trace, and either can come first in the file. Each
 * set has one bit for a call or task. A file with no task calls has no arrows.
 */
#ifndef PZ_SPAWNS_H
#define PZ_SPAWNS_H

#include "export/trace.h"
#include "replay/ids.h"
#include "replay/sink.h"

/* Start from {0}. */
struct pz_spawns {
    struct pz_ids shown;       /* every call of the trace */
    struct pz_ids spawners;    /* the calls that spawned one of those */
    struct pz_ids interleaved; /* the tasks during whose calls the thread ran something else */
};

/* In the first replay, these note a call's begin and its end. `task` is its PZ_TASK record or NULL.
 * They return false if memory runs out. */
bool pz_spawns_note_begin(struct pz_spawns *spawns, uint64_t id, const uint64_t *task);
bool pz_spawns_note_end(struct pz_spawns *spawns, const struct pz_replayed_call *call,
                        bool in_order);

/* Whether a task is a *job*: it has no name, and had its thread to itself. Its calls then belong on
 * the thread's track. */
bool pz_spawns_is_job(const struct pz_spawns *spawns, const uint64_t *task);

/* The id of the arrows that start at a call, or 0 if none does. */
uint64_t pz_spawns_arrows_from(const struct pz_spawns *spawns, const struct pz_trace *trace,
                               uint64_t id);

void pz_spawns_free(struct pz_spawns *spawns);

#endif
