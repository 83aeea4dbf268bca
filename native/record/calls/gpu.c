/* Records GPU zones. A zone is launched on a thread, and its times come later from the device,
 * maybe on another thread. So it is written to the shared chunks, as an interval on a queue. */
#include "record/calls/gpu.h"

#include <inttypes.h>

#include "record/base/lock.h"
#include "record/base/records.h"
#include "record/base/text.h"
#include "record/base/thread.h"
#include "record/buffer/attrs.h"
#include "record/buffer/history.h"
#include "record/buffer/names.h"
#include "record/buffer/shared.h"
#include "record/meters/overhead.h"
#include "record/storage/definitions.h"
#include "record/storage/file.h"
#include "record/storage/warnings.h"
#include "record/threads/attach.h"
#include "record/threads/recording.h"
#include "support/text.h"

/* `disabled` is atomic, and outlives a recording. The rest is guarded by the lock. */
static struct {
    bool disabled;
    uint64_t losses[PZ_GPU_LOSSES];
    bool losses_changed; /* since they were last written */
} gpu;

void pz_private_set_gpu_enabled(bool enabled) { pz_store(&gpu.disabled, !enabled); }
bool pz_private_is_gpu_enabled(void) { return !pz_load(&gpu.disabled); }

void pz_gpu_note_losses(void)
{
    char note[96];
    if (!gpu.losses_changed)
        return;
    pz_set_text(note, "gpu-lost=%" PRIu64 " %" PRIu64 " %" PRIu64, gpu.losses[PZ_GPU_UNRESOLVED],
                gpu.losses[PZ_GPU_SKIPPED], gpu.losses[PZ_GPU_LATE]);
    pz_define(PZ_DEFINE_PROPERTY, 0, NULL, pz_text_of(note));
    gpu.losses_changed = false;
}

void pz_gpu_close(void)
{
    memset(gpu.losses, 0, sizeof gpu.losses);
    gpu.losses_changed = false;
}

/* The counts are written at each power of two, so that a killed process still tells of its
 * losses. */
static void count_loss(enum pz_gpu_loss why)
{
    uint64_t count = ++gpu.losses[why];
    gpu.losses_changed = true;
    bool is_power_of_two = (count & (count - 1)) == 0;
    if (is_power_of_two)
        pz_gpu_note_losses();
}

void pz_private_gpu_losses(uint64_t counts[PZ_GPU_LOSSES])
{
    pz_lock();
    memcpy(counts, gpu.losses, sizeof gpu.losses);
    pz_unlock();
}

/* Appends the tag to the zone as a finished record, if it fits. Needs the lock. */
static void add_tag(struct pz_gpu_zone *zone, const struct pz_value *given)
{
    struct pz_value tag = *given;
    if (tag.type == PZ_TEXT)
        tag.bits = pz_text_cut((struct pz_text){tag.text, tag.bits}, PZ_MAX_TAG_BYTES).size;
    size_t words = pz_value_words(&tag);
    bool fits = zone->tag_words + words <= PZ_MAX_GPU_TAG_WORDS;
    bool was_cut = tag.bits != given->bits;
    if ((!fits || was_cut) && pz_first_time_past(PZ_LIMIT_TAG))
        pz_warn("a GPU zone's tags are cut short at %d bytes each, and left out past %d in all",
                PZ_MAX_TAG_BYTES, PZ_MAX_GPU_TAG_WORDS * 8);
    if (fits && tag.key && tag.type != PZ_NONE) {
        zone->tags[zone->tag_words + words - 1] = 0; /* This pads a text. */
        pz_write_value(zone->tags + zone->tag_words, PZ_TAG, &tag);
        zone->tag_words += words;
    }
}

bool pz_private_gpu_launch(struct pz_gpu_zone *launched, uint32_t zone, const struct pz_value *tags,
                           size_t tag_count)
{
    struct pz_thread *thread = pz_load(&gpu.disabled) ? NULL : pz_attach_thread();
    if (thread)
        thread = pz_attach_after_look(thread);
    if (!thread || pz_is_paused(thread) || pz_load(&pz_zone_left_out[zone]) ||
        !pz_recording_is_warm())
        return false;
    launched->recording = thread->status.recording;
    launched->zone = zone;
    launched->tag_words = 0;
    pz_lock();
    for (size_t at = 0; pz_attr_at(at); at++)
        add_tag(launched, pz_attr_at(at));
    for (size_t at = 0; at < tag_count; at++)
        add_tag(launched, &tags[at]);
    pz_unlock();
    launched->launch = (struct pz_launch_record){
        .frame = pz_private_frame_index(),
        .call = pz_private_mark().call,
        .thread = thread->identity.index,
        .time_ns = (uint64_t)pz_system_monotonic_ns(),
        .error_ns = -1,
    };
    return true;
}

