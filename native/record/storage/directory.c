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
    for (struct dirent *entry; (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") && strcmp(entry->d_name, ".."))
            return false;
    return true;
}

static int write_manifest(int directory_fd, const char *line)
{
    int fd = openat(directory_fd, PZ_MANIFEST_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return errno == EEXIST ? 0 : errno;
    ssize_t written = pz_system_write(fd, line, strlen(line));
    int error = written < 0 ? errno : (size_t)written < strlen(line) ? ENOSPC : 0;
    close(fd);
    if (error)
        unlinkat(directory_fd, PZ_MANIFEST_NAME, 0);
    return error;
}

/* 0 if the manifest starts with `line`; ENOTEMPTY if there is none; EEXIST if it is another's. */
static int compare_manifest(int directory_fd, const char *line)
{
    int fd = openat(directory_fd, PZ_MANIFEST_NAME, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? ENOTEMPTY : errno;
    char found[PZ_MAX_RUN_ID_BYTES + 16] = "";
    /* Another process of this run may have created the file and not yet written it. */
    for (int tries = 0; tries < 100 && !pread(fd, found, sizeof found - 1, 0); tries++)
        nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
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
    char line[PZ_MAX_RUN_ID_BYTES + 16];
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
    int number = claim(directory, run_id);
    if (!number)
        return true;
    if (number == EEXIST || number == ENOTEMPTY)
        return pz_refuse(error, number, "%s already holds %s; choose a new or empty directory",
                         directory, number == EEXIST ? "another recording" : "other files");
    return pz_refuse(error, number, "cannot record in %s: %s; choose a directory you can write to",
                     directory, strerror(number));
}

bool pz_directory_is_over(const char *directory)
{
    const char *owned = getenv("_PERFZONE_OWNED");
    char text[PZ_MAX_RUN_ID_BYTES + 64];
    if (!owned || strcmp(owned, directory))
        return false;
    if (!pz_read_text(text, sizeof text, "%s/" PZ_MANIFEST_NAME, directory))
        return errno == ENOENT;
    return strstr(text, "\nover=1");
}
