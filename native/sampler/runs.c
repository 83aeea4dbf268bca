/* Keeps one open run of samples for each thread and each suspended task. */
#include "sampler/runs.h"

enum { MAX_RUN_NS = 1000000000 };

struct run {
    struct pz_sample_record record; /* Its count is 0 once it has been written. */
    bool is_continuation;           /* of a run in the same place that has been written */
    bool has_grown;                 /* since the last flush */
};

static uint64_t owner_of(const struct pz_sample_record *sample)
{
    uint64_t task = sample->waiting == PZ_WAITING_AWAIT ? sample->task : 0;
    return task << 32 | sample->tid;
}

static bool are_alike(const struct pz_sample_record *a, const struct pz_sample_record *b)
{
    return a->stack == b->stack && a->waiting == b->waiting && a->on == b->on &&
           a->task == b->task && a->holder_tid == b->holder_tid &&
           a->holder_stack == b->holder_stack && a->loop_depth == b->loop_depth;
}

static bool has_room(const struct pz_sample_record *run, const struct pz_sample_record *sample)
{
    return run->count < UINT16_MAX && sample->from_ns >= run->from_ns + run->span_ns &&
           sample->from_ns - run->from_ns <= MAX_RUN_NS &&
           sample->weight_ns <= UINT32_MAX - run->weight_ns &&
           sample->displaced_ns <= UINT32_MAX - run->displaced_ns;
}

static void end(struct pz_runs *runs, struct pz_encoder *encoder, struct run *run)
{
    if (run->record.count && !pz_encoder_add(encoder, &run->record))
        runs->lost += run->record.count;
    run->record.count = 0;
}

/* Finds or adds the run of a sample's owner. Returns NULL if memory runs out. */
static struct run *run_of(struct pz_runs *runs, const struct pz_sample_record *sample)
{
    uintptr_t number = (uintptr_t)pz_map_get(&runs->by_owner, owner_of(sample));
    if (number)
        return &pz_vector_at(&runs->open, struct run, number - 1);
    struct run *run = pz_vector_push(&runs->open, struct run);
    if (!run)
        return NULL;
    *run = (struct run){0};
    if (pz_map_put(&runs->by_owner, owner_of(sample), (void *)(uintptr_t)runs->open.count))
        return run;
    runs->open.count--;
    return NULL;
}

void pz_runs_add(struct pz_runs *runs, struct pz_encoder *encoder,
                 const struct pz_sample_record *sample, bool is_unchanged)
{
    struct run *run = run_of(runs, sample);
    if (!run) {
        runs->lost++;
        return;
    }
    run->has_grown = true;
    struct pz_sample_record *record = &run->record;
    bool is_same_place = is_unchanged && are_alike(record, sample);
    if (is_same_place && record->count && has_room(record, sample)) {
        record->span_ns = (uint32_t)(sample->from_ns - record->from_ns);
        record->weight_ns += sample->weight_ns;
        record->displaced_ns += sample->displaced_ns;
        record->count++;
        return;
    }
    end(runs, encoder, run);
    *record = *sample;
    record->span_ns = 0;
    record->count = 1;
    run->is_continuation = is_same_place;
}

/* Puts the last run in the place of this one. */
static void forget(struct pz_runs *runs, size_t index)
{
    struct run *open = runs->open.items;
    pz_map_take(&runs->by_owner, owner_of(&open[index].record));
    if (index == --runs->open.count)
        return;
    open[index] = open[runs->open.count];
    pz_map_entry_for(&runs->by_owner, owner_of(&open[index].record))->value =
        (void *)(uintptr_t)(index + 1);
}

int64_t pz_runs_end_due(struct pz_runs *runs, struct pz_encoder *encoder, int64_t now_ns)
{
    int64_t complete_ns = now_ns;
    for (size_t at = runs->open.count; at-- > 0;) {
        struct run *run = &pz_vector_at(&runs->open, struct run, at);
        if (!run->has_grown) {
            end(runs, encoder, run);
            forget(runs, at);
            continue;
        }
        run->has_grown = false;
        if (run->is_continuation)
            complete_ns = pz_min(complete_ns, (int64_t)run->record.from_ns - 1);
        else
            end(runs, encoder, run);
    }
    return complete_ns;
}

void pz_runs_end_all(struct pz_runs *runs, struct pz_encoder *encoder)
{
    for (size_t at = 0; at < runs->open.count; at++)
        end(runs, encoder, &pz_vector_at(&runs->open, struct run, at));
    pz_vector_free(&runs->open);
    pz_map_free(&runs->by_owner);
}
