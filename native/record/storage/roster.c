/* Appends lines to a recording's roster, by whichever way is still open to the process. */
#include "record/storage/roster.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "format/format.h"
#include "record/base/descriptor.h"
#include "support/portability.h"
#include "support/system.h"
#include "support/text.h"

/* Guarded by the lock. The texts are here because the thread may have a tiny stack. */
static struct {
    struct pz_descriptor kept;
    char boot_id[40];
    char path[PATH_MAX];
    char line[PATH_MAX];
} roster;

/* Hosts may share a name, so the roster is named after the kernel's boot id where there is one. */
static int open_roster(const char *directory)
{
    char *id = roster.boot_id;
    if (!*id && !pz_read_text(id, sizeof roster.boot_id, "/proc/sys/kernel/random/boot_id"))
        pz_set_text(roster.boot_id, "%08" PRIx32, (uint32_t)pz_system_wall_ns());
    pz_set_text(roster.path, "%s/perfzone.%.13s-%u" PZ_ROSTER_SUFFIX, directory, id, geteuid());
    return open(roster.path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
                0666);
}

void pz_roster_keep_open(const char *directory)
{
    pz_roster_close();
    int fd = open_roster(directory);
    if (fd >= 0)
        pz_descriptor_keep(&roster.kept, fd);
}

void pz_roster_close(void) { pz_descriptor_close(&roster.kept); }

/* A line goes in one write, so that it cannot be mixed with another process's. */
static bool write_line(int fd)
{
    size_t size = strlen(roster.line);
    for (size_t at = 0; at < size; at++)
        if (roster.line[at] == '\n')
            roster.line[at] = '?';
    roster.line[size] = '\n';
    ssize_t written = pz_system_write(fd, roster.line, size + 1);
    roster.line[size] = '\0';
    return written == (ssize_t)size + 1;
}

static bool append_line(const char *directory)
{
    int fd = open_roster(directory);
    if (fd < 0)
        return pz_descriptor_is_usable(&roster.kept) && write_line(roster.kept.fd);
    bool is_written = write_line(fd);
    return !close(fd) && is_written;
}

bool pz_roster_add_file(const char *directory, const char *name, const char *local_directory)
{
    pz_set_text(roster.line, "file=%s", name);
    if (local_directory)
        pz_add_text(roster.line, " %s", local_directory);
    return append_line(directory);
}

/* If the line cannot be written, an empty file stands for it. Making one needs neither a descriptor
 * nor room for data. */
static bool append_failure(const char *directory)
{
    if (append_line(directory))
        return true;
    pz_set_text(roster.path, "%s/" PZ_INCOMPLETE_NAME, directory);
    return !pz_mknod(roster.path, S_IFREG | 0666) || !access(roster.path, F_OK);
}

/* The note is a symbolic link whose target is the line, for the same reason. */
static const char *note_path(const struct pz_ticket *ticket)
{
    pz_set_text(roster.path, "/tmp/perfzone-%s.failed", ticket->name);
    return roster.path;
}

void pz_roster_add_failure(const char *directory, const struct pz_ticket *ticket, int error)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    pz_set_text(roster.line, "failed=%d %d %s", (int)getpid(), error, host);
    if (directory && append_failure(directory))
        return;
    /* This fails if another process has left a note already, which says enough. */
    if (symlink(roster.line, note_path(ticket)))
        return;
}

bool pz_roster_has_note(const struct pz_ticket *ticket)
{
    ssize_t size = readlink(note_path(ticket), roster.line, sizeof roster.line - 1);
    roster.line[pz_max(size, 0)] = '\0';
    return pz_skip_prefix(roster.line, "failed=") != NULL;
}

void pz_roster_take_note(const char *directory, const struct pz_ticket *ticket)
{
    if (pz_roster_has_note(ticket) && (!directory || append_failure(directory)))
        unlink(note_path(ticket));
}
