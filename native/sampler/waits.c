/* Reads /proc/PID/task/TID/syscall, and follows the call's arguments to what it waits on. */
#include "sampler/waits.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "sampler/memory.h"
#include "sampler/peers.h"
#include "support/text.h"

/* These are newer than the oldest headers that we build with, and the same on every machine. */
enum {
    CALL_CLONE3 = 435,
    CALL_OPENAT2 = 437,
    CALL_EPOLL_PWAIT2 = 441,
    CALL_FUTEX_WAITV = 449,
    CALL_FUTEX_WAIT = 455,
    WAIT_FOR_PIDFD = 3,      /* P_PIDFD */
    STAT_DONT_SYNC = 0x4000, /* AT_STATX_DONT_SYNC */
    STAT_TYPE = 1,           /* STATX_TYPE */
    STAT_MODE_AT = 28,       /* the offset of stx_mode */
    STAT_BYTES = 256,        /* the size of struct statx */
};

enum { LINE_BYTES = 256, MAX_POLLED = 16, MAX_SELECTED = 1024, SMALLEST_PAGE_BYTES = 4096 };

struct pz_waiter {
    pid_t pid, tid;
    int syscall_fd;
    int schedstat_fd; /* opened when it is first needed */

    /* The latest wait on a named thing, and the two files as they were during it. */
    struct pz_wait named;
    char named_syscall[LINE_BYTES], named_schedstat[LINE_BYTES];
};

struct call {
    long number;
    uint64_t arguments[6];
};

static int open_thread_file(const struct pz_waiter *waiter, const char *name)
{
    char path[64];
    pz_set_text(path, "/proc/%d/task/%d/%s", waiter->pid, waiter->tid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Leaves the line empty if it fails. */
static bool read_line(int fd, char line[LINE_BYTES])
{
    ssize_t bytes = pread(fd, line, LINE_BYTES - 1, 0);
    line[pz_max(bytes, 0)] = '\0';
    if (!bytes)
        errno = ESRCH;
    return bytes > 0;
}

/* The number after `label` in one of the kernel's texts, or 0. */
static long number_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    return found ? strtol(found + strlen(label), NULL, 10) : 0;
}

static void wait_on_child(const struct pz_waiter *waiter, pid_t child, struct pz_wait *wait)
{
    wait->waiting = PZ_WAITING_CHILD;
    char status[512];
    /* In another pid namespace the number is some other process's, which has another parent. */
    if (child <= 0 || !pz_read_text(status, sizeof status, "/proc/%d/status", child) ||
        number_after(status, "\nPPid:") != waiter->pid)
        return;
    const char *name = pz_skip_prefix(status, "Name:\t");
    if (name)
        pz_set_text(wait->on, "%.*s", (int)strcspn(name, "\n"), name);
}

static void wait_on_pidfd(const struct pz_waiter *waiter, int fd, struct pz_wait *wait)
{
    char info[512];
    pz_read_text(info, sizeof info, "/proc/%d/fdinfo/%d", waiter->tid, fd);
    wait_on_child(waiter, (pid_t)number_after(info, "\nPid:"), wait);
}

/* Leaves the text empty if the link cannot be read, or does not fit. */
static void read_link(const char *path, char *text, size_t size)
{
    ssize_t bytes = readlink(path, text, size);
    text[bytes > 0 && (size_t)bytes < size ? bytes : 0] = '\0';
}

/* A plain stat() could hang on the very file server that the thread is waiting for. */
static bool is_fifo(const char *path)
{
    uint16_t status[STAT_BYTES / sizeof(uint16_t)];
    return syscall(SYS_statx, AT_FDCWD, path, STAT_DONT_SYNC, STAT_TYPE, status) == 0 &&
           S_ISFIFO(status[STAT_MODE_AT / sizeof *status]);
}

/* Leaves the kind of wait as it is for an eventfd and the like. */
static void wait_on_descriptor(const struct pz_waiter *waiter, int fd, struct pz_wait *wait)
{
    char path[64], target[PZ_WAIT_ON_BYTES];
    pz_set_text(path, "/proc/%d/fd/%d", waiter->tid, fd);
    read_link(path, target, sizeof target);
    const char *inode = pz_skip_prefix(target, "socket:[");
    if (inode) {
        char protocol[32] = "";
        getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1);
        wait->waiting = PZ_WAITING_SOCKET;
        wait->is_pending =
            !pz_peer_of(strtoull(inode, NULL, 10), protocol, wait->on, sizeof wait->on);
    } else if (wait->waiting == PZ_WAITING_SOCKET) {
        return; /* Another thread has closed the socket, and its number may be in use again. */
    } else if (target[0] == '/') {
        wait->waiting = is_fifo(path) ? PZ_WAITING_PIPE : PZ_WAITING_FILE;
        pz_set_text(wait->on, "%s", target);
    } else if (pz_skip_prefix(target, "pipe:")) {
        wait->waiting = PZ_WAITING_PIPE;
    } else if (strstr(target, "pidfd")) {
        wait_on_pidfd(waiter, fd, wait);
    } else if (strstr(target, "timerfd")) {
        wait->waiting = PZ_WAITING_SLEEP;
    }
}

