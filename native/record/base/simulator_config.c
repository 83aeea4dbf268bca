/* Holds the choice of simulator, for the layers that have to allow for one. */
#include "record/base/simulator_config.h"

#include <stdlib.h>
#include <string.h>

#include "record/base/patterns.h"
#include "record/base/simulator_markers.h"

/* These two are written once, as the library is loaded, and then read without the lock. */
enum pz_simulator pz_simulator;
static const char *wanted_regions;

static _Thread_local bool thread_is_counted;

bool pz_simulator_is_counting(void) { return pz_simulator == PZ_CALLGRIND && thread_is_counted; }
void pz_simulator_set_counting(bool is_counting) { thread_is_counted = is_counting; }

const char *const pz_simulated_events[PZ_SIMULATED_EVENTS] = {
    "simulated-instructions", "simulated-l1-misses", "simulated-cache-misses",
    "simulated-branch-misses"};

void pz_simulator_configure(enum pz_simulator simulator, const char *region_patterns)
{
    wanted_regions = strdup(region_patterns);
    if (wanted_regions)
        pz_simulator = simulator;
}

bool pz_simulator_wants(const char *name, bool is_dynograph_region)
{
    if (!pz_simulator)
        return false;
    return *wanted_regions ? pz_name_matches(name, 0, wanted_regions) : is_dynograph_region;
}

uint32_t pz_simulated_event_count(void)
{
    bool has_dumps = pz_simulator == PZ_CALLGRIND && secure_getenv("_PERFZONE_CALLGRIND") &&
                     pz_valgrind(PZ_VALGRIND_IS_RUNNING, NULL);
    return has_dumps ? PZ_SIMULATED_EVENTS : 0;
}
