/* Chrome's Trace Event Format. Every event starts with a comma, for whoever joins them to drop from
 * the first. A track that is not a thread passes for one. */

#include <math.h>
#include <stdio.h>

#include "export/trace.h"

enum { PAST_REAL_TIDS = 1 << 22 };

static void add_microseconds(struct pz_bytes *out, uint64_t ns)
{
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
        pz_add_decimal(&trace->bytes, track->tid ? track->tid : PAST_REAL_TIDS + track->number);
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

/* JSON has no NaN or infinity, so those are text. */
static void add_float(struct pz_bytes *out, uint64_t bits)
{
    char text[40];
    double number;
    memcpy(&number, &bits, sizeof number);
    int size = sprintf(text, isfinite(number) ? "%.15g" : "\"%g\"", number);
    if (isfinite(number) && strtod(text, NULL) != number)
        size = sprintf(text, "%.17g", number);
    if (strchr(text, ',')) /* in some locales */
        *strchr(text, ',') = '.';
    pz_add_bytes(out, text, (size_t)size);
}

static void add_value(struct pz_bytes *out, const struct pz_arg *arg)
{
    if (arg->type == PZ_TEXT) {
        pz_add_literal(out, "\"");
        pz_add_json(out, arg->text, arg->bits);
        pz_add_literal(out, "\"");
    } else if (arg->type == PZ_FLOAT) {
        add_float(out, arg->bits);
    } else if (arg->type == PZ_BOOL) {
        pz_add_bytes(out, arg->bits ? "true" : "false", arg->bits ? 4 : 5);
    } else if (arg->type == PZ_INT && arg->bits > INT64_MAX) {
        pz_add_literal(out, "-");
        pz_add_decimal(out, -arg->bits);
    } else {
        pz_add_decimal(out, arg->bits);
    }
}

static void start_slice(struct pz_trace *trace, const struct pz_slice *slice)
{
    struct pz_bytes *out = &trace->bytes;
    start_event(trace, slice->track);
    pz_add_literal(out, ",\"ph\":\"X\",\"ts\":");
    add_microseconds(out, slice->start_ns);
    pz_add_literal(out, ",\"dur\":");
    add_microseconds(out, slice->end_ns - slice->start_ns);
    if (slice->arrow) {
        pz_add_literal(out, ",\"bind_id\":\"");
        pz_add_decimal(out, slice->arrow);
        pz_add_literal(out, "\"");
    }
    pz_add_literal(out, ",\"name\":\"");
    pz_add_json(out, slice->name.text, slice->name.size);
    pz_add_literal(out, "\"");
}

static void end(struct pz_trace *trace, const struct pz_slice *slice, const struct pz_arg *args,
                size_t count)
{
    struct pz_bytes *out = &trace->bytes;
    start_slice(trace, slice);
    if (slice->arrow)
        pz_add_literal(out, ",\"flow_in\":true");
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
        add_value(out, arg);
    }
    pz_add_literal(out, "}}");
}

static void launch(struct pz_trace *trace, const struct pz_slice *slice)
{
    start_slice(trace, slice);
    pz_add_literal(&trace->bytes, ",\"flow_out\":true}");
}

const struct pz_trace_format pz_chrome = {
    .process = name_process, .track = name_track, .end = end, .launch = launch};
