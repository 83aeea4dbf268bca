/* A sink that writes calls as the slices of a trace. The file is replayed into it twice, for the
 * reason given in tracks.h. Its memory grows by no more than a few bits for each call. */
#ifndef PZ_TIMELINE_H
#define PZ_TIMELINE_H

#include "export/args.h"
#include "export/spawns.h"
#include "export/tracks.h"
#include "replay/reader.h"

struct pz_timeline {
    struct pz_sink sink;
    struct pz_tracks tracks;
    struct pz_spawns spawns;
    struct pz_args args;
    uint64_t slices; /* how many calls have been written */

    struct pz_pool calls;           /* the open ones */
    struct pz_vector from_snapshot; /* a snapshot's calls, while it loads */
};

/* The caller then fills in the events to show, in `args`. */
void pz_timeline_init(struct pz_timeline *timeline, const struct pz_catalog *catalog);

/* Goes from the first replay to the second, and writes the process's name. */
void pz_timeline_start(struct pz_timeline *timeline, const struct pz_replay *first,
                       struct pz_trace *trace, struct pz_label name);

/* Writes a slice for each finished frame that overlaps the span. Returns false, with errno set, if
 * the file cannot be read. */
bool pz_timeline_add_frames(struct pz_timeline *timeline, struct pz_reader *reader,
                            struct pz_window span);

/* Writes what is left, and frees the timeline and the trace's buffers. */
void pz_timeline_free(struct pz_timeline *timeline);

#endif
