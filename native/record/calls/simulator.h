/* Tells a simulator where the regions of interest begin and end. PERFZONE_SIMULATOR chooses it and
 * PERFZONE_ROI names them, as the library is loaded. One region is open at a time, in the process.
 */
#ifndef PZ_RECORD_SIMULATOR_H
#define PZ_RECORD_SIMULATOR_H

#include "record/base/thread.h"

enum pz_simulator { PZ_NO_SIMULATOR, PZ_GEM5, PZ_SNIPER, PZ_SDE, PZ_PIN, PZ_CALLGRIND };

/* While there is one, no edge takes the fast path. */
extern PZ_HIDDEN enum pz_simulator pz_simulator;

/* Lock held. */
void pz_simulator_choose(void);

/* Whether that zone is a region of interest. With no PERFZONE_ROI, DynoGraph's regions are. */
bool pz_simulator_wants(const char *name, bool is_dynograph_region);

/* The last thing before a region, and the first after it. The name must last until then. `key` is
 * the same for both, and `call_key` is that of the call which is to have any counts. */
void pz_simulator_enter(const char *name, uint64_t key);
void pz_simulator_leave(uint64_t key, uint64_t call_key);

/* Whether a zone is to be left out, as its edges would make the region's counts vary. */
bool pz_simulator_is_counting(void);

#endif
