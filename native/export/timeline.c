/* Turns replayed calls into the slices of a trace. In the first replay there is no trace yet
 * (`tracks.trace` is NULL), and the same functions only check how the calls nest. */

#include "export/timeline.h"

#include <inttypes.h>
#include <stdio.h>

#include "replay/row.h"
#include "replay/values.h"

enum { FLUSH_BYTES = 1 << 18 };

/* A call that is open. It is the `item` of the replayed call. */
struct shown_call {
    struct pz_track_group *group;
    struct pz_nesting nesting; /* for the first replay */
    struct pz_slice slice;     /* for the second, as are the rest */
    bool is_begun;
    bool is_cut_short;       /* it began before the trace's clock did */
    struct pz_vector values; /* its attributes, tags and counts, as records */
};

/* A snapshot lists its calls in no useful order, so they are set aside and sorted. */
struct snapshot_call {
    uint64_t thread, start_ns, depth;
    struct pz_records values;
    const struct pz_row_record *row; /* if it has ended */
    struct pz_replayed_call *call;   /* if it has not */
    struct shown_call *shown;
    struct snapshot_call *outer;
};

/* A time from before the trace's start becomes 0. Only a GPU zone can have one. */
static uint64_t on_trace_clock(const struct pz_trace *trace, uint64_t time_ns)
{
    uint64_t shifted_ns = time_ns + trace->shift_ns;
    return shifted_ns > INT64_MAX ? 0 : shifted_ns;
}

static bool flush(struct pz_trace *trace)
{
    pz_trace_flush(trace, 0, &trace->bytes, FLUSH_BYTES);
    return !trace->failed;
}

/* Starts a call and chooses its track. Returns NULL if `group` is NULL or memory runs out. */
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
    call->slice.name = pz_zone_label(&timeline->args, zone);
    call->slice.start_ns = on_trace_clock(tracks->trace, start_ns);
    call->is_cut_short = call->slice.start_ns != start_ns + tracks->trace->shift_ns;
    call->slice.track = pz_ids_contain(&tracks->overlapping, id)
                            ? pz_lane_take(tracks, group, call->slice.start_ns)
                            : &group->track;
    return call->slice.track ? call : NULL;
}

/* In the first replay, notes the call for the arrows. In the second, gives it those that it has. */
static bool link_call(struct pz_timeline *timeline, struct shown_call *call, uint64_t id,
                      const uint64_t *task)
{
    const struct pz_trace *trace = timeline->tracks.trace;
    if (!timeline->args.catalog->task_zone)
        return true;
    if (!trace)
        return pz_spawns_note_begin(&timeline->spawns, id, task);
    call->slice.arrows_out = pz_spawns_arrows_from(&timeline->spawns, trace, id);
    if (task && call->group->latest_task != pz_arg_of(*task)) {
        call->group->latest_task = pz_arg_of(*task);
        call->slice.arrow_in =
            pz_spawns_arrows_from(&timeline->spawns, trace, pz_task_in(task)->spawner);
    }
    return true;
}

/* The group of a call's task, or of its thread if it is in no task or in a job. */
static struct pz_track_group *group_of(struct pz_timeline *timeline, uint64_t thread,
                                       const uint64_t *task, bool kept)
{
    bool is_job = task && timeline->tracks.trace && pz_spawns_is_job(&timeline->spawns, task);
    return pz_track_group_of(&timeline->tracks, thread, is_job ? NULL : task, kept);
}

static void write_begin(struct pz_trace *trace, struct shown_call *call)
{
    if (trace && !call->is_begun && trace->format->begin)
        trace->format->begin(trace, &call->slice);
    call->is_begun = true;
}

/* Marks where a GPU zone was launched, as the start of a flow to its slice. The mark is one
 * nanosecond long, so it cannot overlap another slice in part. */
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
    struct pz_slice mark = {.track = &group->track,
                            .name = {name->held.items, name->held.count, 0},
                            .start_ns = time_ns,
                            .end_ns = time_ns + 1,
                            .flow_id = call->slice.flow_id};
    trace->format->launch(trace, &mark);
    return true;
}

static bool add_value(struct pz_timeline *timeline, struct shown_call *call, const uint64_t *record)
{
    if (!timeline->tracks.trace)
        return true;
    bool ok = true;
    const struct pz_launch_record *launch = pz_launch_in(record);
    if (launch)
        ok = write_launch(timeline, call, launch);
    ok &= pz_values_add(&call->values, record);
    return ok;
}

