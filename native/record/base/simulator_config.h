/* Which simulator the process runs in, if any, and which zones are its regions of interest. Both
 * are set once, as the library is loaded. calls/simulator.h sends the simulator its messages. */
#ifndef PZ_RECORD_SIMULATOR_CONFIG_H
#define PZ_RECORD_SIMULATOR_CONFIG_H

#include <stdbool.h>
#include <stdint.h>

#include "support/compiler.h"

enum pz_simulator { PZ_NO_SIMULATOR, PZ_GEM5, PZ_SNIPER, PZ_SDE, PZ_PIN, PZ_CALLGRIND };

/* While there is a simulator, no probe takes the fast path. This is a plain variable because it is
 * read inside regions, where the simulator counts every instruction. */
extern PZ_HIDDEN enum pz_simulator pz_simulator;

/* Keeps a copy of `region_patterns`. Without memory for that, it sets no simulator. */
void pz_simulator_configure(enum pz_simulator simulator, const char *region_patterns);

/* Whether that zone is a region of interest. With no PERFZONE_ROI, DynoGraph's regions are. */
bool pz_simulator_wants(const char *name, bool is_dynograph_region);

/* Whether this thread is in a region that Callgrind is counting. The recorder then reads no clock
 * or counter, since what it does with those depends on the scheduler and would make the counts
 * vary. So zones inside the region are left out, and the recorder's own work there is not measured.
 */
bool pz_simulator_is_counting(void);
void pz_simulator_set_counting(bool is_counting);

/* The events that Callgrind's dumps provide. They have the slots before the last. */
enum { PZ_SIMULATED_EVENTS = 4 };
extern PZ_HIDDEN const char *const pz_simulated_events[PZ_SIMULATED_EVENTS];

/* How many of those this process records: all or none. */
uint32_t pz_simulated_event_count(void);

#endif
