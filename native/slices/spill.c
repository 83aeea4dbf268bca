/* Moves a spill's older bytes to its file, and finds them again. */

#include "slices/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { MAX_TAIL_BYTES = 4 << 20 };

static bool fail(struct pz_spill *spill, int error)
{
    spill->error = error;
    return false;
}

/* /var/tmp comes before /tmp, which is often memory. */
static bool open_file(struct pz_spill *spill)
{
    const char *directories[] = {getenv("TMPDIR"), "/var/tmp", "/tmp"};
    for (size_t at = 0; at < pz_length(directories); at++) {
        if (!directories[at] || !*directories[at])
            continue;
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/perfzone-XXXXXX", directories[at]);
        spill->fd = mkostemp(path, O_CLOEXEC);
        if (spill->fd >= 0) {
            unlink(path);
            spill->directory = directories[at];
            return true;
        }
    }
    return fail(spill, errno);
}

static bool write_file(struct pz_spill *spill, uint64_t offset, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(spill->fd, bytes + done, size - done, (off_t)(offset + done));
        if (written > 0)
            done += (size_t)written;
        else if (!written || errno != EINTR)
            return fail(spill, written ? errno : ENOSPC);
    }
    return true;
}

bool pz_spill_reserve(struct pz_spill *spill, size_t size, uint64_t *offset)
{
    if (spill->tail.count + size > MAX_TAIL_BYTES) {
        if (!spill->directory && !open_file(spill))
            return false;
        if (!write_file(spill, spill->filed, spill->tail.items, spill->tail.count))
            return false;
        spill->filed += spill->tail.count;
        spill->tail.count = 0;
    }
    *offset = spill->filed + spill->tail.count;
    void *piece = pz_vector_extend(&spill->tail, 1, size);
    if (piece)
        memset(piece, 0, size);
    return piece != NULL;
}

bool pz_spill_write(struct pz_spill *spill, uint64_t offset, const void *bytes, size_t size)
{
    if (offset < spill->filed)
        return write_file(spill, offset, bytes, size);
    memcpy((char *)spill->tail.items + (offset - spill->filed), bytes, size);
    return true;
}

bool pz_spill_read(struct pz_spill *spill, uint64_t offset, void *bytes, size_t size)
{
    if (offset >= spill->filed) {
        memcpy(bytes, (const char *)spill->tail.items + (offset - spill->filed), size);
        return true;
    }
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(spill->fd, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (got > 0)
            done += (size_t)got;
        else if (!got || errno != EINTR)
            return fail(spill, got ? errno : EIO);
    }
    return true;
}

void pz_spill_free(struct pz_spill *spill)
{
    if (spill->directory)
        close(spill->fd);
    pz_vector_free(&spill->tail);
    *spill = (struct pz_spill){0};
}