/* Every step is taken even after a failure, so that the lane is not lost. */
static bool write_end(struct pz_timeline *timeline, struct shown_call *call,
                      const struct pz_row_record *row, uint64_t end_ns)
{
    struct pz_trace *trace = timeline->tracks.trace;
    struct pz_slice *slice = &call->slice;
    slice->end_ns = pz_max(on_trace_clock(trace, end_ns), slice->start_ns);
    bool ok =
        pz_args_describe(&timeline->args, row, pz_records_in(&call->values), call->is_cut_short);
    write_begin(trace, call);
    trace->format->end(trace, slice, timeline->args.list.items, timeline->args.list.count);
    timeline->slices++;
    if (slice->track != &call->group->track)
        ok &= pz_lane_give(&timeline->tracks, call->group, slice->track, slice->end_ns);
    ok &= flush(trace);
    return ok;
}

/* Ends a call and frees it. `in_order` and `yields` are as for pz_nesting_end(). */
static bool close_call(struct pz_timeline *timeline, struct shown_call *call,
                       const struct pz_row_record *row, uint64_t end_ns, bool in_order, bool yields)
{
    struct pz_tracks *tracks = &timeline->tracks;
    bool ok;
    if (tracks->trace)
        ok = write_end(timeline, call, row, end_ns);
    else
        ok = pz_nesting_end(tracks, call->group, &call->nesting, end_ns, in_order, yields);
    call->group->open_calls--;
    if (call->values.items)
        pz_vector_free(&call->values);
    pz_pool_give(&timeline->calls, call);
    return ok;
}

static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    (void)parent;
    struct pz_timeline *timeline = (struct pz_timeline *)sink;
    const uint64_t *task = thread->task_record.count ? thread->task_record.items : NULL;
    struct pz_track_group *group = group_of(timeline, thread->index, task, false);
    struct shown_call *shown =
        open_call(timeline, group, call->state.id, call->state.zone, call->state.start_ns);
    call->item = shown;
    if (!shown || !link_call(timeline, shown, call->state.id, task))
        return false;
    /* A GPU zone's begin is written by annotate(), once its launch has come, which is next. */
    if (!pz_is_queue(thread->index))
        write_begin(timeline->tracks.trace, shown);
    if (!timeline->tracks.trace)
        return true;
    return pz_words_add(&shown->values, thread->attributes.items, thread->attributes.count);
}

static bool annotate(struct pz_sink *sink, struct pz_replayed_call *call, const uint64_t *record)
{
    struct pz_timeline *timeline = (struct pz_timeline *)sink;
    if (!call->item || !add_value(timeline, call->item, record))
        return false;
    write_begin(timeline->tracks.trace, call->item);
    return true;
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
    if (!call->item)
        return false;
    uint64_t end_ns = call->state.start_ns + result->duration_ns;
    bool in_order = thread && thread->index == call->state.thread;
    bool ok = true;
    if (call->state.task && !timeline->tracks.trace)
        ok = pz_spawns_note_end(&timeline->spawns, call, in_order);
    ok &= close_call(timeline, call->item, row, end_ns, in_order, call->state.yielded_ns != 0);
    return ok;
}

static bool set_aside(struct pz_timeline *timeline, struct snapshot_call call)
{
    struct snapshot_call *place = pz_vector_push(&timeline->from_snapshot, struct snapshot_call);
    if (!place)
        return false;
    *place = call;
    return true;
}

static bool restore(struct pz_sink *sink, const uint64_t *record, struct pz_records values)
{
    struct pz_timeline *timeline = (struct pz_timeline *)sink;
    const struct pz_row_record *row = pz_payload(record, pz_row_bytes(timeline->args.catalog));
    if (pz_kind_of(*record) != PZ_SNAPSHOT_ROW || !row)
        return true;
    struct snapshot_call ended = {.thread = (uint64_t)row->thread,
                                  .start_ns = (uint64_t)row->start_ns,
                                  .depth = (uint64_t)row->depth,
                                  .values = values,
                                  .row = row};
    return set_aside(timeline, ended);
}

static bool restore_open_call(struct pz_sink *sink, struct pz_replayed_call *call, uint64_t node,
                              struct pz_records values)
{
    (void)node;
    struct snapshot_call open = {.thread = call->state.thread,
                                 .start_ns = call->state.start_ns,
                                 .depth = call->state.depth,
                                 .values = values,
                                 .call = call};
    return set_aside((struct pz_timeline *)sink, open);
}

static int by_thread_start_and_depth(const void *left, const void *right)
{
    const struct snapshot_call *a = left, *b = right;
    if (a->thread != b->thread)
        return a->thread < b->thread ? -1 : 1;
    if (a->start_ns != b->start_ns)
        return a->start_ns < b->start_ns ? -1 : 1;
    return pz_compare_numbers(a->depth, b->depth);
}

/* Returns the last valid PZ_TASK among the records, or NULL. */
static const uint64_t *task_among(struct pz_records values)
{
    const uint64_t *task = NULL;
    const uint64_t *record;
    while (pz_records_next(&values, &record))
        if (pz_kind_of(*record) == PZ_TASK && pz_is_valid_task(record))
            task = record;
    return task;
}

