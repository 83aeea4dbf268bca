/* Replays the threads' blocks in place, into the totals of the last frames. See history.h. */
#include "record/buffer/history.h"

#include "record/base/generation.h"
#include "record/base/thread.h"
#include "record/meters/overhead.h"
#include "record/storage/file.h"
#include "record/storage/space.h"
#include "replay/queues.h"
#include "support/system.h"

enum { DEFAULT_MAX_FRAMES = 300 };

/* How many finished frames to keep. It is guarded by the lock, and outlives a recording. */
static size_t max_frames = DEFAULT_MAX_FRAMES;

/* Guarded by the lock, and cleared with each file. */
static struct {
    bool open;            /* A frame has been marked. */
    uint64_t first_index; /* of that frame */
    struct pz_history_clearing cleared;
    struct pz_frames frames;
    struct pz_replay replay;
} history;

/* One more is kept than was asked for, as the newest has not finished. */
static void drop_old_frames(void) { pz_frames_keep(&history.frames, max_frames + 1); }

void pz_history_add(struct pz_frame_record frame)
{
    if (!history.open) {
        history.open = true;
        history.first_index = frame.index;
        pz_frames_init(&history.frames, pz_space_catalog(), true);
        pz_replay_init(&history.replay, pz_space_catalog(), &history.frames.sink,
                       (struct pz_window){0, UINT64_MAX});
    }
    if (pz_frames_add(&history.frames, frame))
        pz_frames_find(&history.frames, frame.index)->copies_before = pz_file_progress().copies;
    else
        history.replay.out_of_memory = true;
    drop_old_frames();
}

/* Returns the end of the whole records that follow `from`. The thread may be writing meanwhile. */
static const uint64_t *end_of_whole_records(const struct pz_thread *thread, const uint64_t *from)
{
    const uint64_t *end = from;
    for (const uint64_t *at = from; at < pz_block_end(thread);) {
        uint64_t word = pz_acquire(at);
        if (!word)
            break;
        at += pz_words_of(word);
        /* A PZ_RESUMED means nothing without the probe that follows it. */
        if (pz_kind_of(word) != PZ_RESUMED)
            end = at;
    }
    return end;
}

static void replay_new_records(struct pz_thread *thread)
{
    const uint64_t *from = thread->buffer.unreplayed;
    const uint64_t *to = end_of_whole_records(thread, from);
    thread->buffer.unreplayed = to;
    if (to > from)
        pz_replay_more(&history.replay, thread->identity.index,
                       (struct pz_records){from, to, pz_call_id_at(thread, from)});
}

void pz_history_catch_up(void)
{
    if (!history.open)
        return;
    pz_threads_visit(replay_new_records);
    if (history.replay.threads_waiting) {
        /* The replay of some threads waits for a record of another's, which may have been written
         * just after that one was visited. */
        pz_threads_visit(replay_new_records);
        pz_replay_catch_up(&history.replay);
    }
    pz_replay_forget_threads(&history.replay, &(struct pz_map){0});
}

uint64_t pz_history_start_of(uint64_t index)
{
    const struct pz_frame *frame = pz_frames_find(&history.frames, index);
    return frame ? frame->record.start_ns : 0;
}

bool pz_history_has_dropped(uint64_t index)
{
    const struct pz_frames *frames = &history.frames;
    return frames->list.count && index >= history.first_index &&
           index < pz_vector_at(&frames->list, struct pz_frame, frames->first).record.index;
}

size_t pz_history_size(void) { return max_frames; }
struct pz_history_clearing pz_history_clearing(void) { return history.cleared; }

static const struct pz_frame *frame_at(size_t at)
{
    return &pz_vector_at(&history.frames.list, struct pz_frame, at);
}

bool pz_history_list(size_t last, struct pz_vector *frames)
{
    size_t at = history.frames.list.count;
    for (size_t count = 0; at > history.frames.first && count < last; at--)
        if (frame_at(at - 1)->end_ns)
            count++;
    for (; at < history.frames.list.count; at++) {
        if (!frame_at(at)->end_ns)
            continue;
        struct pz_frame *copy = pz_vector_push(frames, struct pz_frame);
        if (!copy)
            return false;
        *copy = *frame_at(at);
        copy->cells = (struct pz_vector){0};
    }
    return true;
}

const char *pz_history_why_empty(void)
{
    if (!(pz_generation & PZ_GENERATION_RECORDING))
        return "no recording is running; start one, which may be in memory, or use `perfzone run`";
    for (size_t at = history.frames.first; at < history.frames.list.count; at++)
        if (frame_at(at)->end_ns)
            return NULL;
    if (pz_generation & PZ_GENERATION_PAUSED)
        return "the recording is paused";
    if (!history.open)
        return "no frame has been recorded; mark one in each turn of the main loop";
    if (history.cleared.time_ns)
        return "no frame has finished since the history was cleared";
    return "no frame has finished; a frame ends when the next is marked";
}

void pz_history_close(void)
{
    pz_replay_free(&history.replay);
    pz_frames_free(&history.frames);
    memset(&history, 0, sizeof history);
}

/* Replays all that has been written, GPU zones included. */
static void bring_up_to_date(void)
{
    pz_history_catch_up();
    pz_queues_release(&history.replay, history.replay.frame_id);
}

static struct pz_overhead lock_up_to_date(void)
{
    struct pz_overhead overhead = pz_lock_as_overhead();
    bring_up_to_date();
    return overhead;
}

static bool report_frames(struct pz_window window, size_t last, struct pz_frame_report *report)
{
    if (!history.open)
        return true;
    if (!pz_frames_choose(&history.frames, window, last))
        return false;
    if (!pz_frames_report(&history.frames, report))
        return false;
    return !history.replay.out_of_memory;
}

bool pz_history_report_span(int64_t first, int64_t last, struct pz_frame_report *report)
{
    bring_up_to_date();
    struct pz_window window = {UINT64_MAX, 0};
    for (size_t at = history.frames.first; at < history.frames.list.count; at++) {
        const struct pz_frame *frame = frame_at(at);
        if ((int64_t)frame->record.index >= first && (int64_t)frame->record.index <= last) {
            window.from_ns = pz_min(window.from_ns, frame->record.start_ns);
            window.to_ns = pz_max(window.to_ns, frame->end_ns);
        }
    }
    return report_frames(window, SIZE_MAX, report);
}

bool pz_private_read_history(uint64_t from_ns, size_t last, struct pz_frame_report *report)
{
    struct pz_overhead overhead = lock_up_to_date();
    bool reported = report_frames((struct pz_window){from_ns, UINT64_MAX}, last, report);
    pz_unlock_as_overhead(overhead);
    return reported;
}

void pz_private_clear_history(void)
{
    struct pz_overhead overhead = lock_up_to_date();
    pz_frames_clear(&history.frames);
    const struct pz_thread *shared = pz_shared_thread();
    if (history.open)
        history.cleared = (struct pz_history_clearing){(uint64_t)pz_system_monotonic_ns(),
                                                       pz_call_id_at(shared, shared->fast.cursor)};
    pz_unlock_as_overhead(overhead);
}

void pz_private_set_history(size_t frames)
{
    struct pz_overhead overhead = lock_up_to_date();
    max_frames = frames;
    drop_old_frames();
    pz_unlock_as_overhead(overhead);
}
