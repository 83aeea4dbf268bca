/* Takes a process into its recording's directory and out again, so that the recording knows of
 * every process that belongs to it, even one that could not record. Every function needs the lock.
 */
#ifndef PZ_RECORD_MEMBERSHIP_H
#define PZ_RECORD_MEMBERSHIP_H

#include "record/base/block_buffer.h"
#include "record/base/settings.h"

/* Claims the directory for a run that this process takes part in, or starts. */
bool pz_membership_claim(const struct pz_settings *settings, struct pz_error *error);

/* A fork of root may drop its privileges before its first zone, so this claims the directory for it
 * if that has not been done. */
void pz_membership_before_fork(const struct pz_settings *settings);

/* Creates the process's file, as pz_file_create does, or tells the recording why it could not.
 * If it `chooses_attempt`, that may change the settings' output, as attempts.h says. */
bool pz_membership_create_file(struct pz_settings *settings, bool chooses_attempt,
                               struct pz_block_buffer *first_block, struct pz_error *error);

/* Whether that file is in the local directory, and not yet in the recording. */
bool pz_membership_is_file_local(void);

/* Adds the file to the roster, once it can take definitions. */
void pz_membership_list_file(const struct pz_settings *settings);

/* Tells the recording, if this process inherited one, that it cannot record. */
void pz_membership_fail(const char *directory, const char *run_id, int error);

/* Takes in what was left by a process that could not reach the recording. */
void pz_membership_take_note(const struct pz_settings *settings);

/* Also packs the file, if it is small. */
void pz_membership_close_file(const struct pz_settings *settings);

/* Brings in the finished files from the local disk and the drop box, and lets go of the directory.
 * `ends_run` means that, if this process began the run, nothing may join it any more. */
bool pz_membership_leave(const struct pz_settings *settings, bool ends_run, struct pz_error *error);

#endif
