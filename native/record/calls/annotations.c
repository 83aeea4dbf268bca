/* Writes tags and counts, which belong to the thread's innermost open call. */

#include "record/base/generation.h"
#include "record/base/lock.h"
#include "record/base/records.h"
#include "record/base/text.h"
#include "record/base/thread.h"
#include "record/buffer/chunk.h"
#include "record/meters/overhead.h"
#include "record/storage/warnings.h"
#include "record/threads/attach.h"

static PZ_NOINLINE void cut_text_short(struct pz_value *value)
{
    value->bits = pz_text_cut((struct pz_text){value->text, value->bits}, PZ_MAX_TAG_BYTES).size;
    if (pz_first_time_past(PZ_LIMIT_TAG)) {
        pz_lock();
        pz_warn("tags longer than %d bytes are cut short", PZ_MAX_TAG_BYTES);
        pz_unlock();
    }
}

/* Whether the value has a key, and the innermost call is a recorded one. When the file is full,
 * what room is left is kept for the ends of calls. */
PZ_INLINE bool can_annotate(const struct pz_thread *thread, const struct pz_value *value)
{
    return thread->fast.top->id && !thread->stack.too_deep && !thread->status.dropping &&
           value->key;
}

PZ_INLINE void put(struct pz_thread *thread, enum pz_kind kind, const struct pz_value *value)
{
    uint32_t head = pz_fault_ring_head(thread);
    pz_put_value(thread, kind, value);
    pz_discount_own_faults(thread, head);
}

static PZ_NOINLINE void annotate_slowly(enum pz_kind kind, const struct pz_value *given)
{
    struct pz_thread *thread = pz_attach_thread();
    if (!thread || !can_annotate(thread, given))
        return;

    struct pz_value value = *given;
    if (value.type == PZ_TEXT && value.bits > PZ_MAX_TAG_BYTES)
        cut_text_short(&value);
    if (thread->fast.cursor + pz_value_words(&value) > thread->fast.exit.cursor &&
        !pz_chunk_renew(thread))
        return;
    put(thread, kind, &value);
}

/* The fast path is for numbers, which always fit below the limit of an entry probe. */
void pz_private_annotate(enum pz_kind kind, const struct pz_value *value)
{
    uint64_t generation = pz_load(&pz_generation);
    if (!(generation & PZ_GENERATION_RECORDING))
        return;
    struct pz_thread *thread = pz_this_thread;
    if (pz_likely(thread->status.generation == generation && value->type != PZ_TEXT &&
                  can_annotate(thread, value) && thread->fast.cursor < thread->fast.entry.cursor))
        put(thread, kind, value);
    else
        annotate_slowly(kind, value);
}
