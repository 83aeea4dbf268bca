/* A thread's open calls, and how an end finds its begin among them.
 *
 * The recorded stack only ever changes at its top. When a call ends before others that began inside
 * it, those are parked: they stay open, in a list of their own, but get no more children.
 */
#ifndef PZ_RECORD_STACK_H
#define PZ_RECORD_STACK_H

#include "record/base/thread.h"

/* The end of a call, as it arrives. */
struct pz_ending {
    uint64_t key;
    uint32_t zone;
    enum pz_status status;
    uint32_t exception; /* the string that names it, or 0 */
    int64_t time_ns;    /* 0 for now. A cross-thread end has the time at which it happened. */
};

/* Grows the stack if need be, and returns whether one more call fits. */
bool pz_stack_make_room(struct pz_thread *thread);

/* Forgets every open call, for a new recording. */
void pz_stack_clear(struct pz_thread *thread);

/* Ends the call that `ending` names. Returns false if this thread has no such call. */
bool pz_stack_end(struct pz_thread *thread, const struct pz_ending *ending);

/* Takes the innermost call off the stack, and records that it is suspended. */
struct pz_open_call pz_stack_suspend(struct pz_thread *thread, enum pz_suspension how);

/* Keeps a suspended call for its end to find. */
void pz_stack_park(struct pz_thread *thread, struct pz_open_call call);

/* Parks the innermost calls, until the stack is this deep. */
void pz_stack_park_above(struct pz_thread *thread, size_t depth);

/* Parks the roaming calls, or only those that have ended elsewhere, and all that are inside them.
 */
void pz_stack_park_roaming(struct pz_thread *thread, bool only_ended);

/* Takes the parked call with this key out of the list. Returns false if there is none. */
bool pz_stack_unpark(struct pz_thread *thread, uint64_t key, struct pz_open_call *call);

/* For each zone, whether a call of it may end in a recording that did not see it begin. An end that
 * finds no begin is then no mistake of the program's. Any thread may set a flag, without the lock,
 * and none is ever cleared. */
extern PZ_HIDDEN bool pz_begun_unseen[PZ_MAX_ZONES];

/* It looks before it stores, so that threads do not contend for the cache line. */
PZ_INLINE void pz_note_begun_unseen(uint32_t zone)
{
    if (pz_unlikely(!pz_load(&pz_begun_unseen[zone])))
        pz_store(&pz_begun_unseen[zone], true);
}

#endif
