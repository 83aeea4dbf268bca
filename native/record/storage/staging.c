#include "record/storage/staging.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "format/checksum.h"

static uint64_t hash_setting(const struct pz_setting *setting, uint64_t seed)
{
    uint64_t words[PZ_MAX_OPTION_BYTES / 8] = {0};
    memcpy(words, setting->text, strlen(setting->text));
    return pz_checksum(words, pz_length(words), seed);
}

/* Named after the recording and its run, which may be any text. */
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

/* Readers see the copy only once it is whole. */
static int copy(int from, int directory, const char *name)
{
    char draft[NAME_MAX + 1];
    strcpy(draft, name);
    draft[strlen(draft) - 1] = '~';
    int to = openat(directory, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (to < 0)
        return errno;
    ssize_t sent;
    while ((sent = sendfile(to, from, NULL, 1 << 30)) > 0 || (sent < 0 && errno == EINTR))
        continue;
    int error = sent < 0 ? errno : 0;
    if ((close(to) || (!error && renameat(directory, draft, directory, name))) && !error)
        error = errno;
    if (error)
        unlinkat(directory, draft, 0);
    return error;
}

/* The writer's lock also keeps two processes from moving one file. */
static int move(int local, int shared, const char *name)
{
    int fd = openat(local, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW), error = 0;
    struct stat status;
    if (fd < 0)
        return errno == ENOENT ? 0 : errno;
    if (!fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_len = 1}) &&
        !fstat(fd, &status) && status.st_nlink && renameat(local, name, shared, name) &&
        errno != ENOENT && !(error = copy(fd, shared, name)))
        unlinkat(local, name, 0);
    close(fd);
    return error;
}

bool pz_staging_gather(const struct pz_settings *settings, struct pz_error *error)
{
    char directory[PATH_MAX];
    DIR *listing = *settings->local_dir.text && find_directory(settings, directory)
                       ? opendir(directory)
                       : NULL;
    if (!listing)
        return true;
    int shared = open(settings->output.text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int number = shared < 0 ? errno : 0;
    for (struct dirent *entry; !number && (entry = readdir(listing));) {
        const char *ending = strrchr(entry->d_name, '.');
        if (ending && !strcmp(ending, PZ_FILE_SUFFIX))
            number = move(dirfd(listing), shared, entry->d_name);
    }
    if (shared >= 0)
        close(shared);
    closedir(listing);
    rmdir(directory); /* unless it is still in use */
    return !number ||
           pz_refuse(error, number,
                     "cannot move the files in %.400s to %.400s: %s; they are still there",
                     directory, settings->output.text, strerror(number));
}
