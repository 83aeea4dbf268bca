/* Reads the last lines of the control file, and writes its first. See control.h. */
#include "format/control.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/own_io.h"
#include "support/system.h"
#include "support/text.h"

enum {
    TAIL_BYTES = 256,
    TIME_DIGITS = 19, /* A line with fewer has been cut short. */
    OPEN_FLAGS = O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
};

/* A switch that is further ahead than this comes from a host whose clock differs from ours. */
static const int64_t LONGEST_LEAD_NS = INT64_C(5) * PZ_SHARED_CONTROL_INTERVAL_NS;

/* The directory is opened too, because only that makes an NFS client look for a new file in it.
 * Returns a descriptor, or -1 with errno set. */
static int open_in(int base_fd, const char *directory, int flags)
{
    int directory_fd = openat(base_fd, directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory_fd < 0 && errno == EACCES)
        directory_fd = openat(base_fd, directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory_fd < 0)
        return -1;
    int fd = openat(directory_fd, PZ_CONTROL_NAME, flags | OPEN_FLAGS, 0666);
    int error = errno;
    close(directory_fd);
    errno = error;
    return fd;
}

static bool parse_line(const char *line, struct pz_switch *found)
{
    const char *digits = pz_skip_prefix(line, PZ_PAUSED_KEY "=");
    found->pauses = digits != NULL;
    if (!digits)
        digits = pz_skip_prefix(line, PZ_RESUMED_KEY "=");
    uint64_t wall_ns;
    if (!digits || strlen(digits) != TIME_DIGITS || !pz_parse_number(digits, &wall_ns))
        return false;
    found->wall_ns = (int64_t)wall_ns;
    return found->wall_ns > 0;
}

static void take_lines(struct pz_control *control, char *text, size_t size)
{
    int64_t now_ns = pz_system_wall_ns();
    int64_t known_ns = control->latest.wall_ns;
    char *text_end = text + size;
    for (char *line = text, *end; (end = memchr(line, '\n', (size_t)(text_end - line)));
         line = end + 1) {
        *end = '\0';
        struct pz_switch found;
        if (!parse_line(line, &found))
            continue;
        int64_t lead_ns = found.wall_ns - now_ns;
        if (lead_ns <= 0 || lead_ns > LONGEST_LEAD_NS || found.wall_ns == known_ns) {
            control->latest = found;
            control->next_wall_ns = 0;
        } else if (!control->next_wall_ns) {
            control->next_wall_ns = found.wall_ns;
        }
    }
}

static int read_tail(struct pz_control *control, int fd)
{
    struct stat status;
    if (fstat(fd, &status))
        return errno;
    if (!S_ISREG(status.st_mode))
        return EINVAL;
    struct flock lock = {.l_type = F_RDLCK, .l_start = (off_t)control->held_byte, .l_len = 1};
    control->is_held =
        control->held_byte && !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;

    char text[TAIL_BYTES];
    long size = pz_own_pread(fd, text, sizeof text, pz_max(status.st_size - TAIL_BYTES, 0));
    if (size < 0)
        return (int)-size;
    take_lines(control, text, (size_t)size);
    return 0;
}

int pz_control_read(struct pz_control *control, int base_fd, const char *directory)
{
    control->next_wall_ns = 0;
    int fd = open_in(base_fd, directory, O_RDONLY);
    if (fd < 0) {
        if (errno == ENOENT)
            control->is_held = false;
        return errno;
    }
    int error = read_tail(control, fd);
    close(fd);
    return error;
}

int64_t pz_control_wait_ns(const struct pz_control *control, int64_t interval_ns)
{
    if (!control->next_wall_ns)
        return interval_ns;
    return pz_min(interval_ns, control->next_wall_ns - pz_system_wall_ns());
}

/* Several launchers may all find no switch. Their lines then say the same. */
int pz_control_begin_paused(const char *directory)
{
    struct pz_control control = {0};
    pz_control_read(&control, AT_FDCWD, directory);
    if (control.latest.wall_ns || control.next_wall_ns)
        return 0;
    int fd = open_in(AT_FDCWD, directory, O_WRONLY | O_APPEND | O_CREAT);
    if (fd < 0)
        return errno;
    struct stat status;
    int error = fstat(fd, &status) ? errno : 0;
    if (!error) {
        /* Workers that have dropped their privileges must read it, whatever the umask is. */
        fchmod(fd, status.st_mode | 0444);
        char line[64];
        pz_set_text(line, "%s" PZ_PAUSED_KEY "=%019" PRId64 "\n", status.st_size ? "\n" : "",
                    pz_system_wall_ns());
        ssize_t written = pz_system_write(fd, line, strlen(line));
        if (written != (ssize_t)strlen(line))
            error = written < 0 ? errno : ENOSPC;
    }
    if (close(fd) && !error)
        error = errno;
    return error;
}
