/* Preloaded, this makes every directory behave as on an NFS client that has just looked for a
 * recording, a moment before another host made it. STALE_NFS says what the client has cached:
 *
 *     directory   that the recording's directory does not exist
 *     manifest    that its manifest does not exist
 *     listing     that as well, and a listing in which there is nothing
 *     partial     that as well, and a listing with all but the manifest
 *     contents    that the manifest is empty
 *
 * As in Linux's client, a request to create a name goes to the server, and opening a directory or a
 * file again fetches its attributes. Here that takes a few tries, as the other host is slow.
 *
 * With any value, the file system says that it is NFS, and each fstat() of a file with writes that
 * it would have to flush prints a line.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

enum { STALE_LOOKS = 3 };

static bool knows_directory, knows_manifest;
static int listings, manifest_opens, manifest_fd = -1, dirty_fd = -1;

static bool has_cached(const char *what) { return !strcmp(getenv("STALE_NFS"), what); }

static bool ends_with(const char *path, const char *end)
{
    return strlen(path) >= strlen(end) && !strcmp(path + strlen(path) - strlen(end), end);
}

static bool hides_directory(const char *path)
{
    errno = ENOENT;
    return has_cached("directory") && !knows_directory && ends_with(path, "/rec");
}

int mkdir(const char *path, mode_t mode)
{
    knows_directory |= ends_with(path, "/rec");
    return REAL(mkdir)(path, mode);
}

DIR *opendir(const char *path)
{
    listings += ends_with(path, "/rec");
    return hides_directory(path) ? NULL : REAL(opendir)(path);
}

struct dirent *readdir(DIR *listing)
{
    bool is_stale = listings && listings <= STALE_LOOKS && !knows_manifest;
    if (is_stale && has_cached("listing"))
        return NULL;
    struct dirent *entry = REAL(readdir)(listing);
    if (entry && is_stale && has_cached("partial") && !strcmp(entry->d_name, "perfzone.run"))
        return REAL(readdir)(listing);
    return entry;
}

int openat(int directory_fd, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (!ends_with(path, "perfzone.run"))
        return REAL(openat)(directory_fd, path, flags, mode);

    bool is_hidden = has_cached("manifest") || has_cached("listing") || has_cached("partial");
    if (is_hidden && !knows_manifest && !(flags & O_CREAT)) {
        errno = ENOENT;
        return -1;
    }
    manifest_opens++;
    manifest_fd = REAL(openat)(directory_fd, path, flags, mode);
    knows_manifest |= manifest_fd >= 0;
    return manifest_fd;
}

ssize_t pread(int fd, void *bytes, size_t size, off_t offset)
{
    if (has_cached("contents") && fd == manifest_fd && manifest_opens <= STALE_LOOKS)
        return 0;
    return REAL(pread)(fd, bytes, size, offset);
}

int fstatfs(int fd, struct statfs *system)
{
    int result = REAL(fstatfs)(fd, system);
    system->f_type = 0x6969;
    return result;
}

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    dirty_fd = fd;
    return REAL(pwrite)(fd, bytes, size, offset);
}

int fstat(int fd, struct stat *status)
{
    if (fd == dirty_fd && write(STDOUT_FILENO, "flush\n", 6) == 6)
        dirty_fd = -1;
    return fstatat(fd, "", status, AT_EMPTY_PATH);
}
