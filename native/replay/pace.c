/* Samples each node's calls, and adds the chosen zones' self time to the frames. */

#include "replay/pace.h"

static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    return pz_summary_begin((struct pz_summary *)sink, thread, call, parent);
}

/* The stride is a power of two, so a mask takes the place of a division. */
static bool is_due(const struct pz_samples *samples, uint64_t ordinal)
{
    return (ordinal & (samples->stride - 1)) == 0;
}

/* Doubles the stride, which drops every other sample. */
static void downsample(struct pz_samples *samples)
{
    uint64_t kept = 0;
    samples->stride *= 2;
    for (uint64_t at = 0; at < samples->count; at++)
        if (is_due(samples, samples->calls[at].ordinal))
            samples->calls[kept++] = samples->calls[at];
    samples->count = kept;
}

static void offer(struct pz_extremes *extremes, uint64_t value, const struct pz_sample *call)
{
    size_t place = extremes->least;
    if (extremes->count < PZ_PACE_EXTREMES)
        place = extremes->count++;
    else if (value <= extremes->values[place])
        return;
    extremes->values[place] = value;
    extremes->calls[place] = *call;
    for (size_t at = 0; at < extremes->count; at++)
        if (extremes->values[at] < extremes->values[extremes->least])
            extremes->least = at;
}

/* Appends the extremes that are not among the first `count` calls, and returns the new count. */
static size_t list_extremes(const struct pz_extremes *extremes, struct pz_sample *calls,
                            size_t count)
{
    for (size_t extreme = 0; extreme < extremes->count; extreme++) {
        size_t at = 0;
        while (at < count && calls[at].ordinal != extremes->calls[extreme].ordinal)
            at++;
        if (at == count)
            calls[count++] = extremes->calls[extreme];
    }
    return count;
}

size_t pz_samples_list(const struct pz_samples *samples, struct pz_sample calls[PZ_PACE_SAMPLES])
{
    if (!samples)
        return 0;
    for (size_t at = 0; at < samples->count; at++) {
        calls[at] = samples->calls[at];
        calls[at].is_systematic = true;
    }
    size_t count = list_extremes(&samples->slowest, calls, samples->count);
    return list_extremes(&samples->latest, calls, count);
}

static bool sample(struct pz_node *node, uint64_t start_ns, uint64_t duration_ns)
{
    struct pz_samples *samples = node->notes;
    if (pz_unlikely(!samples)) {
        samples = calloc(1, sizeof *samples);
        if (!samples)
            return false;
        samples->stride = 1;
        samples->previous_start_ns = start_ns;
        node->notes = samples;
    }
    /* Several threads can share a node, and then its calls are not in the order of their starts. */
    struct pz_sample call = {
        .ordinal = node->totals.calls + node->skipped_calls,
        .start_ns = start_ns,
        .duration_ns = duration_ns,
        .previous_start_ns = pz_min(samples->previous_start_ns, start_ns),
    };
    samples->previous_start_ns = start_ns;
    offer(&samples->slowest, duration_ns, &call);
    offer(&samples->latest, start_ns + duration_ns - call.previous_start_ns, &call);
    if (samples->count == PZ_PACE_SYSTEMATIC)
        downsample(samples);
    if (is_due(samples, call.ordinal) && samples->count < PZ_PACE_SYSTEMATIC)
        samples->calls[samples->count++] = call;
    return true;
}

/* Adds a call's self time to the frame in which it ended, if its own thread marked that frame. Each
 * thread's calls come in order, so the search from the hint is short. */
static void add_to_frame(struct pz_pace *pace, const struct pz_replayed_call *call,
                         const struct pz_call_result *result)
{
    const struct pz_frame_record *frames = pace->frames.items;
    uint64_t end_ns = call->state.start_ns + result->duration_ns;
    while (pace->hint && frames[pace->hint].start_ns > end_ns)
        pace->hint--;
    while (pace->hint + 1 < pace->frames.count && frames[pace->hint + 1].start_ns <= end_ns)
        pace->hint++;
    if (frames[pace->hint].start_ns <= end_ns && frames[pace->hint].thread == call->state.thread)
        pace->frame_ns[pace->hint] += pz_min(result->self_ns, end_ns - frames[pace->hint].start_ns);
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    (void)thread;
    struct pz_pace *pace = (struct pz_pace *)sink;
    if (!pz_sink_takes(sink, call->state.id)) {
        /* It still takes an ordinal, so that those of the others agree between processes. */
        if (result->status != PZ_UNFINISHED)
            ((struct pz_node *)call->item)->skipped_calls++;
        return true;
    }
    if (result->status != PZ_UNFINISHED) {
        if (pace->frame_ns && pz_map_get(&pace->zones, call->state.zone))
            add_to_frame(pace, call, result);
        if (!sample(call->item, call->state.start_ns, result->duration_ns))
            return false;
    }
    return pz_summary_end(&pace->summary, call, result);
}

void pz_pace_init(struct pz_pace *pace, const struct pz_catalog *catalog)
{
    *pace = (struct pz_pace){0};
    pz_summary_init(&pace->summary, catalog, 0);
    pace->summary.without_spawns = true;
    pace->summary.sink.begin = begin;
    pace->summary.sink.end = end;
    pace->summary.sink.can_sift = true;
}

void pz_pace_free(struct pz_pace *pace)
{
    for (size_t at = 0; at < pace->summary.nodes.count; at++)
        free(pz_vector_at(&pace->summary.nodes, struct pz_node *, at)->notes);
    pz_summary_free(&pace->summary);
    pz_map_free(&pace->zones);
    pz_vector_free(&pace->frames);
    free(pace->frame_ns);
}
