#include "record/buffer/history.h"

#include "record/base/thread.h"
#include "record/meters/overhead.h"
#include "record/storage/space.h"
#include "replay/queues.h"

static size_t length = 300;

static struct {
    bool open;
    uint64_t first_index;
    struct pz_frames frames;
    struct pz_replay replay;
} history;

void pz_history_add(struct pz_frame_record frame)
{
    if (!history.open) {
        history.open = true;
        history.first_index = frame.index;
        pz_frames_init(&history.frames, pz_space_catalog(), true);
        pz_replay_init(&history.replay, pz_space_catalog(), &history.frames.sink,
                       (struct pz_window){0, UINT64_MAX});
    }
    history.replay.out_of_memory |= !pz_frames_add(&history.frames, frame);
    pz_frames_keep(&history.frames, length + 1);
}

/* The thread may be writing meanwhile. */
static void replay_news(struct pz_thread *thread)
{
    const uint64_t *from = thread->buffer.unreplayed, *to = from, *whole = from;
    for (uint64_t word;
         to < thread->buffer.block.words + PZ_BLOCK_WORDS && (word = pz_acquire(to));) {
        to += pz_words_of(word);
        if (pz_kind_of(word) != PZ_RESUMED) /* which is nothing without the edge after it */
            whole = to;
    }
    thread->buffer.unreplayed = whole;
    if (whole > from)
        pz_replay_more(
            &history.replay, thread->identity.index,
            (struct pz_records){from, whole, thread->fast.id_bias + (uintptr_t)from / 8});
}

void pz_history_catch_up(void)
{
    if (!history.open)
        return;
    pz_threads_visit(replay_news);
    if (history.replay.threads_waiting) {
        /* What they wait for may have been written just after its thread was visited. */
        pz_threads_visit(replay_news);
        pz_replay_catch_up(&history.replay);
    }
    pz_replay_forget_threads(&history.replay, &(struct pz_map){0});
}

uint64_t pz_history_start_of(uint64_t index)
{
    const struct pz_frame *frame = pz_frames_find(&history.frames, index);
    return frame ? frame->is.start_ns : 0;
}

bool pz_history_has_dropped(uint64_t index)
{
    const struct pz_frames *frames = &history.frames;
    return frames->list.count && index >= history.first_index &&
           index < pz_vector_at(&frames->list, struct pz_frame, frames->first).is.index;
}

void pz_history_close(void)
{
    pz_replay_free(&history.replay);
    pz_frames_free(&history.frames);
    memset(&history, 0, sizeof history);
}

static struct pz_overhead lock_up_to_date(void)
{
    struct pz_overhead overhead = pz_lock_as_overhead();
    pz_history_catch_up();
    pz_queues_release(&history.replay, history.replay.frame_id);
    return overhead;
}

bool pz_private_read_history(uint64_t from_ns, size_t last, struct pz_frame_report *report)
{
    struct pz_overhead overhead = lock_up_to_date();
    bool ok = !history.open ||
              (pz_frames_choose(&history.frames, (struct pz_window){from_ns, UINT64_MAX}, last) &&
               pz_frames_report(&history.frames, report) && !history.replay.out_of_memory);
    pz_unlock_as_overhead(overhead);
    return ok;
}

void pz_private_clear_history(void)
{
    struct pz_overhead overhead = lock_up_to_date();
    pz_frames_clear(&history.frames);
    pz_unlock_as_overhead(overhead);
}

void pz_private_set_history(size_t frames)
{
    struct pz_overhead overhead = lock_up_to_date();
    length = frames;
    pz_frames_keep(&history.frames, length + 1);
    pz_unlock_as_overhead(overhead);
}
