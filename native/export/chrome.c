/* Writes Chrome's Trace Event Format. Every event starts with a comma, which the code that joins
 * the processes' parts drops from the first. A track that is not a thread gets a made-up thread
 * id. */

#include "export/trace.h"

enum { PAST_REAL_TIDS = 1 << 22 }; /* Linux's PID_MAX_LIMIT */

/* A time from before the trace's start has wrapped around, and is written as negative. */
static void add_microseconds(struct pz_bytes *out, uint64_t ns)
{
    if (pz_unlikely(ns > INT64_MAX)) {
        pz_add_literal(out, "-");
        ns = -ns;
    }
    pz_add_decimal(out, ns / 1000);
    char fraction[] = {'.', (char)('0' + ns / 100 % 10), (char)('0' + ns / 10 % 10),
                       (char)('0' + ns % 10)};
    pz_add_bytes(out, fraction, sizeof fraction);
}

static void start_event(struct pz_trace *trace, const struct pz_track *track)
{
    pz_add_literal(&trace->bytes, ",\n{\"pid\":");
    pz_add_decimal(&trace->bytes, trace->pid);
    if (track) {
        pz_add_literal(&trace->bytes, ",\"tid\":");
        bool is_made_up = !track->tid && track->number;
        pz_add_decimal(&trace->bytes, is_made_up ? PAST_REAL_TIDS + track->number : track->tid);
    }
}

static void name_process(struct pz_trace *trace, struct pz_label name)
{
    start_event(trace, NULL);
    pz_add_literal(&trace->bytes, ",\"ph\":\"M\",\"name\":\"process_name\",\"args\":{\"name\":\"");
    pz_add_json(&trace->bytes, name.text, name.size);
    pz_add_literal(&trace->bytes, "\"}}");
}

static void name_track(struct pz_trace *trace, struct pz_track *track)
{
    start_event(trace, track);
    pz_add_literal(&trace->bytes, ",\"ph\":\"M\",\"name\":\"thread_name\",\"args\":{\"name\":\"");
    pz_add_json(&trace->bytes, track->name.held.items, track->name.held.count);
    pz_add_literal(&trace->bytes, "\"}}");
}

static void start_slice(struct pz_trace *trace, const struct pz_slice *slice, uint64_t flow_id)
{
    struct pz_bytes *out = &trace->bytes;
    start_event(trace, slice->track);
    pz_add_literal(out, ",\"ph\":\"X\",\"ts\":");
    add_microseconds(out, slice->start_ns);
    pz_add_literal(out, ",\"dur\":");
    add_microseconds(out, slice->end_ns - slice->start_ns);
    if (flow_id) {
        pz_add_literal(out, ",\"bind_id\":\"");
        pz_add_decimal(out, flow_id);
        pz_add_literal(out, "\"");
    }
    pz_add_literal(out, ",\"name\":\"");
    pz_add_json(out, slice->name.text, slice->name.size);
    pz_add_literal(out, "\"");
}

static void launch(struct pz_trace *trace, const struct pz_slice *slice)
{
    start_slice(trace, slice, slice->flow_id);
    pz_add_literal(&trace->bytes, ",\"flow_out\":true}");
}

/* A slice has one id for its flows. So if an arrow ends at it, its own start from a mark in it. */
static void mark_spawns(struct pz_trace *trace, const struct pz_slice *slice)
{
    static const char name[] = "spawns";
    launch(trace, &(struct pz_slice){.track = slice->track,
                                     .name = {name, sizeof name - 1, 0},
                                     .start_ns = slice->start_ns,
                                     .end_ns = pz_min(slice->start_ns + 1, slice->end_ns),
                                     .flow_id = slice->arrows_out});
}

/* Writes the whole slice as one "complete" event, which is why this format needs no `begin`. */
static void end(struct pz_trace *trace, const struct pz_slice *slice, const struct pz_arg *args,
                size_t count)
{
    struct pz_bytes *out = &trace->bytes;
    uint64_t flow_in = slice->flow_id ? slice->flow_id : slice->arrow_in;
    start_slice(trace, slice, flow_in ? flow_in : slice->arrows_out);
    if (flow_in)
        pz_add_literal(out, ",\"flow_in\":true");
    else if (slice->arrows_out)
        pz_add_literal(out, ",\"flow_out\":true");
    pz_add_literal(out, ",\"args\":{");
    for (size_t at = 0; at < count; at++) {
        const struct pz_arg *arg = &args[at];
        if (at)
            pz_add_literal(out, ",");
        pz_add_literal(out, "\"");
        if (arg->is_tag)
            pz_add_literal(out, "tag.");
        pz_add_json(out, arg->key.text, arg->key.size);
        pz_add_literal(out, "\":");
        pz_add_json_value(out, arg->type, arg->bits, arg->text);
    }
    pz_add_literal(out, "}}");
    if (flow_in && slice->arrows_out)
        mark_spawns(trace, slice);
}

const struct pz_trace_format pz_chrome = {
    .process = name_process, .track = name_track, .end = end, .launch = launch};
