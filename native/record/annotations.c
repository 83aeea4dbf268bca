/* Tags and counts on the innermost open call. */

#include "record/chunk.h"
#include "record/definitions.h"
#include "record/recording.h"
#include "record/stall.h"
#include "record/state.h"
#include "record/warn.h"

static PZ_NOINLINE void shorten(struct pz_value *value)
{
    value->bits = pz_text_cut((struct pz_text){value->text, value->bits}, PZ_MAX_TAG_BYTES).size;
    if (pz_first_time_past(PZ_LIMIT_TAG)) {
        pz_lock();
        pz_warn("tags longer than %d bytes are cut short", PZ_MAX_TAG_BYTES);
        pz_unlock();
    }
}

void pz_private_annotate(enum pz_kind kind, const struct pz_value *given)
{
    uint64_t epoch = pz_load(&pz_epoch);
    if (!(epoch & PZ_EPOCH_RECORDING))
        return;
    struct pz_thread *thread = pz_this_thread;
    if (pz_unlikely(thread->epoch != epoch) && !(thread = pz_recording_thread()))
        return;
    /* When the file is full, what room is left is for the ends of calls. */
    if (!thread->top->id || thread->too_deep || thread->dropping || !given->key)
        return;

    struct pz_value value = *given;
    if (value.type == PZ_TEXT && value.bits > PZ_MAX_TAG_BYTES)
        shorten(&value);
    if (thread->cursor + pz_value_words(&value) > thread->leave.limit && !pz_chunk_renew(thread))
        return;
    uint32_t head = pz_load(thread->counters.watched[PZ_RING_FAULTS]);
    pz_put_value(thread, kind, &value);
    pz_check_own_faults(thread, head);
}
