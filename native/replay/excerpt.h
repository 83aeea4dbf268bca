/* A sink that finds the calls of an *excerpt*, a part of a recording, so that a later replay can
 * see those alone. */
#ifndef PZ_EXCERPT_H
#define PZ_EXCERPT_H

#include "replay/replay.h"

/* An excerpt is either the calls that overlap a span of time, or some given calls with all that
 * they contain, spawn and launch. A call on another thread or on a GPU can come first in the file,
 * so the second kind is replayed until it stops growing. */
struct pz_excerpt {
    struct pz_sink sink;
    struct pz_window span; /* empty if the calls are given */

    /* Unless they are -1, these choose the GPU zones in place of the span. */
    int64_t first_frame, last_frame;

    struct pz_ids ids;      /* the given calls at first, and the whole excerpt in the end */
    struct pz_vector links; /* from a snapshot's calls to their parents, while it loads */
    bool has_grown;         /* some call was added to `ids` since this was last cleared */
};

void pz_excerpt_init(struct pz_excerpt *excerpt);

#endif
