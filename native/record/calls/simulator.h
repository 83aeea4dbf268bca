/* Tells a simulator where the regions of interest begin and end. PERFZONE_SIMULATOR chooses it and
 * PERFZONE_ROI names them, as the library is loaded. One region is open at a time, in the process.
 */
#ifndef PZ_RECORD_SIMULATOR_H
#define PZ_RECORD_SIMULATOR_H

#include <stdbool.h>
#include <stdint.h>

/* Lock held. */
void pz_simulator_choose(void);

/* The last thing before a region, and the first after it. The name must last until then. `key` is
 * the same for both, and `call_key` is that of the call which is to have any counts. */
void pz_simulator_enter(const char *name, uint64_t key);
void pz_simulator_leave(uint64_t key, uint64_t call_key);

/* Whether a zone is to be left out, as its edges would make the region's counts vary. */
bool pz_simulator_is_counting(void);

#endif
