/* Keeps descriptors out of the program's way, and checks them before they are used. */
#include "record/base/descriptor.h"

#include <fcntl.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "support/system.h"

/* This is above the numbers that a program which closes or assigns descriptors is likely to
 * reuse. */
enum { PREFERRED_FD = 512 };

void pz_descriptor_keep(struct pz_descriptor *descriptor, int fd)
{
    struct stat status = {0};
    fstat(fd, &status);
    *descriptor = (struct pz_descriptor){true, fd, status.st_dev, status.st_ino};
    int lowest = (int)pz_min(pz_system_max_open_files() / 2, PREFERRED_FD);
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, lowest);
    if (moved >= 0) {
        close(fd);
        descriptor->fd = moved;
    }
}

bool pz_descriptor_is_of(const struct pz_descriptor *descriptor, const struct stat *status)
{
    return status->st_dev == descriptor->device && status->st_ino == descriptor->inode;
}

bool pz_descriptor_matches(const struct pz_descriptor *descriptor, int fd, struct stat *status)
{
    return descriptor->is_kept && !fstat(fd, status) && pz_descriptor_is_of(descriptor, status);
}

bool pz_descriptor_is_usable(const struct pz_descriptor *descriptor)
{
    struct stat status;
    return pz_descriptor_matches(descriptor, descriptor->fd, &status) && status.st_nlink > 0;
}

bool pz_descriptor_reopen(struct pz_descriptor *descriptor, const char *path)
{
    struct stat status;
    if (!pz_descriptor_matches(descriptor, descriptor->fd, &status))
        return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool is_reopened = !fstat(fd, &status) && dup3(fd, descriptor->fd, O_CLOEXEC) >= 0;
    if (is_reopened)
        *descriptor = (struct pz_descriptor){true, descriptor->fd, status.st_dev, status.st_ino};
    close(fd);
    return is_reopened;
}

void pz_descriptor_close(struct pz_descriptor *descriptor)
{
    struct stat status;
    if (pz_descriptor_matches(descriptor, descriptor->fd, &status))
        close(descriptor->fd);
    descriptor->is_kept = false;
}

bool pz_is_remote(int fd)
{
    static const uint32_t nfs = 0x6969, lustre = 0x0bd00bd0, smb2 = 0xfe534d42, cifs = 0xff534d42,
                          gpfs = 0x47504653, ceph = 0x00c36400, beegfs = 0x19830326;
    struct statfs system;
    uint32_t type = fstatfs(fd, &system) ? 0 : (uint32_t)system.f_type;
    return type == nfs || type == lustre || type == smb2 || type == cifs || type == gpfs ||
           type == ceph || type == beegfs;
}
