/* Brings a region's counts from Callgrind's dump into the recording. `perfzone run` starts
 * Valgrind, and says in _PERFZONE_CALLGRIND where the dumps go. */
#ifndef PZ_RECORD_CALLGRIND_H
#define PZ_RECORD_CALLGRIND_H

#include <stdint.h>

/* Gives the newest dump to the innermost call, if it has that key, and removes the file. */
void pz_callgrind_record(uint64_t key);

#endif
