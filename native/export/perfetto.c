/* Writes Perfetto's protobuf format, in which a Trace is its packets, end to end. The field
 * numbers are those of protos/perfetto/trace/perfetto_trace.proto. Each process is one sequence
 * of packets. */

#include "export/trace.h"
#include "support/varint.h"

enum wire { VARINT, FIXED64, NESTED };

/* Trace */
enum { TRACE_PACKET = 1 };

/* TracePacket, and the values of its FLAGS */
enum { TIMESTAMP = 8, SEQUENCE = 10, TRACK_EVENT = 11, INTERNED = 12, FLAGS = 13, DESCRIPTOR = 60 };
enum { STATE_CLEARED = 1, NEEDS_STATE = 2 };

/* TrackDescriptor */
enum { UUID = 1, TRACK_NAME = 2, PROCESS = 3, THREAD = 4, PARENT_UUID = 5 };

/* ProcessDescriptor and ThreadDescriptor */
enum { PID = 1, TID = 2, THREAD_NAME = 5, PROCESS_NAME = 6 };

/* TrackEvent, and the values of its TYPE */
enum {
    ANNOTATION = 4,
    LEGACY_EVENT = 6,
    TYPE = 9,
    NAME_IID = 10,
    TRACK_UUID = 11,
    NAME = 23,
    FLOW = 47,
    FLOW_END = 48
};
enum event_type { SLICE_BEGIN = 1, SLICE_END, INSTANT };

/* TrackEvent.LegacyEvent, and a value of its FLOW_DIRECTION */
enum { BIND_ID = 8, FLOW_DIRECTION = 13 };
enum { FLOW_IN = 1 };

/* DebugAnnotation */
enum { KEY_IID = 1, BOOL_VALUE, UINT_VALUE, INT_VALUE, DOUBLE_VALUE, STRING_VALUE };

/* InternedData, and an entry in either of its tables */
enum table { EVENT_NAMES = 2, ANNOTATION_NAMES = 3 };
enum { IID = 1, INTERNED_NAME = 2 };

static void add_field(struct pz_bytes *out, unsigned field, enum wire wire, uint64_t number)
{
    uint8_t bytes[16] = {0};
    size_t size = pz_encode_varint(bytes, field << 3 | wire);
    if (wire == FIXED64) {
        memcpy(bytes + size, &number, sizeof number);
        size += sizeof number;
    } else {
        size += pz_encode_varint(bytes + size, number);
    }
    /* A copy of fixed size needs no call to memcpy(), so copy too much and take the excess back. */
    pz_add_bytes(out, bytes, sizeof bytes);
    if (!out->failed)
        out->held.count -= sizeof bytes - size;
}

/* Starts a nested message, leaving one byte for its length. Returns where its contents start. */
static size_t open_nested(struct pz_bytes *out, unsigned field)
{
    add_field(out, field, NESTED, 0);
    return out->held.count;
}

/* Fills in a nested message's length. If that takes more than one byte, the contents move up. */
static void close_nested(struct pz_bytes *out, size_t start)
{
    uint8_t length[PZ_MAX_VARINT_BYTES];
    size_t size = out->held.count - start;
    size_t extra_bytes = pz_encode_varint(length, size) - 1;
    pz_add_bytes(out, length, extra_bytes);
    if (out->failed)
        return;
    char *contents = (char *)out->held.items + start;
    if (extra_bytes)
        memmove(contents + extra_bytes, contents, size);
    memcpy(contents - 1, length, extra_bytes + 1);
}

static void add_string(struct pz_bytes *out, unsigned field, bool is_tag, const char *text,
                       size_t size)
{
    size_t string = open_nested(out, field);
    if (is_tag)
        pz_add_literal(out, "tag.");
    pz_add_utf8(out, text, size);
    close_nested(out, string);
}

static size_t open_packet(struct pz_trace *trace, unsigned flags)
{
    size_t packet = open_nested(&trace->bytes, TRACE_PACKET);
    /* Sequence 1 is reserved for Perfetto's own tracing service. */
    add_field(&trace->bytes, SEQUENCE, VARINT, trace->number + 1);
    add_field(&trace->bytes, FLAGS, VARINT, flags);
    return packet;
}

static void name_process(struct pz_trace *trace, struct pz_label name)
{
    struct pz_bytes *out = &trace->bytes;
    size_t packet = open_packet(trace, STATE_CLEARED);
    size_t descriptor = open_nested(out, DESCRIPTOR);
    add_field(out, UUID, VARINT, trace->number);
    size_t process = open_nested(out, PROCESS);
    add_field(out, PID, VARINT, trace->pid);
    add_string(out, PROCESS_NAME, false, name.text, name.size);
    close_nested(out, process);
    close_nested(out, descriptor);
    close_nested(out, packet);
}