/* Reads a string that may end just before an unmapped page. */
static bool read_string(pid_t pid, uint64_t address, char *text, size_t size)
{
    size_t first = pz_min(size, SMALLEST_PAGE_BYTES - address % SMALLEST_PAGE_BYTES);
    if (!pz_read_memory(pid, address, text, first))
        return false;
    if (memchr(text, '\0', first))
        return true;
    return pz_read_memory(pid, address + first, text + first, size - first) &&
           memchr(text, '\0', size);
}

static void wait_on_path(const struct pz_waiter *waiter, int directory_fd, uint64_t address,
                         struct pz_wait *wait)
{
    wait->waiting = PZ_WAITING_FILE;
    char name[PZ_WAIT_ON_BYTES], directory[PZ_WAIT_ON_BYTES] = "", link[64];
    if (!read_string(waiter->pid, address, name, sizeof name))
        return;
    if (name[0] != '/') {
        if (directory_fd == AT_FDCWD)
            pz_set_text(link, "/proc/%d/cwd", waiter->tid);
        else
            pz_set_text(link, "/proc/%d/fd/%d", waiter->tid, directory_fd);
        read_link(link, directory, sizeof directory);
    }
    bool needs_slash = directory[0] && directory[1] && name[0];
    if (strlen(directory) + 1 + strlen(name) < sizeof wait->on)
        pz_set_text(wait->on, "%s%s%s", directory, needs_slash ? "/" : "", name);
}

static void wait_on_connect(const struct pz_waiter *waiter, const struct call *call,
                            struct pz_wait *wait)
{
    wait->waiting = PZ_WAITING_SOCKET;
    struct sockaddr_storage address = {0};
    size_t bytes = pz_min((uint32_t)call->arguments[2], sizeof address);
    if (pz_read_memory(waiter->pid, call->arguments[1], &address, bytes))
        pz_format_address(&address, bytes, wait->on, sizeof wait->on);
}

/* The descriptors that a poll or a select watches. */
struct watched {
    int fd; /* -1 if there is none */
    bool has_several;
};

static void watch(struct watched *watched, int fd)
{
    if (watched->fd >= 0 && watched->fd != fd)
        watched->has_several = true;
    watched->fd = fd;
}

static struct watched polled(const struct pz_waiter *waiter, const struct call *call)
{
    struct pollfd entries[MAX_POLLED];
    size_t count = (uint32_t)call->arguments[1];
    struct watched watched = {.fd = -1};
    if (count > MAX_POLLED ||
        !pz_read_memory(waiter->pid, call->arguments[0], entries, count * sizeof *entries))
        return (struct watched){.has_several = true};
    for (size_t at = 0; at < count; at++)
        if (entries[at].fd >= 0)
            watch(&watched, entries[at].fd);
    return watched;
}

