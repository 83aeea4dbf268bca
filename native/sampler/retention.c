/* Surveys a file of samples, chooses what to keep, and copies that with only the strings and stacks
 * which it needs.
 *
 *     the file    | kept before |   older sections   |  newest sections  |
 *                     \              |       /         |                 |
 *     the copy             | samples of slow calls     |  newest sections  | their spans |
 */
#include "sampler/retention.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "sampler/sections.h"
#include "sampler/slow_calls.h"
#include "sampler/spans.h"

enum {
    SAMPLE_BYTES = sizeof(struct pz_sample_record),
    SAMPLES_IN_A_SECTION = 8192, /* at most, of those kept from the older sections */
};

/* What the survey notes of each section. */
struct entry {
    uint64_t offset;
    uint64_t bytes;
    int64_t from_ns;
};

struct plan {
    struct pz_retention *job;
    struct pz_section section; /* the one being read */
    struct pz_vector entries;
    uint64_t intact_bytes;    /* how much of the file could be read */
    struct pz_vector watched; /* the spans that have all their samples in the file */
    struct pz_vector wanted;  /* the spans of calls, most wanted first */

    /* This much is chosen again, with less room, if the copy comes out too large. */
    uint64_t newest_offset; /* of the first section that is kept whole */
    int64_t newest_ns;      /* when that begins */
    struct pz_vector kept;  /* the spans before it whose samples are kept */
};

static bool is_cancelled(const struct plan *plan) { return pz_load(&plan->job->is_cancelled); }

/* Reads the section at `offset`, if that is before `end`, and moves the offset on. */
static bool read_next(struct plan *plan, uint64_t *offset, uint64_t end)
{
    return *offset < end && !is_cancelled(plan) &&
           pz_section_read(&plan->section, plan->job->from_fd, offset);
}

/* The time that a run stands for, which begins one interval before its first sample. */
static struct pz_span_record span_of(const struct pz_sample_record *sample)
{
    uint64_t end_ns = sample->from_ns + sample->span_ns;
    uint64_t length_ns = pz_max(sample->weight_ns, sample->span_ns);
    return (struct pz_span_record){(int64_t)(end_ns - length_ns), (int64_t)end_ns, sample->tid};
}

/* ---- Choosing ---- */

/* Damage, which only another program can have done, ends the survey. Returns 0 or an errno. */
static int survey(struct plan *plan)
{
    const struct pz_section_header *header = &plan->section.header;
    struct pz_span_record watched = {.tid = PZ_EVERY_THREAD};
    int64_t last_to_ns = INT64_MIN;
    plan->intact_bytes = sizeof(struct pz_samples_header);
    for (uint64_t offset = plan->intact_bytes; read_next(plan, &offset, plan->job->from_bytes);) {
        struct entry *entry = pz_vector_push(&plan->entries, struct entry);
        if (!entry)
            return ENOMEM;
        *entry = (struct entry){plan->intact_bytes, sizeof *header + header->samples * SAMPLE_BYTES,
                                header->from_ns};
        plan->intact_bytes = offset;

        if (header->from_ns != last_to_ns)
            watched.from_ns = header->from_ns;
        watched.to_ns = header->complete_ns;
        last_to_ns = header->to_ns;
        if (watched.from_ns < watched.to_ns && !pz_spans_add(&plan->watched, watched))
            return ENOMEM;
        for (size_t at = 0; at < header->spans; at++)
            if (!pz_spans_add(&plan->watched, plan->section.spans[at]))
                return ENOMEM;
    }
    pz_spans_merge(&plan->watched);
    return 0;
}

/* Returns the room that is left. A section of kept samples has no times, and is never among the
 * newest. */
static uint64_t choose_newest(struct plan *plan, uint64_t room)
{
    plan->newest_offset = plan->intact_bytes;
    plan->newest_ns = 0;
    for (size_t at = 0; at < plan->watched.count; at++)
        plan->newest_ns =
            pz_max(plan->newest_ns, pz_vector_at(&plan->watched, struct pz_span_record, at).to_ns);
    for (size_t at = plan->entries.count; at-- > 0;) {
        const struct entry *entry = &pz_vector_at(&plan->entries, struct entry, at);
        if (entry->bytes > room)
            break;
        if (!entry->from_ns)
            continue;
        room -= entry->bytes;
        plan->newest_offset = entry->offset;
        plan->newest_ns = entry->from_ns;
    }
    return room;
}

