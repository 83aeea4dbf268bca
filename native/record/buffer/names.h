/* The process's strings and zones, each of which has a number for records to use. They outlive a
 * recording, so each new file defines them all again. private.h has the functions that add to
 * them. */
#ifndef PZ_RECORD_NAMES_H
#define PZ_RECORD_NAMES_H

#include "record/private.h"

/* The zone of task calls, or 0 until there has been one. It is read and written whole. */
extern PZ_HIDDEN uint32_t pz_task_call_zone;

static inline bool pz_is_task_call_zone(uint32_t zone)
{
    return zone && zone == pz_load(&pz_task_call_zone);
}

/* Both tables go by zone. They are written under the lock, and a begin reads them without it.
 * The first says that the zone's calls are not recorded. The second has its name if it is a
 * simulator's region of interest, and otherwise NULL. */
extern PZ_HIDDEN bool pz_zone_left_out[PZ_MAX_ZONES];
extern PZ_HIDDEN const char *pz_zone_of_interest[PZ_MAX_ZONES];

/* ---- The rest need the lock. ---- */

/* Whether the string with that id is this text. */
bool pz_string_is(uint32_t id, const char *text);

const char *pz_zone_name(uint32_t zone);

/* Defines every string and zone in a new file. Unless `patterns` is empty, the zones that match
 * none of them are left out, now and later. The patterns are borrowed. */
void pz_define_all_names(const char *patterns);

#endif
