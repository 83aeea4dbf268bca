#include "export/timeline.h"

#include <inttypes.h>
#include <stdio.h>

#include "replay/row.h"
#include "replay/values.h"

enum { FLUSH_BYTES = 1 << 18 };

struct shown_call {
    struct pz_track_group *group;
    struct pz_nesting nesting;
    struct pz_slice slice;
    bool is_begun, is_cut_short;
    struct pz_vector values;
};

/* A snapshot lists its calls in no useful order. */
struct snapshotted {
    uint64_t thread, start_ns, depth;
    struct pz_records values;
    const struct pz_row_record *row; /* of one that has ended */
    struct pz_replayed_call *call;   /* or one that has not */
    struct shown_call *shown;
    struct snapshotted *outer;
};

/* Only a GPU zone can be from before the trace's start. */
static uint64_t on_trace_clock(const struct pz_trace *trace, uint64_t time_ns)
{
    return time_ns + trace->shift_ns > INT64_MAX ? 0 : time_ns + trace->shift_ns;
}

static bool flush(struct pz_trace *trace)
{
    pz_trace_flush(trace, 0, &trace->bytes, FLUSH_BYTES);
    return !trace->failed;
}

static struct shown_call *open_call(struct pz_timeline *timeline, struct pz_track_group *group,
                                    uint64_t id, uint32_t zone, uint64_t start_ns)
{
    struct pz_tracks *tracks = &timeline->tracks;
    struct shown_call *call = group ? pz_pool_take(&timeline->calls) : NULL;
    if (!call)
        return NULL;
    *call = (struct shown_call){.group = group};
    group->open_calls++;
    if (!tracks->trace)
        return pz_nesting_begin(tracks, group, &call->nesting, id, start_ns) ? call : NULL;
    call->slice.name = pz_zone_label(timeline->args.catalog, zone);
    call->slice.start_ns = on_trace_clock(tracks->trace, start_ns);
    call->is_cut_short = call->slice.start_ns != start_ns + tracks->trace->shift_ns;
    call->slice.track = pz_ids_contain(&tracks->overlapping, id)
                            ? pz_lane_take(tracks, group, call->slice.start_ns)
                            : &group->track;
    return call->slice.track ? call : NULL;
}

static void write_begin(struct pz_trace *trace, struct shown_call *call)
{
    if (trace && !call->is_begun && trace->format->begin)
        trace->format->begin(trace, &call->slice);
    call->is_begun = true;
}

/* A mark one nanosecond long can overlap no other slice in part. */
static bool write_launch(struct pz_timeline *timeline, struct shown_call *call,
                         const struct pz_launch_record *launch)
{
    struct pz_trace *trace = timeline->tracks.trace;
    uint64_t time_ns = on_trace_clock(trace, launch->time_ns);
    if (!trace->format->launch || !launch->time_ns || call->is_begun ||
        time_ns + 1 >= call->slice.start_ns)
        return true;
    struct pz_track_group *group =
        pz_track_group_of(&timeline->tracks, launch->thread, NULL, false);
    struct pz_bytes *name = &trace->scratch;
    name->held.count = 0;
    pz_add_literal(name, "launch ");
    pz_add_bytes(name, call->slice.name.text, call->slice.name.size);
    if (!group || name->failed)
        return false;
    call->slice.flow_id = trace->next_number++;
    trace->format->launch(trace, &(struct pz_slice){&group->track,
                                                    {name->held.items, name->held.count, 0},
                                                    time_ns,
                                                    time_ns + 1,
                                                    call->slice.flow_id});
    return true;
}

static bool add_value(struct pz_timeline *timeline, struct shown_call *call, const uint64_t *record)
{
    if (!timeline->tracks.trace)
        return true;
    bool ok = !pz_launch_in(record) || write_launch(timeline, call, pz_launch_in(record));
    return pz_values_add(&call->values, record) && ok;
}

