/* Creates a recording's directory, and the manifest in it that says which run it belongs to. */
#include "record/storage/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "format/samples.h"
#include "record/base/settings.h"
#include "record/storage/ticket.h"
#include "support/seats.h"
#include "support/system.h"
#include "support/text.h"

enum {
    MANIFEST_LINE_BYTES = PZ_MAX_RUN_ID_BYTES + 32,

    /* While another process seems to be making the manifest, the waits between looks at it double
     * from the first to the last. */
    FIRST_WAIT_NS = 1000000,
    LAST_WAIT_NS = 512000000,
};

/* Does what `mkdir -p` does. Like the other static functions here, it returns 0 or an errno.
 *
 * An NFS client remembers that a name was not found, even after another host has made it. A request
 * to create the name goes to the server, and corrects that. So this file asks to create, where on a
 * local disk it would be enough to look. */
static int make_directories(const char *directory)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/", directory) >= (int)sizeof path)
        return ENAMETOOLONG;
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        int error = mkdir(path, 0777) ? errno : 0;
        if (error && error != EEXIST && access(path, F_OK))
            return error;
        *slash = '/';
    }
    return 0;
}

/* In order of precedence. */
enum contents { NOTHING, OTHER_FILES, RECORDERS_FILES, MANIFEST };

static enum contents classify(const char *name)
{
    if (!strcmp(name, ".") || !strcmp(name, ".."))
        return NOTHING;
    if (!strcmp(name, PZ_MANIFEST_NAME))
        return MANIFEST;
    static const char *const prefixes[] = {"perfzone.", PZ_DROPBOX_PREFIX, PZ_SEATS_NAME};
    for (size_t at = 0; at < pz_length(prefixes); at++)
        if (pz_skip_prefix(name, prefixes[at]))
            return RECORDERS_FILES;
    if (pz_is_process_file(name) || strstr(name, PZ_SAMPLES_SUFFIX) || strstr(name, ".pz~"))
        return RECORDERS_FILES;
    return OTHER_FILES;
}

static enum contents list_contents(DIR *listing)
{
    enum contents most = NOTHING;
    for (struct dirent *entry; most != MANIFEST && (entry = readdir(listing));) {
        enum contents found = classify(entry->d_name);
        most = pz_max(most, found);
    }
    return most;
}

/* It is no error if another process has just written one. */
static int write_manifest(int directory_fd, const char *run_id, bool is_remade)
{
    int fd = openat(directory_fd, PZ_MANIFEST_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return errno == EEXIST ? 0 : errno;
    char text[MANIFEST_LINE_BYTES];
    pz_set_text(text, "run=%s\n%s", run_id, is_remade ? "remade=1\n" : "");
    ssize_t written = pz_system_write(fd, text, strlen(text));
    int error = 0;
    if (written < 0)
        error = errno;
    else if ((size_t)written < strlen(text))
        error = ENOSPC;
    if (close(fd) && !error)
        error = errno;
    if (error)
        unlinkat(directory_fd, PZ_MANIFEST_NAME, 0);
    return error;
}

/* Returns 0 if the manifest is that run's, EEXIST if it is another's, and ENODATA if it is empty,
 * as it is until its maker has written it. */
static int compare_manifest(int directory_fd, const char *run_id, int extra_flags)
{
    int fd = openat(directory_fd, PZ_MANIFEST_NAME, O_RDONLY | O_CLOEXEC | extra_flags, 0666);
    if (fd < 0)
        return errno;
    char found[MANIFEST_LINE_BYTES] = "", wanted[MANIFEST_LINE_BYTES];
    ssize_t size = pread(fd, found, sizeof found - 1, 0);
    int error = size < 0 ? errno : ENODATA;
    close(fd);
    if (size <= 0)
        return error;
    pz_set_text(wanted, "run=%s\n", run_id);
    return strncmp(found, wanted, strlen(wanted)) ? EEXIST : 0;
}

/* Returns ENODATA, ENOENT or ESTALE if a later look may find the manifest. */
static int claim_listed(DIR *listing, const char *run_id, bool was_claimed)
{
    enum contents contents = list_contents(listing);
    if (contents == NOTHING) {
        int error = write_manifest(dirfd(listing), run_id, was_claimed);
        if (error)
            return error;
    }
    int error = compare_manifest(dirfd(listing), run_id, 0);
    if (error != ENOENT || contents == RECORDERS_FILES)
        return error;
    if (contents == OTHER_FILES)
        return ENOTEMPTY;
    return compare_manifest(dirfd(listing), run_id, O_CREAT);
}

/* The directory and the manifest are opened afresh for each look, because only that makes an NFS
 * client ask the server whether they have changed. */
static int claim(const char *directory, const char *run_id, bool was_claimed)
{
    for (long wait_ns = FIRST_WAIT_NS;; wait_ns *= 2) {
        int error = make_directories(directory);
        if (error)
            return error;
        DIR *listing = opendir(directory);
        error = listing ? claim_listed(listing, run_id, was_claimed) : errno;
        if (listing)
            closedir(listing);
        if (error != ENODATA && error != ENOENT && error != ESTALE)
            return error;
        if (wait_ns > LAST_WAIT_NS) {
            if (error == ENODATA)
                return EEXIST;
            return listing && error == ENOENT ? ENOTEMPTY : error;
        }
        nanosleep(&(struct timespec){.tv_nsec = wait_ns}, NULL);
    }
}

bool pz_directory_is_of_run(const char *directory, const char *run_id)
{
    int fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return false;
    int error = compare_manifest(fd, run_id, 0);
    close(fd);
    return !error;
}

/* Returns true if the failure is 0, and otherwise words it. */
static bool check_claim(int failure, const char *directory, struct pz_error *error)
{
    if (!failure)
        return true;
    if (failure == EEXIST || failure == ENOTEMPTY)
        return pz_refuse(error, failure, "%s already holds %s; choose a new or empty directory",
                         directory, failure == EEXIST ? "another recording" : "other files");
    return pz_refuse(error, failure, "cannot record in %s: %s; choose a directory you can write to",
                     directory, strerror(failure));
}

bool pz_directory_claim(const char *directory, const char *run_id, struct pz_error *error)
{
    const struct pz_ticket *ticket = pz_ticket_held(directory, run_id);
    return check_claim(claim(directory, run_id, ticket && ticket->is_claimed), directory, error);
}

bool pz_directory_claim_new(const char *directory, const char *run_id, struct pz_error *error)
{
    return check_claim(claim(directory, run_id, false), directory, error);
}

/* The process that began the recording names it in _PERFZONE_OWNED, and adds `over=1` to the
 * manifest when it ends. A recording that has been removed is over too. */
bool pz_directory_is_over(const char *directory)
{
    const char *owned = getenv("_PERFZONE_OWNED");
    char text[PZ_MAX_RUN_ID_BYTES + 64];
    if (!owned || strcmp(owned, directory))
        return false;
    if (!pz_read_text(text, sizeof text, "%s/" PZ_MANIFEST_NAME, directory))
        return errno == ENOENT;
    return strstr(text, "\nover=1") != NULL;
}