static struct watched selected(const struct pz_waiter *waiter, const struct call *call)
{
    uint8_t bits[MAX_SELECTED / 8];
    size_t count = (uint32_t)call->arguments[0];
    struct watched watched = {.fd = -1};
    for (int set = 1; set <= 3; set++) {
        if (!call->arguments[set])
            continue;
        if (count > MAX_SELECTED ||
            !pz_read_memory(waiter->pid, call->arguments[set], bits, (count + 7) / 8))
            return (struct watched){.has_several = true};
        for (size_t fd = 0; fd < count; fd++)
            if (bits[fd / 8] >> fd % 8 & 1)
                watch(&watched, (int)fd);
    }
    return watched;
}

static void wait_on_watched(const struct pz_waiter *waiter, struct watched watched,
                            struct pz_wait *wait)
{
    wait->waiting = watched.fd < 0 ? PZ_WAITING_SLEEP : PZ_WAITING_POLL;
    if (watched.fd >= 0 && !watched.has_several)
        wait_on_descriptor(waiter, watched.fd, wait);
}

/* Settles the waits that the registers alone tell, and returns false for any other. */
static bool classify_by_registers(const struct call *call, struct pz_wait *wait)
{
    switch (call->number) {
    case SYS_futex:
    case CALL_FUTEX_WAIT:
        wait->waiting = PZ_WAITING_LOCK;
        wait->futex_address = call->arguments[0];
        return true;
    case CALL_FUTEX_WAITV:
        wait->waiting = PZ_WAITING_LOCK;
        return true;
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
        wait->waiting = PZ_WAITING_SLEEP;
        return true;
#ifdef __x86_64__
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
    case CALL_EPOLL_PWAIT2:
        wait->waiting = PZ_WAITING_POLL;
        return true;
#ifdef __x86_64__
    case SYS_vfork:
        wait->waiting = PZ_WAITING_CHILD;
        return true;
#endif
    case SYS_clone:
        if (call->arguments[0] & CLONE_VFORK)
            wait->waiting = PZ_WAITING_CHILD;
        return true;
    case SYS_sync:
    case SYS_msync:
        wait->waiting = PZ_WAITING_FILE;
        return true;
    default:
        return false;
    }
}

static void classify_by_arguments(const struct pz_waiter *waiter, const struct call *call,
                                  struct pz_wait *wait)
{
    const uint64_t *arguments = call->arguments;
    int first = (int)arguments[0];
    uint64_t clone_flags;
    switch (call->number) {
    case SYS_accept:
    case SYS_accept4:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
        wait->waiting = PZ_WAITING_SOCKET;
        wait_on_descriptor(waiter, first, wait);
        break;
    case SYS_connect:
        wait_on_connect(waiter, call, wait);
        break;
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_preadv:
    case SYS_preadv2:
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
    case SYS_pwritev:
    case SYS_pwritev2:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_sync_file_range:
    case SYS_syncfs:
    case SYS_flock:
    case SYS_fcntl:
    case SYS_fallocate:
    case SYS_ftruncate:
    case SYS_fstat:
    case SYS_getdents64:
        wait_on_descriptor(waiter, first, wait);
        break;
#ifdef __x86_64__
    case SYS_open:
    case SYS_creat:
    case SYS_stat:
    case SYS_lstat:
    case SYS_access:
    case SYS_mkdir:
    case SYS_rmdir:
    case SYS_unlink:
    case SYS_rename:
        wait_on_path(waiter, AT_FDCWD, arguments[0], wait);
        break;
#endif
    case SYS_openat:
    case CALL_OPENAT2:
    case SYS_newfstatat:
    case SYS_statx:
    case SYS_faccessat:
    case SYS_mkdirat:
    case SYS_unlinkat:
    case SYS_renameat:
    case SYS_renameat2:
        wait_on_path(waiter, first, arguments[1], wait);
        break;
#ifdef __x86_64__
    case SYS_poll:
#endif
    case SYS_ppoll:
        wait_on_watched(waiter, polled(waiter, call), wait);
        break;
#ifdef __x86_64__
    case SYS_select:
#endif
    case SYS_pselect6:
        wait_on_watched(waiter, selected(waiter, call), wait);
        break;
    case SYS_wait4:
        wait_on_child(waiter, first, wait);
        break;
    case SYS_waitid:
        if (first == WAIT_FOR_PIDFD)
            wait_on_pidfd(waiter, (int)arguments[1], wait);
        else
            wait_on_child(waiter, first == P_PID ? (pid_t)arguments[1] : 0, wait);
        break;
    case CALL_CLONE3:
        if (pz_read_memory(waiter->pid, arguments[0], &clone_flags, sizeof clone_flags) &&
            (clone_flags & CLONE_VFORK))
            wait->waiting = PZ_WAITING_CHILD;
        break;
    default:
        break;
    }
}

