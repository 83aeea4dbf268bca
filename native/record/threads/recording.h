/* The process's one recording: its settings, and the opening of its file.
 *
 * A recording that the environment asked for, or that a forked child inherited, has no file until
 * its first zone. So a process that only loads the library, or that forks in order to exec, leaves
 * nothing behind. That is why this lies below attach.c, while starting and stopping lie above it in
 * control/lifecycle.c.
 */
#ifndef PZ_RECORD_RECORDING_H
#define PZ_RECORD_RECORDING_H

#include "record/base/settings.h"

/* The settings of the running recording, or else of the last. They change only at a start. */
const struct pz_settings *pz_recording_settings(void);

/* Whether the time to skip at the start is over. */
bool pz_recording_is_warm(void);

/* ---- The rest need the lock. ---- */

/* Parses and keeps the settings for the next recording. */
bool pz_recording_configure(const struct pz_options *options, struct pz_error *error);

/* Creates the file, and writes all the definitions that it starts with. */
bool pz_recording_open_file(struct pz_error *error);

/* Tells every thread that a recording is running, and starts the time to skip. */
void pz_recording_begin(void);

/* Opens the file if a running recording has none yet, and ends the recording if that fails. Returns
 * whether a file is open. */
bool pz_recording_ensure_file(void);

/* Counts the files that this process has opened, and so identifies the present one. */
uint64_t pz_recording_number(void);

#endif
