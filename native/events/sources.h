/* The places where resolve.c looks a name up, each of which fills in the event if it knows it. */
#ifndef PZ_EVENT_SOURCES_H
#define PZ_EVENT_SOURCES_H

#include "events/event.h"

enum pz_lookup { PZ_NAME_UNKNOWN, PZ_NAME_FOUND, PZ_NAME_BAD /* and the error says how */ };

/* The kernel's own hardware, software and cache events, under any of their spellings. */
bool pz_find_generic(struct pz_event *event, const char *name);

/* For listing them: false past the last. */
bool pz_generic_at(struct pz_event *event, size_t number);

/* `pmu/term=value,.../`, or a name that some PMU lists in sysfs. */
enum pz_lookup pz_find_terms(struct pz_event *event, const char *text, struct pz_error *error);
bool pz_find_listed(struct pz_event *event, const char *name);

bool pz_find_tracepoint(struct pz_event *event, const char *name);

/* Vendors' names. libpfm4 is loaded, and perf is run, only when it comes to them. */
enum pz_lookup pz_find_in_libpfm(struct pz_event *event, const char *name, struct pz_error *error);
bool pz_find_in_perf(struct pz_event *event, const char *name);

/* Adds an encoding, and decides the family from it. */
void pz_event_encode(struct pz_event *event, struct pz_encoding encoding);

#endif
