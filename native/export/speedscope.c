/* Writes speedscope's file format. Each track is an "evented" profile, which has to be in one
 * piece. So the tracks' bytes are kept apart, and the code that writes the file puts them in
 * order. */

#include "export/trace.h"

enum { PIECE_BYTES = 16384 };

static void keep_process_name(struct pz_trace *trace, struct pz_label name)
{
    pz_add_json(&trace->scratch, name.text, name.size);
}

/* Returns one more than the name's index in speedscope's list of names, or 0 on failure. */
static uintptr_t number_of(struct pz_trace *trace, struct pz_label name)
{
    uintptr_t number = (uintptr_t)pz_map_get(&trace->labels, name.number);
    if (number || trace->failed)
        return number;
    /* Only frames have names that are used once. With one name for all, speedscope adds them up. */
    struct pz_label listed = name.number ? name : (struct pz_label){"Frame", strlen("Frame"), 0};
    number = (uintptr_t)trace->list_name(trace, listed) + 1;
    trace->failed = !number || !pz_map_put(&trace->labels, name.number, (void *)number);
    return number;
}

static void add_event(struct pz_trace *trace, const struct pz_slice *slice, char type,
                      uint64_t time_ns)
{
    struct pz_track *track = slice->track;
    struct pz_bytes *out = &track->pending;
    if (track->has_slices) {
        pz_add_literal(out, ",");
    } else {
        track->first_ns = time_ns;
        pz_add_literal(out, "{\"type\":\"evented\",\"unit\":\"nanoseconds\",\"events\":[");
    }
    track->has_slices = true;
    track->last_ns = time_ns;
    pz_add_literal(out, "\n{\"type\":\"");
    pz_add_bytes(out, &type, 1);
    pz_add_literal(out, "\",\"frame\":");
    pz_add_decimal(out, number_of(trace, slice->name) - 1);
    pz_add_literal(out, ",\"at\":");
    pz_add_decimal(out, time_ns);
    pz_add_literal(out, "}");
    pz_trace_flush(trace, track->number, out, PIECE_BYTES);
}

static void begin(struct pz_trace *trace, const struct pz_slice *slice)
{
    add_event(trace, slice, 'O', slice->start_ns);
}

static void end(struct pz_trace *trace, const struct pz_slice *slice, const struct pz_arg *args,
                size_t count)
{
    (void)args, (void)count;
    add_event(trace, slice, 'C', slice->end_ns);
}

static void close_track(struct pz_trace *trace, struct pz_track *track)
{
    struct pz_bytes *out = &track->pending;
    if (!track->has_slices)
        return;
    pz_add_literal(out, "],\"startValue\":");
    pz_add_decimal(out, track->first_ns);
    pz_add_literal(out, ",\"endValue\":");
    pz_add_decimal(out, track->last_ns);
    pz_add_literal(out, ",\"name\":\"");
    pz_add_json(out, track->name.held.items, track->name.held.count);
    pz_add_literal(out, " of ");
    pz_add_bytes(out, trace->scratch.held.items, trace->scratch.held.count);
    pz_add_literal(out, "\"}");
    pz_trace_flush(trace, track->number, out, 1);
}

const struct pz_trace_format pz_speedscope = {
    .process = keep_process_name, .begin = begin, .end = end, .close = close_track};
