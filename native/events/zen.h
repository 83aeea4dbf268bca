/* The events of AMD's Zen cores, from a table that needs neither libpfm4 nor perf. */
#ifndef PZ_ZEN_H
#define PZ_ZEN_H

#include "events/sources.h"

/* Finds EVENT, or EVENT:MASK with any further masks, among those of that generation. A dot may
 * stand for a colon. PZ_NAME_BAD means that the generation has the event, but not with those
 * masks. */
enum pz_lookup pz_find_zen(struct pz_event *event, const char *name, int generation,
                           struct pz_error *error);

/* Whether some generation has this event, whatever follows its name. */
bool pz_is_zen_event(const char *name);

/* Returns a bit for each generation that has this event and its masks, with bit 1 for Zen 1. */
unsigned pz_zens_with(const char *name);

/* Calls `visit` for each event and mask of this CPU, if the table has it. */
void pz_list_zen_events(void (*visit)(const char *name, const char *description, void *visitor),
                        void *visitor);

/* The encoding of an event of the core's PMU. */
struct pz_encoding pz_zen_encoding(unsigned code, unsigned mask);

enum { PZ_NEWEST_ZEN = 5 };

#endif
