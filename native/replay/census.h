/* A sink that counts and samples the calls of some zones, in bounded memory. One census is given
 * all the files of a recording in turn, so that it is no larger for many processes than for one.
 *
 * A snapshot's rows are left to the reader, who takes them all.
 */
#ifndef PZ_CENSUS_H
#define PZ_CENSUS_H

#include "replay/sort_keys.h"
#include "replay/stratum.h"

enum { PZ_MOST_CENSUS_ZONES = 62, PZ_MOST_STRATA_OF_A_KIND = 1024 };

/* Why a call was left out. The first reason that applies is counted. */
enum pz_omission { PZ_NESTED, PZ_NOT_FINISHED, PZ_WEBSOCKET, PZ_NO_ITEMS, PZ_OMISSIONS };

/* The chosen calls, divided in one way. */
struct pz_strata {
    struct pz_vector all; /* pointers */
    struct pz_map by_key;
    struct pz_quota quota; /* of each */
    bool has_overflowed;   /* so that some calls are in none of them */
};

/* A *subject* is one of the zones that are counted. */
struct pz_census_zone {
    bool is_request; /* If so, its websockets are left out. */
    uint64_t omitted[PZ_OMISSIONS];
    uint64_t *unmet; /* for each criterion, the calls that it was the first to leave out */
    uint64_t begun;  /* in this file */

    struct pz_stratum *chosen;
    struct pz_stratum *unsifted; /* with those that were not chosen; NULL if none is asked for */
    struct pz_stratum *old;      /* chosen calls that began before the file's `recent_from_ns` */
    struct pz_strata groups, threads;
};

/* Where a file keeps one of the census's events. A slot that it lacks is -1. */
struct pz_event_slots {
    int32_t slot, lost_slot;
};

/* The caller fills in the first two parts, and the second again for each file. */
struct pz_census {
    struct pz_sink sink;

    size_t subject_count, criterion_count, event_count;
    struct pz_quota quota;
    uint64_t first_calls; /* of each subject in each process, which are all kept */
    bool by_group, by_thread;
    bool per_tag;
    int per_event; /* an index into the events, or -1 */

    uint32_t file;
    const struct pz_catalog *catalog;
    struct pz_map subjects_by_zone; /* pointers */
    const struct pz_ids *criteria;
    const struct pz_event_slots *slots;
    uint64_t recent_from_ns;
    struct pz_key_tracking tracking; /* but only its keys */

    struct pz_census_zone subjects[PZ_MOST_CENSUS_ZONES];
    struct pz_quota quota_of_unsifted;
    bool has_keys;
    double *events;                 /* of the latest call */
    uint32_t latest_zone;           /* that was looked up, */
    struct pz_census_zone *subject; /* and what was found */
};

void pz_census_init(struct pz_census *census);

/* These two return false if memory runs out. Call the first once the first part is filled in. */
bool pz_census_start(struct pz_census *census);
bool pz_census_close(struct pz_census *census);

/* Call this before each file is replayed. */
void pz_census_begin_file(struct pz_census *census);

void pz_census_free(struct pz_census *census);

#endif
