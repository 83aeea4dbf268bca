/* A place in root's recording for the files of processes that have dropped their privileges. Every
 * function needs the lock.
 *
 *     RECORDING/.dropbox-NAME/KEY/
 *
 * Anybody may add a file to the inner directory, but only root may list either. So it is open to
 * just those who know the key in the run's ticket. A fork also inherits a descriptor of the outer
 * one, which serves where the path to the recording is closed to the new user.
 */
#ifndef PZ_RECORD_DROPBOX_H
#define PZ_RECORD_DROPBOX_H

#include <limits.h>

#include "record/storage/ticket.h"

/* Makes the drop box if need be. It then stays for as long as this process or a fork holds it. */
void pz_dropbox_hold(const char *directory, const struct pz_ticket *ticket);
bool pz_dropbox_is_held(void);
void pz_dropbox_release(void);

/* The descriptor of the outer directory, or -1 if the process holds none. That has a link to the
 * control file, if there is one. */
int pz_dropbox_descriptor(void);

/* Gives the inner directory's path, and returns a descriptor of it, or -1. */
int pz_dropbox_open(const char *directory, const struct pz_ticket *ticket, char path[PATH_MAX]);

/* Moves the finished files into the recording. It then removes the drop box if that is empty and
 * either nobody holds it or the recording `is_over`. */
void pz_dropbox_clear(const char *directory, const struct pz_ticket *ticket, bool is_over);

#endif
