/* The places where resolve.c looks a name up, each of which fills in the event if it knows it. */
#ifndef PZ_EVENT_SOURCES_H
#define PZ_EVENT_SOURCES_H

#include "events/event.h"

/* With PZ_NAME_BAD, the name is recognised but malformed, and the error says how. */
enum pz_lookup { PZ_NAME_UNKNOWN, PZ_NAME_FOUND, PZ_NAME_BAD };

/* Finds the kernel's own hardware, software and cache events, under any of their spellings. */
bool pz_find_generic(struct pz_event *event, const char *name);

/* Gives the generic event at that place in their list, or returns false past the end. An event that
 * counts nothing has an empty name. */
bool pz_generic_at(struct pz_event *event, size_t number);

bool pz_find_resource(struct pz_event *event, const char *name);

/* Finds an event that is written as `pmu/term=value,.../`. `text` must contain a slash. */
enum pz_lookup pz_find_terms(struct pz_event *event, const char *text, struct pz_error *error);

/* Finds a name that some PMU lists in sysfs. */
bool pz_find_listed(struct pz_event *event, const char *name);

/* Adds the encoding of a name that this PMU lists, and leaves the event's own name as it is. */
bool pz_find_listed_by(struct pz_event *event, const char *pmu, const char *name);

/* Finds `subsystem:name`. If tracefs cannot be read, any name of that shape is found, but with a
 * problem and no encoding. */
bool pz_find_tracepoint(struct pz_event *event, const char *name);

/* These find the vendors' own names. libpfm4 is not loaded, nor perf run, until it is needed. */
enum pz_lookup pz_find_in_libpfm(struct pz_event *event, const char *name, struct pz_error *error);
bool pz_find_in_perf(struct pz_event *event, const char *name);

/* Whether text from the user can be put in a path in sysfs or tracefs, as one plain file name. */
bool pz_is_file_name(const char *text);

#endif