/* The line is "running", or "-1 SP PC" outside a system call, or "NUMBER ARGUMENTS... SP PC". */
static struct call parse_line(char *line, struct pz_wait *wait)
{
    struct call call = {.number = strtol(line, &line, 10)};
    for (size_t at = 0; call.number >= 0 && at < pz_length(call.arguments); at++)
        call.arguments[at] = strtoull(line, &line, 16);
    wait->sp = strtoull(line, &line, 16);
    wait->pc = strtoull(line, &line, 16);
    return call;
}

/* Descriptors and buffers are used again as soon as a call returns, so what they lead to counts
 * only if the thread has not run meanwhile. Its schedstat changes whenever it has. Returns false if
 * it has run. */
static bool follow_arguments(struct pz_waiter *waiter, const struct call *call, const char *line,
                             struct pz_wait *wait)
{
    if (waiter->schedstat_fd < 0)
        waiter->schedstat_fd = open_thread_file(waiter, "schedstat");
    char before[LINE_BYTES], after[LINE_BYTES], line_after[LINE_BYTES];
    bool has_schedstat = read_line(waiter->schedstat_fd, before) && before[0] != '0';

    /* The answer stays true even if another thread closes the descriptor. */
    if (has_schedstat && !strcmp(before, waiter->named_schedstat) &&
        !strcmp(line, waiter->named_syscall)) {
        *wait = waiter->named;
        return true;
    }

    classify_by_arguments(waiter, call, wait);
    read_line(waiter->syscall_fd, line_after);
    read_line(waiter->schedstat_fd, after);
    if (strcmp(line, line_after) || strcmp(before, after))
        return false;
    /* A child's name changes when it calls exec. */
    if (!wait->is_pending && wait->waiting != PZ_WAITING_CHILD) {
        waiter->named = *wait;
        pz_set_text(waiter->named_syscall, "%s", line);
        pz_set_text(waiter->named_schedstat, "%s", before);
    }
    return true;
}

bool pz_wait_of(struct pz_waiter *waiter, struct pz_wait *wait)
{
    for (int attempt = 0; attempt < 3; attempt++) {
        char line[LINE_BYTES];
        if (!read_line(waiter->syscall_fd, line))
            return false;
        *wait = (struct pz_wait){.waiting = PZ_RUNNING};
        if (pz_skip_prefix(line, "running"))
            return true;
        wait->waiting = PZ_WAITING_UNKNOWN;
        struct call call = parse_line(line, wait);
        if (call.number < 0 || classify_by_registers(&call, wait) ||
            follow_arguments(waiter, &call, line, wait))
            return true;
    }
    *wait = (struct pz_wait){.waiting = PZ_WAITING_UNKNOWN, .is_pending = true};
    return true;
}

struct pz_waiter *pz_waiter_open(pid_t pid, pid_t tid)
{
    struct pz_waiter *waiter = malloc(sizeof *waiter);
    if (!waiter)
        return NULL;
    *waiter = (struct pz_waiter){.pid = pid, .tid = tid, .schedstat_fd = -1};
    waiter->syscall_fd = open_thread_file(waiter, "syscall");
    if (waiter->syscall_fd >= 0)
        return waiter;
    int error = errno;
    free(waiter);
    errno = error;
    return NULL;
}

void pz_waiter_close(struct pz_waiter *waiter)
{
    if (!waiter)
        return;
    close(waiter->syscall_fd);
    if (waiter->schedstat_fd >= 0)
        close(waiter->schedstat_fd);
    free(waiter);
}
