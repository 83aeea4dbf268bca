/* Finds the calls that arrows start from, and the tasks that need no track of their own. */

#include "export/spawns.h"

bool pz_spawns_note_begin(struct pz_spawns *spawns, uint64_t id, const uint64_t *task)
{
    uint64_t spawner = task ? pz_task_in(task)->spawner : 0;
    if (spawner && !pz_ids_add(&spawns->spawners, spawner))
        return false;
    return pz_ids_add(&spawns->shown, id);
}

bool pz_spawns_note_end(struct pz_spawns *spawns, const struct pz_replayed_call *call,
                        bool in_order)
{
    bool ran_in_one_step =
        in_order && !call->state.steps && !(call->state.flags & (PZ_CALL_UNSEEN | PZ_CALL_BROKEN));
    return ran_in_one_step ? true : pz_ids_add(&spawns->interleaved, call->state.task);
}

bool pz_spawns_is_job(const struct pz_spawns *spawns, const uint64_t *task)
{
    const struct pz_task_record *record = pz_task_in(task);
    return !record->name_bytes && pz_ids_contain(&spawns->spawners, record->spawner) &&
           !pz_ids_contain(&spawns->interleaved, pz_arg_of(*task));
}

uint64_t pz_spawns_arrows_from(const struct pz_spawns *spawns, const struct pz_trace *trace,
                               uint64_t id)
{
    /* The ids are above those of a trace's `next_number`, and have at most 16 digits, as Perfetto
     * reads those of JSON as hexadecimal. Fibonacci hashing sets the processes far apart. */
    const uint64_t first = UINT64_C(1) << 52;
    if (!pz_ids_contain(&spawns->spawners, id) || !pz_ids_contain(&spawns->shown, id))
        return 0;
    return first + (id + trace->number * 0x9e3779b97f4a7c15u) % first;
}

void pz_spawns_free(struct pz_spawns *spawns)
{
    pz_ids_free(&spawns->shown);
    pz_ids_free(&spawns->spawners);
    pz_ids_free(&spawns->interleaved);
}
