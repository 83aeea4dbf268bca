/* Finds a run's directory on the local disk, and moves its finished files into the recording. */
#include "record/storage/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "format/checksum.h"
#include "record/storage/packing.h"
#include "record/storage/roster.h"

enum { SENDFILE_BYTES = 1 << 30 };

static uint64_t hash_setting(const struct pz_setting *setting, uint64_t seed)
{
    uint64_t words[PZ_MAX_OPTION_BYTES / 8] = {0};
    memcpy(words, setting->text, strlen(setting->text));
    return pz_checksum(words, pz_length(words), seed);
}

/* The directory is named after a hash of the recording's path and its run id, as those may be any
 * text. Returns false if the path is too long. */
static bool find_directory(const struct pz_settings *settings, char directory[PATH_MAX])
{
    uint64_t hash = hash_setting(&settings->run_id, hash_setting(&settings->output, 0));
    return snprintf(directory, PATH_MAX, "%s/perfzone-%016" PRIx64, settings->local_dir.text,
                    hash) < PATH_MAX;
}

int pz_staging_open(const struct pz_settings *settings, char directory[PATH_MAX])
{
    if (!find_directory(settings, directory))
        return ENAMETOOLONG;
    return mkdir(directory, 0700) && errno != EEXIST ? errno : 0;
}

/* Returns 0 or an errno, as do the other functions below that return an int. */
static int copy_bytes(int from, int to)
{
    for (;;) {
        ssize_t sent = sendfile(to, from, NULL, SENDFILE_BYTES);
        if (sent == 0)
            return 0;
        if (sent < 0 && errno != EINTR)
            return errno;
    }
}

/* The copy has a name that readers ignore until it is whole. */
static int copy_file(int from, int directory_fd, const char *name)
{
    char draft[NAME_MAX + 1];
    strcpy(draft, name);
    draft[strlen(draft) - 1] = '~';
    int to = openat(directory_fd, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (to < 0)
        return errno;
    int error = copy_bytes(from, to);
    if (close(to) && !error)
        error = errno;
    if (!error && renameat(directory_fd, draft, directory_fd, name))
        error = errno;
    if (error)
        unlinkat(directory_fd, draft, 0);
    return error;
}

/* Takes the file lock that a writer holds, which also keeps two processes from moving one file.
 * Returns false if somebody has it, or has already moved the file by copying it. */
static bool lock_finished_file(int fd)
{
    if (fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_len = 1}))
        return false;
    struct stat status;
    return !fstat(fd, &status) && status.st_nlink > 0 && S_ISREG(status.st_mode);
}

/* Renames the file if it can, and otherwise copies and removes it. */
static int move_locked_file(int fd, int local_fd, int output_fd, const char *name)
{
    if (!renameat(local_fd, name, output_fd, name) || errno == ENOENT)
        return 0;
    int error = copy_file(fd, output_fd, name);
    if (!error)
        unlinkat(local_fd, name, 0);
    return error;
}

static int move_if_finished(int local_fd, int output_fd, const char *name, const char *list_in)
{
    pz_pack_file(local_fd, name);
    int fd = openat(local_fd, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0)
        return errno == ENOENT ? 0 : errno;
    int error = 0;
    if (lock_finished_file(fd)) {
        error = move_locked_file(fd, local_fd, output_fd, name);
        if (list_in)
            pz_roster_add_file(list_in, name, NULL);
    }
    close(fd);
    return error;
}

int pz_move_finished_files(DIR *listing, const char *output, bool should_list)
{
    int output_fd = open(output, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (output_fd < 0)
        return errno;
    const char *list_in = should_list ? output : NULL;
    int error = 0;
    for (struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        if (pz_is_process_file(entry->d_name))
            error = move_if_finished(dirfd(listing), output_fd, entry->d_name, list_in);
        if (error)
            break;
    }
    close(output_fd);
    return error;
}

bool pz_staging_gather(const struct pz_settings *settings, struct pz_error *error)
{
    char directory[PATH_MAX];
    if (!*settings->local_dir.text || !find_directory(settings, directory))
        return true;
    DIR *listing = opendir(directory);
    if (!listing)
        return true;
    int failure = pz_move_finished_files(listing, settings->output.text, false);
    closedir(listing);
    rmdir(directory); /* This fails, harmlessly, while the directory is still in use. */
    if (failure)
        return pz_refuse(error, failure,
                         "cannot move the files in %.400s to %.400s: %s; they are still there",
                         directory, settings->output.text, strerror(failure));
    return true;
}