/* Takes the lock, whatever it returns. The result says whether the recording in which the zone was
 * launched is still running. */
static bool lock_for(const struct pz_gpu_zone *zone, struct pz_overhead *overhead)
{
    const struct pz_thread *thread = pz_attach_thread();
    *overhead = pz_lock_as_overhead();
    return thread && !thread->status.retired && thread->status.recording == zone->recording;
}

/* Bounds the start of an interval whose clock has not been compared with the CPU's. All that is
 * known is that it began after its frame did, and has ended by now. A bound of 0 would mean
 * none. */
static void bound_loosely(struct pz_interval_record *interval, int64_t now_ns)
{
    interval->earliest_ns = pz_history_start_of((uint64_t)interval->launch.frame);
    interval->latest_ns =
        pz_max(pz_sub_or_zero((uint64_t)now_ns, (uint64_t)interval->duration_ns), 1);
}

/* Writes the interval and the zone's tags. Returns its id, or 0 if it is dropped. Needs the
 * lock. */
static uint64_t put_interval(const struct pz_gpu_zone *zone, struct pz_interval_record interval,
                             int64_t now_ns)
{
    size_t words = 1 + pz_words_for(sizeof interval) + zone->tag_words;
    if (!pz_shared_reserve(words, now_ns)) {
        pz_file_count_drop();
        return 0;
    }
    struct pz_thread *shared = pz_shared_thread();
    uint64_t *cursor = shared->fast.cursor;
    interval.id = pz_call_id_at(shared, cursor);
    if (!(interval.flags & PZ_INTERVAL_ALIGNED))
        bound_loosely(&interval, now_ns);
    void *tags = mempcpy(cursor + 1, &interval, sizeof interval);
    memcpy(tags, zone->tags, zone->tag_words * sizeof *zone->tags);
    pz_release(cursor, pz_long(PZ_INTERVAL, words, zone->zone));
    shared->fast.cursor += words;
    if (pz_history_has_dropped((uint64_t)interval.launch.frame))
        count_loss(PZ_GPU_LATE);
    return interval.id;
}

uint64_t pz_private_gpu_begin(const struct pz_gpu_zone *zone, struct pz_interval_record interval)
{
    struct pz_overhead overhead;
    int64_t now_ns = pz_system_monotonic_ns();
    uint64_t id = 0;
    if (lock_for(zone, &overhead))
        id = put_interval(zone, interval, now_ns);
    pz_unlock_as_overhead(overhead);
    return id;
}

uint64_t pz_private_gpu_queue(struct pz_text name)
{
    uint32_t string = pz_private_string(name);
    return pz_queue(string ? string : PZ_MAX_ID, 0);
}

void pz_private_gpu_add(const struct pz_gpu_zone *zone, uint64_t queue, uint32_t depth,
                        uint64_t start_ns, int64_t duration_ns, int64_t frame, bool on_cpu_clock)
{
    uint64_t bound_ns = on_cpu_clock ? pz_max(start_ns, 1) : 0;
    struct pz_interval_record interval = {
        .queue = queue,
        .depth = depth,
        .flags = on_cpu_clock ? PZ_INTERVAL_ALIGNED : 0,
        .start_ns = start_ns,
        .duration_ns = duration_ns,
        .earliest_ns = bound_ns,
        .latest_ns = bound_ns,
        .launch = {.frame = frame, .error_ns = -1},
    };
    pz_private_gpu_begin(zone, interval);
}

void pz_private_gpu_end(const struct pz_gpu_zone *zone, struct pz_interval_end_record ending)
{
    struct pz_overhead overhead;
    bool is_running = lock_for(zone, &overhead);
    if (is_running && pz_shared_reserve(1 + pz_words_for(sizeof ending), pz_system_monotonic_ns()))
        pz_put_long(pz_shared_thread(), PZ_INTERVAL_END, 0, &ending, sizeof ending);
    pz_unlock_as_overhead(overhead);
}

void pz_private_gpu_lose(const struct pz_gpu_zone *zone, enum pz_gpu_loss why)
{
    struct pz_overhead overhead;
    if (lock_for(zone, &overhead))
        count_loss(why);
    pz_unlock_as_overhead(overhead);
}
