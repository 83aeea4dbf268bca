/* Fills a stream's batches. */

#include "slices/stream.h"

#include <stddef.h>

enum { BATCH_BYTES = 2 << 20 };

bool pz_stream_flush(struct pz_stream *stream)
{
    bool ok = !stream->batch.count || stream->take(stream);
    stream->batch.count = 0;
    return ok;
}

static bool end(struct pz_tracker *tracker, struct pz_tracked *tracked,
                const struct pz_ending *ending)
{
    struct pz_stream *stream = (struct pz_stream *)tracker;
    if (!(tracked->roles & PZ_ZONE_HAS_VALUES) || !ending->is_finished ||
        !pz_is_in_scope(stream->scope, tracked))
        return true;
    int label = PZ_NO_LABEL;
    if (stream->classifier && tracked->value.type != PZ_NONE)
        label = pz_classify(stream->classifier, tracked->value);
    if (label < 0)
        return false;
    size_t row_bytes = pz_row_bytes(tracker->catalog);
    struct pz_streamed *streamed =
        pz_vector_extend(&stream->batch, 1, offsetof(struct pz_streamed, record) + row_bytes);
    if (!streamed)
        return false;
    streamed->bits = pz_is_number(tracked->value) ? tracked->value.bits : 0;
    streamed->type = tracked->value.type;
    streamed->label = (uint32_t)label;
    memcpy(&streamed->record, ending->row, row_bytes);
    return stream->batch.count < BATCH_BYTES || pz_stream_flush(stream);
}

void pz_stream_init(struct pz_stream *stream, const struct pz_catalog *catalog,
                    struct pz_subject subject, struct pz_spill *spill)
{
    *stream = (struct pz_stream){0};
    pz_tracker_init(&stream->tracker, catalog, subject, spill);
    stream->tracker.end = end;
    stream->tracker.makes_rows = true;
}

void pz_stream_free(struct pz_stream *stream)
{
    pz_vector_free(&stream->batch);
    pz_tracker_free(&stream->tracker);
}
