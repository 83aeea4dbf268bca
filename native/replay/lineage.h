/* A sink that finds what each call inherits from the calls that it is inside or was spawned by: the
 * values of the chosen tags, the route of its request or task, and the minute in which that began.
 *
 * A call may set a tag at any time, and a spawned call may come before its spawner in the file. So
 * a replay first gives each call a *link* to the one above it, and those are resolved afterwards.
 * The links that later blocks will need travel in a checkpoint. The replay must show task calls.
 * A false or NULL result means that memory ran out.
 */
#ifndef PZ_LINEAGE_H
#define PZ_LINEAGE_H

#include "replay/replay.h"
#include "replay/route_table.h"

enum { PZ_CHOSEN_TAGS = 2 };

/* A *label* is the number of a tag's value. These three stand for none in particular. */
enum { PZ_LABEL_UNSET, PZ_LABEL_OTHER, PZ_LABEL_UNKNOWN, PZ_FIRST_LABEL };

/* The places in a link's `labels`. */
enum {
    PZ_LINK_VALUES = 0,
    PZ_LINK_ROUTE = PZ_LINK_VALUES + PZ_CHOSEN_TAGS, /* and then the method */
    PZ_LINK_GIVEN = PZ_LINK_ROUTE + PZ_ROUTE_LABELS, /* the values that a spawned task has set */
    PZ_LINK_LABELS = PZ_LINK_GIVEN + PZ_CHOSEN_TAGS
};

enum pz_link_flag {
    PZ_LINK_RESOLVED = 1,
    PZ_LINK_FINISHED = 2, /* once it is resolved, this is said of its unit */
    PZ_LINK_OF_TASK_CALL = 4,
    PZ_LINK_SEEN = 8,    /* its call is known, and not only named by another */
    PZ_LINK_BEGUN = 16,  /* in the blocks of this replay */
    PZ_LINK_OPEN = 32,   /* in the checkpoint that is being saved */
    PZ_LINK_NEEDED = 64, /* by a call that is not in the history yet */
    PZ_LINK_ENDED = 128, /* its own call has finished */
};

struct pz_lineage {
    struct pz_sink sink;
    const struct pz_catalog *catalog;
    struct pz_service_names names;
    uint32_t keys[PZ_CHOSEN_TAGS]; /* each chosen tag's string, or PZ_NO_NAME */
    uint64_t wall_shift_ns;

    struct pz_vector links; /* pz_link_record */
    struct pz_map pages;    /* where the links of some consecutive ids are */
    uint64_t page_number;
    uint32_t *page; /* the latest that was used */

    struct pz_vector labels; /* a vector with a PZ_TAG for each, from PZ_FIRST_LABEL on */
    struct pz_map labels_by_hash;
    uint32_t label_counts[PZ_LINK_GIVEN];
    struct pz_map restored_labels;
};

/* `wall_shift_ns` takes a time to the wall clock. The caller then sets `keys`. */
void pz_lineage_init(struct pz_lineage *lineage, const struct pz_catalog *catalog,
                     uint64_t wall_shift_ns);

/* Call this after the replay. A link then has what its call inherits as well as its own. */
bool pz_lineage_resolve(struct pz_lineage *lineage);

/* A call's link, or else one that says that nothing is known of it. */
struct pz_link_record pz_lineage_of(struct pz_lineage *lineage, const struct pz_call_state *call);

/* Appends the minute of each call or task that was still going on when the replay ended. */
bool pz_lineage_list_open(const struct pz_lineage *lineage, struct pz_vector *minutes);

/* Finds or adds the label of some text, for a place in a link. Empty text is PZ_LABEL_UNSET. */
bool pz_lineage_label(struct pz_lineage *lineage, size_t place, const struct pz_route_label *text,
                      uint16_t *label);

/* The PZ_TAG of a label from PZ_FIRST_LABEL on. Its key means nothing. */
static inline const uint64_t *pz_lineage_value(const struct pz_lineage *lineage, size_t label)
{
    return pz_vector_at(&lineage->labels, struct pz_vector, label - PZ_FIRST_LABEL).items;
}

/* Appends the records that a checkpoint needs. `folded` is the replay that it is of, and `serials`
 * has those of the blocks that this was given. */
bool pz_lineage_save(struct pz_lineage *lineage, const struct pz_replay *folded,
                     const struct pz_map *serials, struct pz_vector *words);

void pz_lineage_free(struct pz_lineage *lineage);

#endif