static bool close_call(struct pz_timeline *timeline, struct shown_call *call,
                       const struct pz_row_record *row, uint64_t end_ns, bool in_order, bool yields)
{
    struct pz_tracks *tracks = &timeline->tracks;
    struct pz_trace *trace = tracks->trace;
    bool ok;
    if (trace) {
        struct pz_slice *slice = &call->slice;
        slice->end_ns = pz_max(on_trace_clock(trace, end_ns), slice->start_ns);
        ok = pz_args_describe(&timeline->args, row, pz_records_in(&call->values),
                              call->is_cut_short);
        write_begin(trace, call);
        trace->format->end(trace, slice, timeline->args.list.items, timeline->args.list.count);
        timeline->slices++;
        if (slice->track != &call->group->track)
            ok = pz_lane_give(tracks, call->group, slice->track, slice->end_ns) && ok;
        ok = flush(trace) && ok;
    } else {
        ok = pz_nesting_end(tracks, call->group, &call->nesting, end_ns, in_order, yields);
    }
    call->group->open_calls--;
    if (call->values.items)
        pz_vector_free(&call->values);
    pz_pool_give(&timeline->calls, call);
    return ok;
}

/* A GPU zone's begin is written once its launch has come, which is next. */
static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    (void)parent;
    struct pz_timeline *timeline = (struct pz_timeline *)sink;
    const uint64_t *task = thread->task_record.count ? thread->task_record.items : NULL;
    struct shown_call *shown = call->item =
        open_call(timeline, pz_track_group_of(&timeline->tracks, thread->index, task, false),
                  call->state.id, call->state.zone, call->state.start_ns);
    if (shown && !pz_is_queue(thread->index))
        write_begin(timeline->tracks.trace, shown);
    return shown &&
           (!timeline->tracks.trace ||
            pz_words_add(&shown->values, thread->attributes.items, thread->attributes.count));
}

static bool annotate(struct pz_sink *sink, struct pz_replayed_call *call, const uint64_t *record)
{
    struct pz_timeline *timeline = (struct pz_timeline *)sink;
    bool ok = call->item && add_value(timeline, call->item, record);
    if (ok)
        write_begin(timeline->tracks.trace, call->item);
    return ok;
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    struct pz_timeline *timeline = (struct pz_timeline *)sink;
    uint64_t words[sizeof(struct pz_row_record) / 8 + PZ_MAX_EVENTS];
    struct pz_row_record *row = (void *)words;
    if (timeline->tracks.trace) {
        pz_row_begin(row, timeline->args.catalog, &call->state);
        if (result->status != PZ_UNFINISHED)
            pz_row_end(row, timeline->args.catalog, thread, &call->state, result);
    }
    return call->item &&
           close_call(timeline, call->item, row, call->state.start_ns + result->duration_ns,
                      thread && thread->index == call->state.thread, call->state.yielded_ns);
}

static bool set_aside(struct pz_sink *sink, struct snapshotted call)
{
    struct snapshotted *place =
        pz_vector_push(&((struct pz_timeline *)sink)->from_snapshot, struct snapshotted);
    if (place)
        *place = call;
    return place;
}

static bool restore(struct pz_sink *sink, const uint64_t *at, struct pz_records values)
{
    const struct pz_row_record *row =
        pz_payload(at, pz_row_bytes(((struct pz_timeline *)sink)->args.catalog));
    return pz_kind_of(*at) != PZ_SNAPSHOT_ROW || !row ||
           set_aside(sink, (struct snapshotted){(uint64_t)row->thread, (uint64_t)row->start_ns,
                                                (uint64_t)row->depth, values, .row = row});
}

static bool restore_open_call(struct pz_sink *sink, struct pz_replayed_call *call, uint64_t node,
                              struct pz_records values)
{
    (void)node;
    return set_aside(sink, (struct snapshotted){call->state.thread, call->state.start_ns,
                                                call->state.depth, values, .call = call});
}

static int by_thread_start_and_depth(const void *left, const void *right)
{
    const struct snapshotted *a = left, *b = right;
    if (a->thread != b->thread)
        return a->thread < b->thread ? -1 : 1;
    if (a->start_ns != b->start_ns)
        return a->start_ns < b->start_ns ? -1 : 1;
    return (a->depth > b->depth) - (a->depth < b->depth);
}

