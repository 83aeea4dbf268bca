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

static bool sample(struct pz_node *node, uint64_t start_ns, uint64_t duration_ns)
{
    struct pz_samples *samples = node->notes;
    if (pz_unlikely(!samples)) {
        samples = calloc(1, sizeof *samples);
        if (!samples)
            return false;
        samples->stride = 1;
        node->notes = samples;
    }
    if (samples->count == PZ_PACE_SAMPLES)
        downsample(samples);
    if (is_due(samples, node->totals.calls) && samples->count < PZ_PACE_SAMPLES) {
        samples->calls[samples->count].ordinal = node->totals.calls;
        samples->calls[samples->count].start_ns = start_ns;
        samples->calls[samples->count].duration_ns = duration_ns;
        samples->count++;
    }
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
    pace->summary.sink.begin = begin;
    pace->summary.sink.end = end;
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
