/* Interns the frames of allocation samples. Their numbers outlive a recording, but a file defines
 * only those that it uses. Finding a known one needs no lock. private.h declares the functions. */

#include "record/base/lock.h"
#include "record/meters/overhead.h"
#include "record/storage/definitions.h"
#include "record/storage/space.h"
#include "support/set.h"

/* Definitions are never reused at the size limit, so frames may take only a share of it. */
enum { MAX_FRAMES = 1 << 16, FILE_SHARE_DIVISOR = 8, MAX_DEFINED_BYTES = 8 << 20 };

/* What a definition takes besides its text: the first word, the fields and a checksum. */
enum { DEFINITION_BYTES = 2 * sizeof(uint64_t) + sizeof(struct pz_definition_record) };

struct frame {
    uint64_t hash;
    uint32_t id;
    uint64_t recording; /* the latest that has defined it; atomic */
};

/* Changed only under the lock. The set and `full_recording` may be read without it. Nothing is ever
 * removed or freed. */
static struct {
    struct pz_set set;
    uint64_t recording;      /* the latest that has defined any */
    size_t defined_bytes;    /* in that one */
    uint64_t full_recording; /* the latest that has run out of room */
} frames;

/* With so few frames, 64 bits of hash are enough to tell them apart. */
static bool always_matches(const void *item, const void *wanted)
{
    (void)item, (void)wanted;
    return true;
}

static struct frame *find(uint64_t hash)
{
    return pz_set_find(&frames.set, hash, always_matches, NULL);
}

uint32_t pz_private_find_frame(uint64_t hash)
{
    const struct frame *frame = find(hash);
    bool is_defined = frame && pz_acquire(&frame->recording) == pz_this_thread->status.recording;
    return is_defined ? frame->id : 0;
}

/* Returns NULL past the limit, or without memory. */
static struct frame *find_or_add(uint64_t hash)
{
    struct frame *frame = find(hash);
    if (frame || frames.set.count == MAX_FRAMES)
        return frame;
    frame = malloc(sizeof *frame);
    if (!frame)
        return NULL;
    *frame = (struct frame){.hash = hash, .id = (uint32_t)frames.set.count + 1};
    if (pz_set_add(&frames.set, frame))
        return frame;
    free(frame);
    return NULL;
}

/* Counts a definition with that much text, and returns whether the file has room for it. */
static bool take_room(uint64_t recording, size_t text_bytes)
{
    if (frames.recording != recording)
        frames.defined_bytes = 0;
    frames.recording = recording;
    frames.defined_bytes += DEFINITION_BYTES + text_bytes;
    return frames.defined_bytes <=
           pz_min(pz_space_max_bytes() / FILE_SHARE_DIVISOR, MAX_DEFINED_BYTES);
}

static uint32_t define(uint64_t recording, uint64_t hash, struct pz_text text, uint32_t line)
{
    struct frame *frame = find_or_add(hash);
    if (frame && frame->recording == recording)
        return frame->id;
    uint32_t fields[4] = {line};
    if (!frame || !take_room(recording, text.size) ||
        !pz_define(PZ_DEFINE_FRAME, frame->id, fields, text)) {
        pz_store(&frames.full_recording, recording);
        return 0;
    }
    pz_release(&frame->recording, recording);
    return frame->id;
}

uint32_t pz_private_add_frame(uint64_t hash, struct pz_text file_and_function, uint32_t line)
{
    struct pz_thread *thread = pz_this_thread;
    uint64_t recording = thread->status.recording;
    if (recording == pz_load(&frames.full_recording))
        return 0;
    struct pz_overhead overhead = pz_overhead_begin(thread);
    uint32_t id = 0;
    if (pz_lock_unless_stuck()) {
        if (!thread->status.retired)
            id = define(recording, hash, file_and_function, line);
        pz_unlock();
    }
    pz_overhead_end(thread, overhead);
    return id;
}