/* The samples of the older sections. */
struct older_samples {
    struct pz_vector spans; /* sorted */
    bool *is_kept;
    int64_t longest_ns;
};

static bool list_older_samples(struct plan *plan, struct older_samples *older)
{
    for (uint64_t offset = sizeof(struct pz_samples_header);
         read_next(plan, &offset, plan->newest_offset);) {
        for (size_t at = 0; at < plan->section.header.samples; at++) {
            struct pz_span_record span = span_of(&plan->section.samples[at]);
            older->longest_ns = pz_max(older->longest_ns, span.to_ns - span.from_ns);
            if (!pz_spans_add(&older->spans, span))
                return false;
        }
    }
    pz_spans_sort(&older->spans);
    older->is_kept = calloc(older->spans.count + 1, sizeof *older->is_kept);
    return older->is_kept != NULL;
}

/* Marks a call's samples as kept, and returns the bytes that this adds. If those would be more than
 * `room`, it does nothing and returns 0. */
static uint64_t keep_samples(struct older_samples *older, struct pz_span_record call, uint64_t room)
{
    const struct pz_span_record *spans = older->spans.items;
    size_t first = pz_spans_up_to(&older->spans, call.tid, call.from_ns - older->longest_ns - 1);
    size_t end = pz_spans_up_to(&older->spans, call.tid, call.to_ns);
    uint64_t bytes = sizeof call;
    for (size_t at = first; at < end && bytes <= room; at++)
        if (spans[at].to_ns >= call.from_ns && !older->is_kept[at])
            bytes += SAMPLE_BYTES;
    if (bytes > room)
        return 0;
    for (size_t at = first; at < end; at++)
        if (spans[at].to_ns >= call.from_ns)
            older->is_kept[at] = true;
    return bytes;
}

/* A call is kept whole or not at all. None may take more than half of the room, or else one that
 * spans the whole program would leave nothing for the others. Returns 0 or an errno. */
static int choose_calls(struct plan *plan, uint64_t room)
{
    plan->kept.count = 0;
    if (!plan->wanted.count)
        return 0;
    struct older_samples older = {0};
    bool ok = list_older_samples(plan, &older);
    uint64_t room_for_one = room / 2;
    for (size_t at = 0; ok && at < plan->wanted.count && !is_cancelled(plan); at++) {
        struct pz_span_record call = pz_vector_at(&plan->wanted, struct pz_span_record, at);
        call.to_ns = pz_min(call.to_ns, plan->newest_ns);
        if (call.from_ns >= plan->newest_ns || !pz_spans_contain(&plan->watched, call))
            continue;
        uint64_t bytes = keep_samples(&older, call, pz_min(room, room_for_one));
        room -= bytes;
        if (bytes)
            ok = pz_spans_add(&plan->kept, call);
    }
    pz_spans_merge(&plan->kept);
    pz_vector_free(&older.spans);
    free(older.is_kept);
    return ok ? 0 : ENOMEM;
}

/* ---- Copying ---- */

struct old_string {
    struct pz_string_record record;
    size_t text_offset;
};

struct old_stack {
    struct pz_stack_record record;
    pz_stack_id new_id; /* 0 until it has been copied */
};

struct copy {
    struct pz_encoder encoder;
    struct pz_bytes section;
    struct pz_map names; /* each thread's latest name, as text that ends in a NUL */

    /* The generation that is being read. */
    uint32_t generation, first_string, first_stack;
    struct pz_vector strings, text, stacks;
    struct pz_vector uncopied; /* a stack's frames, innermost first, as pointers into `stacks` */
};

static const struct old_string *old_string(const struct copy *copy, pz_string_id id)
{
    size_t index = id - copy->first_string;
    if (index >= copy->strings.count)
        return NULL;
    return &pz_vector_at(&copy->strings, struct old_string, index);
}

static const char *text_of(const struct copy *copy, const struct old_string *string)
{
    return (char *)copy->text.items + string->text_offset;
}

