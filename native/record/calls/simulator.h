/* Tells a simulator where the regions of interest begin and end. PERFZONE_SIMULATOR chooses the
 * simulator, and PERFZONE_ROI names the regions. The process has one region open at a time. */
#ifndef PZ_RECORD_SIMULATOR_H
#define PZ_RECORD_SIMULATOR_H

#include <stdbool.h>
#include <stdint.h>

/* Reads those two variables, as the library is loaded. Needs the lock. */
void pz_simulator_choose(void);

/* Call these as the last thing before a region, and the first after it. The name must stay valid in
 * between. `key` is the same for both, and `call_key` is that of the call which is to get the
 * simulator's counts. */
void pz_simulator_enter(const char *name, uint64_t key);
void pz_simulator_leave(uint64_t key, uint64_t call_key);

#endif
