/* Opens, checks, reads and closes files in /proc. */

#include "support/proc_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/own_io.h"
#include "support/system.h"

/* Returns a descriptor, or minus an errno. */
static int open_path(const char *path)
{
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static long read_string(int fd, char *text, size_t size)
{
    long length = pz_own_pread(fd, text, size - 1, 0);
    text[pz_max(length, 0)] = '\0';
    return length;
}

static bool is_still_ours(const struct pz_proc_file *file)
{
    struct stat status;
    return file->fd && !fstat(file->fd, &status) && status.st_dev == file->device &&
           status.st_ino == file->inode;
}

/* Returns 0, or minus an errno. */
static int hold(struct pz_proc_file *file, const char *path)
{
    *file = (struct pz_proc_file){0};
    int fd = open_path(path);
    if (fd < 0)
        return fd;
    struct stat status = {0};
    fstat(fd, &status);
    *file = (struct pz_proc_file){pz_system_move_up(fd), status.st_dev, status.st_ino};
    return file->fd ? 0 : -EMFILE;
}

long pz_proc_file_read(struct pz_proc_file *file, const char *path, char *text, size_t size)
{
    int saved_errno = errno;
    long result = is_still_ours(file) ? 0 : hold(file, path);
    if (!result)
        result = read_string(file->fd, text, size);
    errno = saved_errno;
    return result;
}

long pz_proc_file_read_once(const char *path, char *text, size_t size)
{
    int saved_errno = errno;
    int fd = open_path(path);
    long result = fd;
    if (fd >= 0) {
        result = read_string(fd, text, size);
        pz_system_close(fd);
    }
    errno = saved_errno;
    return result;
}

void pz_proc_file_close(struct pz_proc_file *file)
{
    int saved_errno = errno;
    if (is_still_ours(file))
        pz_system_close(file->fd);
    file->fd = 0;
    errno = saved_errno;
}