static bool learn_name(struct copy *copy, struct pz_thread_name_record thread)
{
    const struct old_string *string = old_string(copy, thread.name);
    if (!string)
        return true;
    free(pz_map_take(&copy->names, thread.tid));
    char *name = strndup(text_of(copy, string), string->record.bytes);
    if (name && pz_map_put(&copy->names, thread.tid, name))
        return true;
    free(name);
    return false;
}

/* Takes in what a section defines. Returns false if memory runs out. */
static bool learn(struct copy *copy, const struct pz_section *section)
{
    const struct pz_section_header *header = &section->header;
    if (!copy->first_string || header->generation != copy->generation) {
        copy->generation = header->generation;
        copy->first_string = header->first_string;
        copy->first_stack = header->first_stack;
        copy->strings.count = copy->text.count = copy->stacks.count = 0;
    }
    const char *from = section->text;
    for (size_t at = 0; at < header->strings; at++) {
        size_t bytes = section->strings[at].bytes;
        struct old_string *string = pz_vector_push(&copy->strings, struct old_string);
        char *to = pz_vector_extend(&copy->text, 1, bytes);
        if (!string || !to)
            return false;
        *string = (struct old_string){section->strings[at], copy->text.count - bytes};
        memcpy(to, from, bytes);
        from += bytes;
    }
    for (size_t at = 0; at < header->stacks; at++) {
        struct old_stack *stack = pz_vector_push(&copy->stacks, struct old_stack);
        if (!stack)
            return false;
        *stack = (struct old_stack){section->stacks[at], 0};
    }
    for (size_t at = 0; at < header->threads; at++)
        if (!learn_name(copy, section->threads[at]))
            return false;
    return true;
}

static pz_string_id copy_string(struct copy *copy, pz_string_id id)
{
    if (!id)
        return 0;
    const struct old_string *string = old_string(copy, id);
    if (!string)
        return PZ_LOST_ID;
    return pz_encoder_string(&copy->encoder, text_of(copy, string), string->record,
                             string->record.is_file);
}

/* Goes outwards to the first frame that has been copied, and then copies those inside it. */
static pz_stack_id copy_stack(struct copy *copy, pz_stack_id id)
{
    pz_stack_id caller = 0;
    copy->uncopied.count = 0;
    while (id && !caller) {
        size_t index = id - copy->first_stack;
        if (index >= copy->stacks.count)
            return PZ_LOST_ID;
        struct old_stack *stack = &pz_vector_at(&copy->stacks, struct old_stack, index);
        caller = stack->new_id;
        if (stack->record.caller >= id)
            return PZ_LOST_ID;
        if (!caller && !pz_vector_push_pointer(&copy->uncopied, stack))
            return PZ_LOST_ID;
        id = stack->record.caller;
    }
    for (size_t at = copy->uncopied.count; at-- > 0;) {
        struct old_stack *stack = pz_vector_at(&copy->uncopied, struct old_stack *, at);
        struct pz_stack_record frame = stack->record;
        frame.caller = caller;
        frame.function = copy_string(copy, frame.function);
        frame.file = copy_string(copy, frame.file);
        stack->new_id = pz_encoder_stack(&copy->encoder, &frame);
        caller = stack->new_id;
    }
    return caller;
}

static void copy_name(struct copy *copy, uint32_t tid)
{
    char *name = pz_map_take(&copy->names, tid);
    if (!name)
        return;
    struct pz_string_record record = {.bytes = (uint32_t)strlen(name)};
    pz_encoder_name_thread(&copy->encoder, tid,
                           pz_encoder_string(&copy->encoder, name, record, false));
    free(name);
}

static bool copy_sample(struct copy *copy, struct pz_sample_record sample)
{
    sample.stack = copy_stack(copy, sample.stack);
    sample.holder_stack = copy_stack(copy, sample.holder_stack);
    sample.on = copy_string(copy, sample.on);
    copy_name(copy, sample.tid);
    copy_name(copy, sample.holder_tid);
    return pz_encoder_add(&copy->encoder, &sample);
}

/* Returns 0 or an errno, which is EOVERFLOW if the copy would be too large. */
static int write_section(struct pz_retention *job, struct copy *copy,
                         struct pz_section_header times)
{
    pz_encoder_finish_section(&copy->encoder, times, &copy->section);
    size_t bytes = copy->section.held.count;
    if (copy->section.failed)
        return ENOMEM;
    if (job->to_bytes + bytes > job->max_bytes)
        return EOVERFLOW;
    job->to_bytes += bytes;
    return pz_write_at(job->to_fd, copy->section.held.items, bytes, job->to_bytes - bytes);
}

