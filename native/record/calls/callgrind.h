/* Brings a region's counts from Callgrind's dump into the recording. `perfzone run` starts
 * Valgrind, and says in _PERFZONE_CALLGRIND where the dumps go. */
#ifndef PZ_RECORD_CALLGRIND_H
#define PZ_RECORD_CALLGRIND_H

#include <stdint.h>

#include "support/compiler.h"

enum { PZ_SIMULATED_EVENTS = 4 };
extern PZ_HIDDEN const char *const pz_simulated_events[PZ_SIMULATED_EVENTS];

/* All of those, or none. They have the slots before the last. */
uint32_t pz_simulated_event_count(void);

/* Gives the newest dump to the innermost call, if it has that key, and removes the file. */
void pz_callgrind_record(uint64_t key);

#endif