static bool open_from_snapshot(struct pz_timeline *timeline, struct snapshot_call *saved)
{
    const struct pz_row_record *row = saved->row;
    const uint64_t *task = task_among(saved->values);
    struct pz_track_group *group = group_of(timeline, saved->thread, task, row != NULL);
    uint64_t id = row ? (uint64_t)row->call_id : saved->call->state.id;
    uint32_t zone = row ? (uint32_t)row->zone : saved->call->state.zone;
    saved->shown = open_call(timeline, group, id, zone, saved->start_ns);
    if (!row)
        saved->call->item = saved->shown;
    if (!saved->shown || !link_call(timeline, saved->shown, id, task))
        return false;
    const uint64_t *record;
    while (pz_records_next(&saved->values, &record)) {
        bool is_value = pz_launch_in(record) || pz_is_valid_value(record);
        if (is_value && !add_value(timeline, saved->shown, record))
            return false;
    }
    write_begin(timeline->tracks.trace, saved->shown);
    return true;
}

static uint64_t end_of(const struct snapshot_call *ended)
{
    return ended->start_ns + (uint64_t)ended->row->duration_ns;
}

/* Pops and closes the calls of a stack that are over when `next` begins, or all if it is NULL. */
static bool close_before(struct pz_timeline *timeline, struct snapshot_call **innermost,
                         const struct snapshot_call *next)
{
    bool ok = true;
    while (*innermost) {
        struct snapshot_call *call = *innermost;
        if (next && call->thread == next->thread && end_of(call) > next->start_ns)
            break;
        ok &= close_call(timeline, call->shown, call->row, end_of(call), true, false);
        *innermost = call->outer;
    }
    return ok;
}

/* Shows the snapshot's calls in order of time. Those that had not ended stay open for replay to
 * end. */
static bool snapshot_loaded(struct pz_sink *sink)
{
    struct pz_timeline *timeline = (struct pz_timeline *)sink;
    struct snapshot_call *calls = timeline->from_snapshot.items;
    size_t count = timeline->from_snapshot.count;
    timeline->from_snapshot.count = 0;
    if (count)
        qsort(calls, count, sizeof *calls, by_thread_start_and_depth);
    struct snapshot_call *innermost = NULL;
    for (size_t at = 0; at < count; at++) {
        struct snapshot_call *call = &calls[at];
        if (!close_before(timeline, &innermost, call) || !open_from_snapshot(timeline, call))
            return false;
        if (call->row) {
            call->outer = innermost;
            innermost = call;
        }
    }
    return close_before(timeline, &innermost, NULL);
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

static void write_frame(struct pz_trace *trace, struct pz_track *track,
                        const struct pz_frame_record *frame, uint64_t end_ns)
{
    char name[32];
    int name_size = sprintf(name, "Frame %" PRIu64, frame->index);
    struct pz_slice slice = {.track = track,
                             .name = {name, (size_t)name_size, 0},
                             .start_ns = on_trace_clock(trace, frame->start_ns),
                             .end_ns = on_trace_clock(trace, end_ns)};
    if (trace->format->begin)
        trace->format->begin(trace, &slice);
    trace->format->end(trace, &slice, NULL, 0);
}

/* Writes all but the last of the frames, which is left in the vector as it has no end yet. */
static void write_frames(struct pz_trace *trace, struct pz_track *track, struct pz_vector *frames,
                         struct pz_window span)
{
    for (size_t at = 1; at < frames->count; at++) {
        if (!flush(trace))
            break;
        const struct pz_frame_record *next = &pz_vector_at(frames, struct pz_frame_record, at);
        const struct pz_frame_record *frame = next - 1;
        bool end_is_known = frame->index + 1 == next->index;
        if (!end_is_known || frame->start_ns >= span.to_ns || next->start_ns <= span.from_ns)
            continue;
        if (!track->number)
            pz_track_open(trace, track);
        write_frame(trace, track, frame, next->start_ns);
    }
    if (frames->count) {
        struct pz_frame_record *all = frames->items;
        all[0] = all[frames->count - 1];
        frames->count = 1;
    }
}

bool pz_timeline_add_frames(struct pz_timeline *timeline, struct pz_reader *reader,
                            struct pz_window span)
{
    struct pz_trace *trace = timeline->tracks.trace;
    struct pz_track track = {0};
    pz_add_literal(&track.name, "Frames");
    struct pz_vector frames = {0};
    bool ok = true;
    for (size_t index = 0; ok && index < reader->entries.count; index++) {
        ok = pz_reader_frames_in(reader, index, &frames);
        if (ok)
            write_frames(trace, &track, &frames, span);
    }
    pz_vector_free(&frames);
    pz_track_close(trace, &track);
    return ok;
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
    pz_spawns_free(&timeline->spawns);
    pz_vector_free(&timeline->args.list);
    pz_vector_free(&timeline->from_snapshot);
    pz_pool_free(&timeline->calls);
}