static int copy_sections(struct plan *plan, struct copy *copy)
{
    const struct pz_section *section = &plan->section;
    const struct pz_section_header no_times = {0};
    for (uint64_t offset = sizeof(struct pz_samples_header); offset < plan->intact_bytes;) {
        bool is_newest = offset >= plan->newest_offset;
        if (!read_next(plan, &offset, plan->intact_bytes))
            return EIO;
        if (!learn(copy, section))
            return ENOMEM;
        for (size_t at = 0; at < section->header.samples; at++) {
            const struct pz_sample_record *sample = &section->samples[at];
            bool is_kept = is_newest || pz_spans_touch(&plan->kept, span_of(sample));
            if (is_kept && !copy_sample(copy, *sample))
                return ENOMEM;
        }
        size_t waiting = copy->encoder.samples.count;
        int error = 0;
        if (is_newest && section->header.from_ns)
            error = write_section(plan->job, copy, section->header);
        else if (waiting >= SAMPLES_IN_A_SECTION || (waiting && offset == plan->newest_offset))
            error = write_section(plan->job, copy, no_times);
        if (error)
            return error;
    }
    for (size_t at = 0; at < plan->kept.count; at++)
        if (!pz_spans_add(&copy->encoder.spans,
                          pz_vector_at(&plan->kept, struct pz_span_record, at)))
            return ENOMEM;
    return write_section(plan->job, copy, no_times);
}

static int write_copy(struct plan *plan)
{
    struct copy copy = {.encoder.generation = plan->job->generation};
    plan->job->to_bytes = sizeof(struct pz_samples_header);
    int error = ftruncate(plan->job->to_fd, 0) ? errno : copy_sections(plan, &copy);
    pz_encoder_clear(&copy.encoder);
    pz_vector_free(&copy.section.held);
    for (size_t at = 0; at < copy.names.capacity; at++)
        free(copy.names.entries[at].value);
    pz_map_free(&copy.names);
    pz_vector_free(&copy.strings);
    pz_vector_free(&copy.text);
    pz_vector_free(&copy.stacks);
    pz_vector_free(&copy.uncopied);
    return error;
}

/* ---- The thread ---- */

/* How much the strings and stacks take is known only once they are written. So the samples get less
 * and less room, until all fits. The newest have up to half of it. */
static int choose_and_copy(struct plan *plan)
{
    int error = EOVERFLOW;
    for (uint64_t room = plan->job->max_bytes; error == EOVERFLOW && room;) {
        room = room * 3 / 4;
        uint64_t for_newest = plan->wanted.count ? room / 2 : room;
        uint64_t unused = choose_newest(plan, for_newest);
        error = choose_calls(plan, room - for_newest + unused);
        if (!error)
            error = write_copy(plan);
    }
    return error;
}

static void *retain(void *argument)
{
    struct pz_retention *job = argument;
    struct plan plan = {.job = job};
    pz_find_slow_calls(job->pid, job->own_pid, &job->is_cancelled, &plan.wanted);
    job->error = survey(&plan);
    if (!job->error)
        job->error = choose_and_copy(&plan);
    /* Some file systems start writing a file out as it is renamed, which the sampler would await.
     */
    sync_file_range(job->to_fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    pz_vector_free(&plan.section.body);
    pz_vector_free(&plan.entries);
    pz_vector_free(&plan.watched);
    pz_vector_free(&plan.wanted);
    pz_vector_free(&plan.kept);
    pz_release(&job->is_done, true);
    return NULL;
}

int pz_retention_start(struct pz_retention *retention)
{
    return pthread_create(&retention->thread, NULL, retain, retention);
}

bool pz_retention_poll(struct pz_retention *retention)
{
    if (!pz_acquire(&retention->is_done))
        return false;
    pthread_join(retention->thread, NULL);
    return true;
}

void pz_retention_cancel(struct pz_retention *retention)
{
    pz_store(&retention->is_cancelled, true);
    pthread_join(retention->thread, NULL);
}
