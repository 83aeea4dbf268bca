/* Keeps what one zone was measured to cost, and notes it in each file that it is true of.
 * calls/calibration.c does the measuring. */
#ifndef PZ_RECORD_ZONE_COST_H
#define PZ_RECORD_ZONE_COST_H

#include <stdbool.h>

enum pz_language { PZ_LANGUAGE_C, PZ_LANGUAGE_PYTHON, PZ_LANGUAGES };
enum { PZ_COST_NOTE_BYTES = 2048 };

/* Returns true, to one caller only, if the cost of a zone in C is still to be measured. */
bool pz_zone_cost_claim_native(void);

/* ---- The rest need the lock. ---- */

/* Writes the `cost=` property to the file, and keeps it for forked children. */
void pz_zone_cost_record(enum pz_language language, const char *note);

/* Writes the kept notes to a new file. So a forked child need not measure again. */
void pz_zone_cost_repeat(void);

/* Drops the kept notes, as they do not hold for other settings. */
void pz_zone_cost_forget(void);

#endif
