/* Holds the results of calibration. */
#include "record/meters/zone_cost.h"

#include <string.h>

#include "record/base/text.h"
#include "record/storage/definitions.h"

/* The flag is atomic, and the notes are guarded by the lock. A forked child inherits both. */
static struct {
    bool native_claimed;
    char notes[PZ_LANGUAGES][PZ_COST_NOTE_BYTES]; /* empty until measured */
} cost;

bool pz_zone_cost_claim_native(void)
{
    if (pz_load(&cost.native_claimed))
        return false;
    return !__atomic_exchange_n(&cost.native_claimed, true, __ATOMIC_RELAXED);
}

void pz_zone_cost_record(enum pz_language language, const char *note)
{
    strcpy(cost.notes[language], note);
    pz_define(PZ_DEFINE_PROPERTY, 0, NULL, pz_text_of(note));
}

void pz_zone_cost_repeat(void)
{
    for (enum pz_language language = 0; language < PZ_LANGUAGES; language++)
        if (*cost.notes[language])
            pz_define(PZ_DEFINE_PROPERTY, 0, NULL, pz_text_of(cost.notes[language]));
}

void pz_zone_cost_forget(void)
{
    for (enum pz_language language = 0; language < PZ_LANGUAGES; language++)
        *cost.notes[language] = '\0';
    pz_store(&cost.native_claimed, false);
}
