/* A sink that hands over the finished calls of some zones, a bounded batch at a time, each with its
 * own value of the subject. They come in the order in which they end. */
#ifndef PZ_STREAM_H
#define PZ_STREAM_H

#include "slices/classifier.h"
#include "slices/tracker.h"

/* perfzone/recording/streams.py describes this to NumPy. */
struct pz_streamed {
    uint64_t bits; /* of a number */
    uint32_t type, label;
    struct pz_row_record record; /* its events follow */
};

struct pz_stream {
    struct pz_tracker tracker;

    /* These are for the caller to fill in. `take` returns false on failure. */
    struct pz_call_scope scope;
    struct pz_classifier *classifier; /* may be NULL */
    bool (*take)(struct pz_stream *);

    struct pz_vector batch; /* it counts bytes */
};

void pz_stream_init(struct pz_stream *stream, const struct pz_catalog *catalog,
                    struct pz_subject subject, struct pz_spill *spill);

/* Hands over what is in the batch, if anything. Call it once the replay is over. */
bool pz_stream_flush(struct pz_stream *stream);

void pz_stream_free(struct pz_stream *stream);

#endif