static bool open_from_snapshot(struct pz_timeline *timeline, struct snapshotted *snapshotted)
{
    const struct pz_row_record *row = snapshotted->row;
    const uint64_t *task = NULL, *record;
    for (struct pz_records values = snapshotted->values; (record = pz_records_next(&values));)
        if (pz_kind_of(*record) == PZ_TASK && pz_is_valid_task(record))
            task = record;
    struct shown_call *shown = snapshotted->shown =
        open_call(timeline, pz_track_group_of(&timeline->tracks, snapshotted->thread, task, row),
                  row ? (uint64_t)row->call_id : snapshotted->call->state.id,
                  row ? (uint32_t)row->zone : snapshotted->call->state.zone, snapshotted->start_ns);
    if (!row)
        snapshotted->call->item = shown;
    bool ok = shown;
    while (ok && (record = pz_records_next(&snapshotted->values)))
        if (pz_launch_in(record) || pz_is_valid_value(record))
            ok = add_value(timeline, shown, record);
    if (ok)
        write_begin(timeline->tracks.trace, shown);
    return ok;
}

static uint64_t end_of(const struct snapshotted *kept)
{
    return kept->start_ns + (uint64_t)kept->row->duration_ns;
}

static bool snapshot_loaded(struct pz_sink *sink)
{
    struct pz_timeline *timeline = (struct pz_timeline *)sink;
    struct snapshotted *calls = timeline->from_snapshot.items, *inner = NULL;
    size_t count = timeline->from_snapshot.count;
    if (count)
        qsort(calls, count, sizeof *calls, by_thread_start_and_depth);
    bool ok = true;
    for (size_t at = 0; ok && at <= count; at++) {
        for (; inner && (at == count || inner->thread != calls[at].thread ||
                         end_of(inner) <= calls[at].start_ns);
             inner = inner->outer)
            ok = close_call(timeline, inner->shown, inner->row, end_of(inner), true, false) && ok;
        if (at < count && (ok = ok && open_from_snapshot(timeline, &calls[at])) && calls[at].row) {
            calls[at].outer = inner;
            inner = &calls[at];
        }
    }
    timeline->from_snapshot.count = 0;
    return ok;
}

void pz_timeline_init(struct pz_timeline *timeline, const struct pz_catalog *catalog)
{
    *timeline = (struct pz_timeline){.sink = {.begin = begin,
                                              .end = end,
                                              .annotate = annotate,
                                              .restore = restore,
                                              .restore_open_call = restore_open_call,
                                              .snapshot_loaded = snapshot_loaded},
                                     .args.catalog = catalog,
                                     .calls.item_bytes = sizeof(struct shown_call)};
}

void pz_timeline_start(struct pz_timeline *timeline, const struct pz_replay *first,
                       struct pz_trace *trace, struct pz_label name)
{
    pz_tracks_close(&timeline->tracks);
    timeline->tracks.trace = trace;
    timeline->tracks.first_replay = first;
    trace->number = trace->next_number++;
    trace->format->process(trace, name);
}

void pz_timeline_add_frames(struct pz_timeline *timeline, const struct pz_vector *frames,
                            struct pz_window span)
{
    struct pz_trace *trace = timeline->tracks.trace;
    struct pz_track track = {0};
    pz_add_literal(&track.name, "Frames");
    for (size_t at = 1; at < frames->count && flush(trace); at++) {
        const struct pz_frame_record *next = &pz_vector_at(frames, struct pz_frame_record, at),
                                     *frame = next - 1;
        if (frame->index + 1 != next->index || frame->start_ns >= span.to_ns ||
            next->start_ns <= span.from_ns)
            continue;
        if (!track.number)
            pz_track_open(trace, &track);
        char name[32];
        struct pz_slice slice = {&track,
                                 {name, (size_t)sprintf(name, "Frame %" PRIu64, frame->index), 0},
                                 on_trace_clock(trace, frame->start_ns),
                                 on_trace_clock(trace, next->start_ns),
                                 0};
        if (trace->format->begin)
            trace->format->begin(trace, &slice);
        trace->format->end(trace, &slice, NULL, 0);
    }
    pz_track_close(trace, &track);
}

void pz_timeline_free(struct pz_timeline *timeline)
{
    struct pz_trace *trace = timeline->tracks.trace;
    pz_tracks_close(&timeline->tracks);
    if (trace) {
        pz_trace_flush(trace, 0, &trace->bytes, 1);
        pz_vector_free(&trace->bytes.held);
        pz_vector_free(&trace->scratch.held);
        pz_map_free(&trace->labels);
    }
    pz_ids_free(&timeline->tracks.overlapping);
    pz_vector_free(&timeline->args.list);
    pz_vector_free(&timeline->from_snapshot);
    pz_pool_free(&timeline->calls);
}
