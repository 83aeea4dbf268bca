/* Lists the processes of a recording, so that a reader can tell when a file is missing or does not
 * belong. Every function needs the lock.
 *
 * An append is atomic on NFS only among the processes of one host. So each host has a roster of its
 * own, and one for each user, as a user may not write to another's.
 */
#ifndef PZ_RECORD_ROSTER_H
#define PZ_RECORD_ROSTER_H

#include "record/storage/ticket.h"

/* Holds the roster open, for this process and its forks to use once they have dropped privileges.
 */
void pz_roster_keep_open(const char *directory);
void pz_roster_close(void);

/* `local_directory` is where the file is being written, or NULL if that is in the recording. */
bool pz_roster_add_file(const char *directory, const char *name, const char *local_directory);

/* Says that this process could not record. If `directory` is NULL or out of reach, it leaves a note
 * in /tmp instead, for another holder of the ticket to take in. */
void pz_roster_add_failure(const char *directory, const struct pz_ticket *ticket, int error);

bool pz_roster_has_note(const struct pz_ticket *ticket);

/* Moves that note into the roster. With a `directory` of NULL, it is only removed. */
void pz_roster_take_note(const char *directory, const struct pz_ticket *ticket);

#endif
