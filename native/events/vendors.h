/* Tells whose event a name is by its spelling, for names that no table of this machine has. */
#ifndef PZ_VENDORS_H
#define PZ_VENDORS_H

#include "events/event.h"

/* Whether some vendor spells its events so. Such a name is not a tracepoint. */
bool pz_is_spelled_by_a_vendor(const char *name);

/* Finds an event of another vendor's CPUs, or of another generation of Zen. It has a problem that
 * says so, and no encoding. */
bool pz_find_foreign(struct pz_event *event, const char *name);

#endif
