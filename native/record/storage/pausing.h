/* Has the process follow its recording's control file (format/control.h).
 *
 * Nothing wakes the process. An entry probe's slow path looks at the file when that is due, and the
 * fast path is never open past that time. So a call that begins after a switch always obeys it,
 * however long the process has been idle.
 */
#ifndef PZ_RECORD_PAUSING_H
#define PZ_RECORD_PAUSING_H

#include "record/base/settings.h"

/* When the file is next to be looked at, by the monotonic clock. It is read without the lock. */
extern PZ_HIDDEN int64_t pz_pausing_due_ns;

/* Calls the function that pz_private_on_release has set, once, if the hold on the recording has
 * been found gone. The lock must not be held. */
void pz_pausing_tell_of_release(void);

/* ---- The rest need the lock. ---- */

/* Forgets all about the last recording. */
void pz_pausing_reset(void);

/* Takes up the recording's state as the process's file is opened, and notes it there. */
void pz_pausing_open(const struct pz_settings *settings);

/* Looks at the file if that is due, and pauses or resumes the process. */
void pz_pausing_follow(void);

/* Whether `perfzone attach` began the recording, and has since let go of it. */
bool pz_pausing_is_released(const struct pz_settings *settings);

#endif