static void name_track(struct pz_trace *trace, struct pz_track *track)
{
    struct pz_bytes *out = &trace->bytes;
    size_t packet = open_packet(trace, 0);
    size_t descriptor = open_nested(out, DESCRIPTOR);
    add_field(out, UUID, VARINT, track->number);
    if (track->tid) {
        size_t thread = open_nested(out, THREAD);
        add_field(out, PID, VARINT, trace->pid);
        add_field(out, TID, VARINT, track->tid);
        add_string(out, THREAD_NAME, false, track->name.held.items, track->name.held.count);
        close_nested(out, thread);
    } else {
        add_field(out, PARENT_UUID, VARINT, trace->number);
        add_string(out, TRACK_NAME, false, track->name.held.items, track->name.held.count);
    }
    close_nested(out, descriptor);
    close_nested(out, packet);
}

/* Defines a name, in a packet of its own, the first time that it is used. */
static void intern(struct pz_trace *trace, enum table table, struct pz_label name, bool is_tag)
{
    struct pz_bytes *out = &trace->bytes;
    uint64_t key = name.number << 2 | table;
    if (!name.number || pz_map_get(&trace->labels, key))
        return;
    trace->failed |= !pz_map_put(&trace->labels, key, trace);
    size_t packet = open_packet(trace, NEEDS_STATE);
    size_t data = open_nested(out, INTERNED);
    size_t entry = open_nested(out, table);
    add_field(out, IID, VARINT, name.number);
    add_string(out, INTERNED_NAME, is_tag, name.text, name.size);
    close_nested(out, entry);
    close_nested(out, data);
    close_nested(out, packet);
}

static void add_annotation(struct pz_bytes *out, const struct pz_arg *arg)
{
    static const unsigned fields[] = {[PZ_BOOL] = BOOL_VALUE,
                                      [PZ_INT] = INT_VALUE,
                                      [PZ_UINT] = UINT_VALUE,
                                      [PZ_FLOAT] = DOUBLE_VALUE};
    size_t annotation = open_nested(out, ANNOTATION);
    add_field(out, KEY_IID, VARINT, arg->key.number);
    if (arg->type == PZ_TEXT)
        add_string(out, STRING_VALUE, false, arg->text, arg->bits);
    else
        add_field(out, fields[arg->type], arg->type == PZ_FLOAT ? FIXED64 : VARINT, arg->bits);
    close_nested(out, annotation);
}

/* Unlike FLOW_END, this leaves the flow open for the spawner's other tasks. */
static void add_arrow_in(struct pz_bytes *out, uint64_t id)
{
    size_t legacy = open_nested(out, LEGACY_EVENT);
    add_field(out, BIND_ID, VARINT, id);
    add_field(out, FLOW_DIRECTION, VARINT, FLOW_IN);
    close_nested(out, legacy);
}

static void add_event(struct pz_trace *trace, const struct pz_slice *slice, enum event_type type,
                      const struct pz_arg *args, size_t count)
{
    struct pz_bytes *out = &trace->bytes;
    size_t packet = open_packet(trace, NEEDS_STATE);
    add_field(out, TIMESTAMP, VARINT, type == SLICE_END ? slice->end_ns : slice->start_ns);
    size_t event = open_nested(out, TRACK_EVENT);
    add_field(out, TYPE, VARINT, type);
    add_field(out, TRACK_UUID, VARINT, slice->track->number);
    if (type != SLICE_END) {
        if (slice->name.number)
            add_field(out, NAME_IID, VARINT, slice->name.number);
        else
            add_string(out, NAME, false, slice->name.text, slice->name.size);
        if (slice->flow_id)
            add_field(out, type == INSTANT ? FLOW : FLOW_END, FIXED64, slice->flow_id);
        if (slice->arrows_out)
            add_field(out, FLOW, FIXED64, slice->arrows_out);
        if (slice->arrow_in)
            add_arrow_in(out, slice->arrow_in);
    }
    for (size_t at = 0; at < count; at++)
        add_annotation(out, &args[at]);
    close_nested(out, event);
    close_nested(out, packet);
}

static void begin(struct pz_trace *trace, const struct pz_slice *slice)
{
    intern(trace, EVENT_NAMES, slice->name, false);
    add_event(trace, slice, SLICE_BEGIN, NULL, 0);
}

static void end(struct pz_trace *trace, const struct pz_slice *slice, const struct pz_arg *args,
                size_t count)
{
    for (size_t at = 0; at < count; at++)
        intern(trace, ANNOTATION_NAMES, args[at].key, args[at].is_tag);
    add_event(trace, slice, SLICE_END, args, count);
}

static void launch(struct pz_trace *trace, const struct pz_slice *slice)
{
    add_event(trace, slice, INSTANT, NULL, 0);
}

const struct pz_trace_format pz_perfetto = {
    .process = name_process, .track = name_track, .begin = begin, .end = end, .launch = launch};
