/* PERF_EVENT_NAMES, counted on every OpenMP thread during a region. A trial has one slice of them.
 */
#ifndef PZ_REGION_EVENTS_H
#define PZ_REGION_EVENTS_H

#include <stddef.h>
#include <stdint.h>

void pz_region_events_start(int64_t trial, size_t threads);

void pz_region_events_stop(void);

/* Tells each event's array by thread, and then MUX, as JSON. */
void pz_region_events_tell(void (*tell)(const char *key, const char *json));

#endif
