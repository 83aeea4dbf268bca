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

#include "record/base/settings.h"
#include "support/system.h"
#include "support/text.h"

enum {
    MANIFEST_LINE_BYTES = PZ_MAX_RUN_ID_BYTES + 16,
    MANIFEST_TRIES = 100, /* how often to look at a manifest that is still empty */
    MANIFEST_WAIT_NS = 5000000,
};

/* Does what `mkdir -p` does. Like the other static functions here, it returns 0 or an errno. */
static int make_directories(const char *directory)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/", directory) >= (int)sizeof path)
        return ENAMETOOLONG;
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (access(path, F_OK) && mkdir(path, 0777) && errno != EEXIST)
            return errno;
        *slash = '/';
    }
    return 0;
}

static bool is_empty(DIR *listing)
{
    for (struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
        if (strcmp(entry->d_name, ".") && strcmp(entry->d_name, ".."))
            return false;
    return true;
}

/* It is no error if another process has just written one. */
static int write_manifest(int directory_fd, const char *line)
{
    int fd = openat(directory_fd, PZ_MANIFEST_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return errno == EEXIST ? 0 : errno;
    ssize_t written = pz_system_write(fd, line, strlen(line));
    int error = 0;
    if (written < 0)
        error = errno;
    else if ((size_t)written < strlen(line))
        error = ENOSPC;
    close(fd);
    if (error)
        unlinkat(directory_fd, PZ_MANIFEST_NAME, 0);
    return error;
}

/* Returns 0 if the manifest starts with `line`, ENOTEMPTY if there is no manifest, and EEXIST if it
 * is another run's. */
static int compare_manifest(int directory_fd, const char *line)
{
    int fd = openat(directory_fd, PZ_MANIFEST_NAME, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? ENOTEMPTY : errno;
    char found[MANIFEST_LINE_BYTES] = "";
    /* Another process of this run may have created the file and not yet written it. */
    for (int tries = 0; tries < MANIFEST_TRIES; tries++) {
        if (pread(fd, found, sizeof found - 1, 0) != 0)
            break;
        nanosleep(&(struct timespec){.tv_nsec = MANIFEST_WAIT_NS}, NULL);
    }
    close(fd);
    return strncmp(found, line, strlen(line)) ? EEXIST : 0;
}

static int claim(const char *directory, const char *run_id)
{
    int error = make_directories(directory);
    if (error)
        return error;
    DIR *listing = opendir(directory);
    if (!listing)
        return errno;
    char line[MANIFEST_LINE_BYTES];
    snprintf(line, sizeof line, "run=%s\n", run_id);
    if (is_empty(listing))
        error = write_manifest(dirfd(listing), line);
    if (!error)
        error = compare_manifest(dirfd(listing), line);
    closedir(listing);
    return error;
}

bool pz_directory_claim(const char *directory, const char *run_id, struct pz_error *error)
{
    int failure = claim(directory, run_id);
    if (!failure)
        return true;
    if (failure == EEXIST || failure == ENOTEMPTY)
        return pz_refuse(error, failure, "%s already holds %s; choose a new or empty directory",
                         directory, failure == EEXIST ? "another recording" : "other files");
    return pz_refuse(error, failure, "cannot record in %s: %s; choose a directory you can write to",
                     directory, strerror(failure));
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
