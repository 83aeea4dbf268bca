/* The events of PERF_EVENT_NAMES, counted on every OpenMP thread during a region. As in DynoGraph,
 * the list is cut into slices of PERF_GROUP_SIZE, and the `trial` attribute picks one slice. */
#ifndef PZ_REGION_EVENTS_H
#define PZ_REGION_EVENTS_H

#include <stddef.h>
#include <stdint.h>

void pz_region_events_start(int64_t trial, size_t threads);

void pz_region_events_stop(void);

/* Calls `report` with each event's array by thread, and then with MUX, which says whether any was
 * multiplexed. The values are JSON text. */
void pz_region_events_report(void (*report)(const char *key, const char *json));

#endif
