/* A sink that finds which more blocks must be played, for the calls of interest to have their true
 * parents, depths and spawners though others are skipped.
 *
 * After skipped blocks, replay makes up the calls that it finds open. A call is *doubtful* if it is
 * made up, or began inside one that is. Each replay into this sink *traces* the doubtful calls that
 * matter, so that the next one plays the blocks in which they began. */
#ifndef PZ_ANCESTRY_H
#define PZ_ANCESTRY_H

#include "replay/skipping.h"

struct pz_ancestry {
    struct pz_sink sink;
    struct pz_skipping *skipping;
    struct pz_ids sure; /* the calls of interest that began without doubt, if there are tasks */
    bool has_doubts;    /* The latest replay was not enough. */
    bool lacks_lead_in; /* A call was resumed in a skipped block, and so its task is unknown. */
};

void pz_ancestry_init(struct pz_ancestry *ancestry, struct pz_skipping *skipping);

/* Whether the replay that has just ended must be followed by another, under a new plan. */
bool pz_ancestry_needs_replay(struct pz_ancestry *ancestry);

void pz_ancestry_free(struct pz_ancestry *ancestry);

#endif
