/* A file's definitions: the strings, zones and events that its records refer to by number. */
#ifndef PZ_CATALOG_H
#define PZ_CATALOG_H

#include "format/format.h"
#include "support/map.h"
#include "support/vector.h"

struct pz_definition {
    enum pz_kind kind;
    uint32_t id;
    struct pz_definition_record record;
    char text[];
};

/* Start from {0}. */
struct pz_catalog {
    struct pz_vector definitions; /* pointers, in the file's order */
    struct pz_map by_id;
    uint32_t events;           /* one more than the highest number of an event */
    uint64_t off_cpu_events;   /* a bit for each event with PZ_ROLE_OFF_CPU */
    uint64_t preempted_events; /* the same for PZ_ROLE_PREEMPTED */
    uint64_t sampled_events;   /* a bit for each event with PZ_EVENT_SAMPLED */
    uint32_t task_zone;        /* the one with PZ_ZONE_TASK, or 0 */
    bool omits;                /* some zone has a PZ_DEFINE_OMITTED */
    bool hides;                /* either of those is set */
};

/* Adds one definition without checking it. Returns false if memory runs out. */
bool pz_catalog_add(struct pz_catalog *catalog, const uint64_t *at);

/* Adds the definitions that pass their checksums. Returns false if memory runs out. */
bool pz_catalog_add_words(struct pz_catalog *catalog, const uint64_t *words, size_t count);

/* Returns the latest definition of that kind and id, or NULL if there is none. */
const struct pz_definition *pz_catalog_find(const struct pz_catalog *catalog, enum pz_kind kind,
                                            uint32_t id);

/* The id of the string with that text, or PZ_NO_NAME. */
uint32_t pz_catalog_find_string(const struct pz_catalog *catalog, const char *text);

/* Whether a call of this zone is a *task call*, which stands for a whole spawned task. */
static inline bool pz_is_task_zone(const struct pz_catalog *catalog, uint32_t zone)
{
    return catalog->task_zone && zone == catalog->task_zone;
}

/* Returns a number that the zones of one name and kind share: the id of the name's string, with
 * PZ_GPU_NAME added for a GPU zone and PZ_AUTOMATIC_NAME for the garbage collector's. A zone that
 * is not defined gets its own id, with PZ_NO_NAME. */
enum {
    PZ_NO_NAME = PZ_MAX_ID + 1,
    PZ_GPU_NAME = 2 * PZ_NO_NAME,
    PZ_AUTOMATIC_NAME = 4 * PZ_NO_NAME
};
uint32_t pz_catalog_name_of(const struct pz_catalog *catalog, uint32_t zone);

/* The string of a name from pz_catalog_name_of(), or 0 if it has none. */
static inline uint32_t pz_string_of_name(uint32_t name)
{
    return name & PZ_NO_NAME ? 0 : name & PZ_MAX_ID;
}

void pz_catalog_free(struct pz_catalog *catalog);

#endif
