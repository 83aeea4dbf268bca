/* Makes, enters and clears a recording's drop box. See dropbox.h. */
#include "record/storage/dropbox.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "format/control.h"
#include "format/format.h"
#include "record/base/descriptor.h"
#include "record/storage/staging.h"
#include "support/text.h"

enum {
    OUTER_MODE = 0711,
    INNER_MODE = S_ISVTX | 0733,
    HOLD_TRIES = 5,
    HOLD_WAIT_NS = 1000000,
};

/* Guarded by the lock. */
static struct {
    struct pz_descriptor outer; /* It has a shared flock(), which forks inherit. */
    char outer_path[PATH_MAX];  /* It is here because the thread may have a tiny stack. */
} dropbox;

static const char *outer_path(const char *directory, const struct pz_ticket *ticket)
{
    pz_set_text(dropbox.outer_path, "%s/" PZ_DROPBOX_PREFIX "%s", directory, ticket->name);
    return dropbox.outer_path;
}

/* The recording's directory may be another user's, who could put something else under that name. */
static int open_own_directory(int parent_fd, const char *path)
{
    int fd = openat(parent_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || (!fstat(fd, &status) && status.st_uid == geteuid()))
        return fd;
    close(fd);
    return -1;
}

/* Both directories begin closed to others. Their modes are set last, whatever the umask is. */
static bool prepare(int outer_fd, const char *key)
{
    if (flock(outer_fd, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK)
        return false;
    if (fchmod(outer_fd, OUTER_MODE) || (mkdirat(outer_fd, key, 0700) && errno != EEXIST))
        return false;
    /* If there is no control file yet, `perfzone ctl` makes the link as it makes the file. */
    int ignored = linkat(outer_fd, "../" PZ_CONTROL_NAME, outer_fd, PZ_CONTROL_NAME, 0);
    (void)ignored;
    /* Some file systems accept a mode and ignore it. */
    struct stat status;
    if (fstat(outer_fd, &status) || (status.st_mode & 0777) != OUTER_MODE)
        return true;
    return !fchmodat(outer_fd, key, INNER_MODE, 0);
}

void pz_dropbox_hold(const char *directory, const struct pz_ticket *ticket)
{
    pz_dropbox_release();
    if (!strcmp(ticket->key, "-"))
        return;
    const char *path = outer_path(directory, ticket);
    /* Another process may be removing it just now. */
    for (int tries = 0; tries < HOLD_TRIES; tries++) {
        if (mkdir(path, 0700) && errno != EEXIST)
            return;
        int fd = open_own_directory(AT_FDCWD, path);
        if (fd >= 0 && prepare(fd, ticket->key)) {
            pz_descriptor_keep(&dropbox.outer, fd);
            return;
        }
        if (fd >= 0)
            close(fd);
        nanosleep(&(struct timespec){.tv_nsec = HOLD_WAIT_NS}, NULL);
    }
    rmdir(path);
}

bool pz_dropbox_is_held(void) { return pz_descriptor_is_usable(&dropbox.outer); }
void pz_dropbox_release(void) { pz_descriptor_close(&dropbox.outer); }
int pz_dropbox_descriptor(void) { return pz_dropbox_is_held() ? dropbox.outer.fd : -1; }

int pz_dropbox_open(const char *directory, const struct pz_ticket *ticket, char path[PATH_MAX])
{
    if (snprintf(path, PATH_MAX, "%s/%s", outer_path(directory, ticket), ticket->key) >= PATH_MAX)
        return -1;
    int flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
    return pz_dropbox_is_held() ? openat(dropbox.outer.fd, ticket->key, flags) : open(path, flags);
}

static void move_files(int outer_fd, const char *key, const char *directory)
{
    int fd = open_own_directory(outer_fd, key);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (listing) {
        /* A process that came through exec has not been able to add its file to the roster. */
        pz_move_finished_files(listing, directory, true);
        closedir(listing);
    } else if (fd >= 0) {
        close(fd);
    }
}

void pz_dropbox_clear(const char *directory, const struct pz_ticket *ticket, bool is_over)
{
    const char *path = outer_path(directory, ticket);
    int outer_fd = open_own_directory(AT_FDCWD, path);
    if (outer_fd < 0)
        return;
    move_files(outer_fd, ticket->key, directory);
    if (is_over || !flock(outer_fd, LOCK_EX | LOCK_NB) || errno != EWOULDBLOCK) {
        unlinkat(outer_fd, ticket->key, AT_REMOVEDIR);
        unlinkat(outer_fd, PZ_CONTROL_NAME, 0);
        rmdir(path);
    }
    close(outer_fd);
}
