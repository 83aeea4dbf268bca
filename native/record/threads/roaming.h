/* Where a roaming call (see PZ_KEY_ROAMING) meets its end, if the two are on different threads.
 *
 * Its thread leaves the call here as it parks it, and an end that does not find the call on its own
 * thread is left here too. Whichever comes second gets both, and writes the record. So, unlike a
 * cross-thread end, such an end is never overwritten, and a parked call needs nothing more of the
 * thread that began it.
 */
#ifndef PZ_RECORD_ROAMING_H
#define PZ_RECORD_ROAMING_H

#include "record/base/thread.h"

static inline bool pz_is_roaming(uint64_t key) { return (key & PZ_KEY_ROAMING) == PZ_KEY_ROAMING; }

/* `record` has the call's id, or else the time of its end. If the other half has been left, this
 * fills that in and returns true. */
bool pz_roaming_meet(const struct pz_thread *thread, uint64_t key,
                     struct pz_parked_end_record *record);

/* Whether an end is waiting for this call to be parked. */
bool pz_roaming_has_ended(uint64_t key);

/* Forgets them all, as a recording ends. Needs the lock. */
void pz_roaming_close(void);

#endif
