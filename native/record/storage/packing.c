/* Packs a file into a draft and renames that over it, so that a reader or a crash finds one whole
 * form or the other. */
#include "record/storage/packing.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "format/checksum.h"
#include "format/packed.h"
#include "record/base/descriptor.h"
#include "support/system.h"

static bool has_writer(int fd)
{
    struct flock lock = {.l_type = F_RDLCK, .l_len = 1};
    return fcntl(fd, F_OFD_GETLK, &lock) || lock.l_type != F_UNLCK;
}

static bool is_worth_reading(int fd, size_t blocks)
{
    struct pz_file_header header;
    if (has_writer(fd) || pread(fd, &header, sizeof header, 0) != sizeof header)
        return false;
    if (header.checksum != pz_header_checksum(&header) || header.version != PZ_FORMAT_VERSION ||
        header.flags & PZ_FILE_PACKED)
        return false;
    /* A buffered file loses its lock if the program closes the descriptor, and may still be live.
     */
    if (header.flags & PZ_FILE_BUFFERED && !header.stop_ns)
        return false;
    /* Copies are full, so only the other blocks can shrink. */
    return header.running.copies <= (blocks - 1) / 2;
}

static bool is_removed(int fd)
{
    struct stat status;
    return fstat(fd, &status) || !status.st_nlink;
}

/* A compactor removes the file and then its draft. So if the file is still there once the draft is,
 * the renaming cannot bring back one that has been taken. */
static void replace(int old_fd, int directory_fd, const char *path, mode_t mode, const void *bytes,
                    size_t size)
{
    char *draft = strdup(path);
    if (!draft)
        return;
    draft[strlen(draft) - 1] = '~';
    int fd = openat(directory_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0) {
        bool is_written = pz_system_write(fd, bytes, size) == (ssize_t)size && !fchmod(fd, mode);
        if (close(fd) || !is_written || is_removed(old_fd) ||
            renameat(directory_fd, draft, directory_fd, path))
            unlinkat(directory_fd, draft, 0);
    }
    free(draft);
}

static void pack_open_file(int fd, int directory_fd, const char *path)
{
    struct stat status;
    if (fstat(fd, &status) || !S_ISREG(status.st_mode) || status.st_size % PZ_BLOCK_BYTES)
        return;
    size_t bytes = (size_t)status.st_size;
    size_t blocks = bytes / PZ_BLOCK_BYTES;
    if (!blocks || blocks > PZ_MAX_PACKED_BLOCKS || !is_worth_reading(fd, blocks))
        return;

    struct pz_packed_prefix *prefix = malloc(sizeof *prefix + bytes);
    if (prefix && pread(fd, prefix + 1, bytes, 0) == (ssize_t)bytes) {
        size_t packed_bytes = sizeof *prefix + pz_pack((uint64_t *)(prefix + 1), blocks, prefix);
        if (packed_bytes < bytes / 2)
            replace(fd, directory_fd, path, status.st_mode & 0666, prefix, packed_bytes);
    }
    free(prefix);
}

void pz_pack_file(int directory_fd, const char *path)
{
    int fd = openat(directory_fd, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return;
    pack_open_file(fd, directory_fd, path);
    close(fd);
}

void pz_pack_directory(const char *directory)
{
    DIR *listing = opendir(directory);
    if (!listing)
        return;
    /* On a network file system, the lock of another host's writer may not be seen. */
    bool can_see_writers = !pz_is_remote(dirfd(listing));
    for (struct dirent *entry; can_see_writers && (entry = readdir(listing));)
        if (pz_is_process_file(entry->d_name))
            pz_pack_file(dirfd(listing), entry->d_name);
    closedir(listing);
}
