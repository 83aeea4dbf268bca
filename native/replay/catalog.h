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
    uint32_t events;
    uint64_t off_cpu_events; /* a bit for each event with that role */
    uint64_t sampled_events; /* and with that flag */
    bool omits;              /* some zone */
};

/* Takes one definition on trust. False without memory. */
bool pz_catalog_add(struct pz_catalog *catalog, const uint64_t *at);

/* Takes the definitions that pass their checksums. False without memory. */
bool pz_catalog_add_block(struct pz_catalog *catalog, const uint64_t *words);

/* NULL if there is none. */
const struct pz_definition *pz_catalog_find(const struct pz_catalog *catalog, enum pz_kind kind,
                                            uint32_t id);

/* A number that zones of one name share: its string, and these. */
enum { PZ_NO_NAME = PZ_MAX_ID + 1, PZ_GPU_NAME = 2 * PZ_NO_NAME };
uint32_t pz_catalog_name_of(const struct pz_catalog *catalog, uint32_t zone);

void pz_catalog_free(struct pz_catalog *catalog);

#endif
