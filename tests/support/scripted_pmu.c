/* A kernel with a PMU that does as it is told, preloaded under an unchanged perfzone.
 *
 * It takes over the hardware events of perf_event_open, and leaves the rest to the real kernel.
 * `rdpmc` really is executed: it faults, and the handler supplies the register. Time passes only
 * in pmu_work(), and by a nanosecond at each read(). Each nanosecond is a cycle, two instructions,
 * and config % 7 + 1 of any other event. SCRIPT_* variables describe the machine.
 *
 * It opens and schedules events by the rules of Linux 6.12: perf_init_event in
 * kernel/events/core.c, validate_group and intel_pmu_hw_config in arch/x86/events, and
 * drivers/perf/arm_pmu.c.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum { MOST_EVENTS = 4096, REGISTERS = 32, WIDTH = 48, ROTATION_NS = 100000 };
enum { SLOTS = 0x400, FIRST_METRIC = 0x8000, LAST_METRIC = 0x8700, ARM_CYCLES = 0x11 };
enum { FIRST_DEVICE = 20 }; /* PMUs of this type and above are not a core's. */
#define MASK ((UINT64_C(1) << WIDTH) - 1)

static struct event {
    ino_t inode;
    struct perf_event_mmap_page *page;
    struct perf_event_attr attr;
    struct event *leader;
    uint32_t pmu;
    int closes; /* perfzone moves each descriptor once */
    bool enabled;
    int place; /* its register, or -1 */
    uint64_t count, enabled_ns, running_ns;
} events[MOST_EVENTS], *end = events;

static uint64_t registers[REGISTERS], until_rotation_ns = ROTATION_NS;
static unsigned core, rotation;
static int taken, flickers;
static bool hidden;
long pmu_register_reads;

static long setting(const char *name, long usual)
{
    return getenv(name) ? atol(getenv(name)) : usual;
}

static bool is_in(const struct event *member, const struct event *leader)
{
    return member->leader == leader && member->closes < 2;
}

/* This PMU takes the events that name none, and has CPU 0, on which the thread starts. */
static unsigned first_pmu(void) { return (unsigned)setting("SCRIPT_FIRST_PMU", PERF_TYPE_RAW); }

static int counters_of(unsigned pmu)
{
    long counters = setting("SCRIPT_COUNTERS", 6);
    return (int)(pmu == first_pmu() ? counters : setting("SCRIPT_SECOND_COUNTERS", counters));
}

static bool is_topdown(const struct perf_event_attr *attr, unsigned first, unsigned last)
{
    return getenv("SCRIPT_TOPDOWN") && attr->type == PERF_TYPE_RAW && !(attr->config & 0xff) &&
           attr->config >= first && attr->config <= last;
}

static bool is_slots(const struct perf_event_attr *attr) { return is_topdown(attr, SLOTS, SLOTS); }

static bool is_metric(const struct perf_event_attr *attr)
{
    return is_topdown(attr, FIRST_METRIC, LAST_METRIC);
}

/* `slots` has one counter of its own, from which the metrics come too. */
static bool takes_counter(const struct perf_event_attr *attr)
{
    return !is_slots(attr) && !is_metric(attr) && attr->type < FIRST_DEVICE;
}

static int size_of(const struct event *leader)
{
    int size = 0;
    for (const struct event *member = events; member < end; member++)
        size += is_in(member, leader) && takes_counter(&member->attr);
    return size;
}

static bool has_member(const struct event *leader, const struct perf_event_attr *attr)
{
    for (const struct event *member = events; member < end; member++)
        if (is_in(member, leader) && member->attr.type == attr->type &&
            member->attr.config == attr->config)
            return true;
    return false;
}

/* Each register starts just short of wrapping, as the kernel's do. */
static void put(struct event *event, int place)
{
    event->place = place;
    if (place >= 0)
        registers[place] = MASK - 5000 - (uint64_t)(rand() % 1000);
    event->page->lock += 2;
    event->page->index = hidden ? 0 : (uint32_t)(place + 1);
    event->page->offset =
        (int64_t)event->count - (place < 0 ? 0 : (int64_t)(registers[place] | ~MASK));
}

/* Returns whether some group has to wait. */
static bool schedule(void)
{
    struct event *leaders[MOST_EVENTS];
    size_t count = 0;
    for (struct event *event = events; event < end; event++) {
        if (event->place >= 0)
            put(event, -1);
        if (is_in(event, event) && event->enabled &&
            (event->pmu == core || event->pmu >= FIRST_DEVICE))
            leaders[count++] = event;
    }
    int room = counters_of(core) - (int)setting("SCRIPT_WATCHDOG", 0) - taken;
    int place = 0;
    bool slots_is_free = true;
    for (size_t at = 0; at < count; at++) {
        struct event *leader = leaders[(at + rotation) % count];
        bool needs_slots =
            getenv("SCRIPT_TOPDOWN") &&
            has_member(leader, &(struct perf_event_attr){PERF_TYPE_RAW, .config = SLOTS});
        if (size_of(leader) > room || (needs_slots && !slots_is_free))
            return true;
        room -= size_of(leader);
        slots_is_free &= !needs_slots;
        for (struct event *member = events; member < end; member++)
            if (is_in(member, leader))
                put(member, place++);
    }
    return false;
}

/* A cycle has ten slots, of which the metrics have one, two, three and so on. They count in their
 * leader's modes, and all the work is in user mode. */
static uint64_t topdown_rate_of(const struct event *event)
{
    if (event->leader->attr.exclude_user)
        return 0;
    return is_slots(&event->attr) ? 10 : (event->attr.config - FIRST_METRIC) / 0x100 + 1;
}

/* SCRIPT_RATES gives some raw events their counts in a cycle, as in 0xc1=6,0x76=1. This returns -1
 * for any other event. */
static long scripted_rate_of(const struct perf_event_attr *attr)
{
    char *rates = getenv("SCRIPT_RATES");
    while (rates && *rates && attr->type >= PERF_TYPE_RAW) {
        uint64_t config = strtoull(rates, &rates, 16);
        long rate = strtol(rates + 1, &rates, 10);
        if (config == attr->config)
            return rate;
        if (*rates)
            rates++;
    }
    return -1;
}

static uint64_t rate_of(const struct event *event)
{
    long scripted = scripted_rate_of(&event->attr);
    if (scripted >= 0)
        return (uint64_t)scripted;
    uint32_t config = (uint32_t)event->attr.config;
    bool generic = event->attr.type == PERF_TYPE_HARDWARE;
    long silent = setting("SCRIPT_SILENT", -1);
    if (silent == 99 || (generic && silent == config))
        return 0;
    if (is_slots(&event->attr) || is_metric(&event->attr))
        return topdown_rate_of(event);
    if (first_pmu() != PERF_TYPE_RAW && !generic && config == ARM_CYCLES)
        return 1;
    return generic && config < 2 ? config + 1 : config % 7 + 1;
}

static bool contended;

void pmu_work(uint64_t ns)
{
    for (uint64_t part; ns; ns -= part) {
        part = contended && ns > until_rotation_ns ? until_rotation_ns : ns;
        for (struct event *event = events; event < end; event++) {
            event->enabled_ns += event->leader->enabled ? part : 0;
            if (event->place < 0)
                continue;
            event->running_ns += part;
            event->count += part * rate_of(event);
            /* A metric's register holds fractions, and no count. */
            if (!is_metric(&event->attr))
                registers[event->place] = (registers[event->place] + part * rate_of(event)) & MASK;
        }
        if (contended && !(until_rotation_ns -= part)) {
            until_rotation_ns = ROTATION_NS;
            rotation++;
            contended = schedule();
        }
    }
}

/* The thread moves to a core of that PMU. */
void pmu_move(unsigned pmu)
{
    core = pmu;
    contended = schedule();
}

/* Somebody else holds this many counters. */
void pmu_take(int counters)
{
    taken = counters;
    contended = schedule();
}

/* The events go on counting, but their pages show index 0. */
void pmu_hide(int hide)
{
    hidden = hide;
    contended = schedule();
}

/* The next so many register reads are each interrupted by a context switch. */
void pmu_flicker(int reads) { flickers = reads; }

static void on_fault(int number, siginfo_t *info, void *context)
{
    (void)info;
    greg_t *state = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (memcmp((void *)state[REG_RIP], "\x0f\x33", 2) || (uint32_t)state[REG_RCX] >= REGISTERS) {
        signal(number, SIG_DFL);
        return;
    }
    if (flickers > 0 && flickers--)
        contended = schedule();
    uint64_t value =
        registers[(uint32_t)state[REG_RCX]] + (uint64_t)setting("SCRIPT_REGISTER_ERROR", 0);
    state[REG_RAX] = (greg_t)(value & UINT32_MAX);
    state[REG_RDX] = (greg_t)(value >> 32);
    state[REG_RIP] += 2;
    pmu_register_reads++;
}

/* A sanitizer replaces the usual name, and is not ready this early. */
int __sigaction(int number, const struct sigaction *action, struct sigaction *before);

__attribute__((constructor)) static void start(void)
{
    core = first_pmu();
    __sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO},
                NULL);
}

static struct event *event_of(long fd)
{
    struct stat status;
    if (fd < 0 || fstat((int)fd, &status) || !S_ISREG(status.st_mode) || status.st_nlink)
        return NULL;
    for (struct event *event = events; event < end; event++)
        if (event->inode == status.st_ino && event->closes < 2)
            return event;
    return NULL;
}

static long refuse(int error)
{
    errno = error;
    return -1;
}

static bool is_generic(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
}

static uint32_t pmu_of(const struct perf_event_attr *attr)
{
    uint32_t named = is_generic(attr) ? (uint32_t)(attr->config >> 32) : attr->type;
    return !named || named == PERF_TYPE_RAW ? first_pmu() : named;
}

/* A device counts whole CPUs, and cannot tell the modes apart. */
static int check_device_event(const struct perf_event_attr *attr, int cpu)
{
    return cpu < 0 || attr->exclude_user || attr->exclude_kernel || attr->exclude_hv ? EINVAL : 0;
}

/* Returns 0, or the errno with which the kernel refuses the event. */
static int check_event(const struct perf_event_attr *attr, int cpu, const struct event *leader)
{
    uint32_t pmu = pmu_of(attr);
    if (leader && leader->pmu != pmu)
        return EINVAL;
    if (pmu >= FIRST_DEVICE)
        return check_device_event(attr, cpu);
    if (cpu >= 0 && (cpu == 0) != (pmu == first_pmu()) && getenv("SCRIPT_HYBRID"))
        return ENOENT;
    if (is_generic(attr)) {
        uint32_t config = (uint32_t)attr->config;
        if (attr->config >> 32 && getenv("SCRIPT_NO_EXTENDED_TYPE"))
            return ENOENT;
        const char *lacks_here = pmu == first_pmu() ? "SCRIPT_FIRST_LACKS" : "SCRIPT_SECOND_LACKS";
        if (config == setting("SCRIPT_LACKS", -1) || config == setting(lacks_here, -1))
            return (int)setting("SCRIPT_LACKS_ERRNO", ENOENT);
    }
    if (is_metric(attr) && !(leader && is_slots(&leader->attr)))
        return EINVAL;
    if (leader && (is_slots(attr) || is_metric(attr)) && has_member(leader, attr))
        return EINVAL;
    return leader && size_of(leader) + takes_counter(attr) > counters_of(pmu) ? EINVAL : 0;
}

static long open_event(const struct perf_event_attr *attr, int cpu, struct event *leader)
{
    uint32_t pmu = pmu_of(attr);
    int error = check_event(attr, cpu, leader);
    if (error)
        return refuse(error);

    struct event *event = end++;
    struct stat status;
    int fd = memfd_create("event", MFD_CLOEXEC);
    if (event == events + MOST_EVENTS || fd < 0 || ftruncate(fd, 4096) || fstat(fd, &status))
        abort();
    *event =
        (struct event){status.st_ino, mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0),
                       *attr,         leader ? leader : event,
                       pmu,           .place = -1};
    event->page->cap_user_rdpmc = !setting("SCRIPT_NO_RDPMC", 0);
    event->page->pmc_width = WIDTH;
    return fd;
}

/* So many reads fail, as they do while a counted thread is starting or ending. */
static int refusals;
void pmu_refuse(int reads) { refusals = reads; }

static long read_group(const struct event *leader, uint64_t *words)
{
    if (refusals) {
        refusals--;
        errno = ECHILD;
        return -1;
    }
    pmu_work(1);
    if (getenv("SCRIPT_SLOW_READ"))
        usleep(200);
    uint64_t count = 0;
    for (const struct event *member = events; member < end; member++)
        if (is_in(member, leader))
            words[3 + count++] = member->count;
    words[0] = count;
    words[1] = leader->enabled_ns;
    words[2] = leader->running_ns;
    return (long)(3 + count) * 8;
}

static long control(struct event *event, unsigned long request, uint64_t *id)
{
    if (request == PERF_EVENT_IOC_ID) {
        *id = event->inode;
        return 0;
    }
    if (request == PERF_EVENT_IOC_RESET) {
        for (struct event *member = events; member < end; member++)
            if (is_in(member, event))
                member->count = 0;
        return 0;
    }
    event->enabled = request == PERF_EVENT_IOC_ENABLE;
    contended = schedule();
    return 0;
}

long syscall(long number, ...)
{
    long a[6];
    va_list arguments;
    va_start(arguments, number);
    for (int at = 0; at < 6; at++)
        a[at] = va_arg(arguments, long);
    va_end(arguments);

    if (number == SYS_perf_event_open) {
        const struct perf_event_attr *attr = (void *)a[0];
        if (setting("SCRIPT_PARANOID", 2) > 2)
            return refuse(EACCES);
        if (attr->type != PERF_TYPE_SOFTWARE && attr->type != PERF_TYPE_BREAKPOINT)
            return open_event(attr, (int)a[2], event_of((int)a[3]));
    }
    struct event *event = number == SYS_read || number == SYS_ioctl || number == SYS_close
                              ? event_of((int)a[0])
                              : NULL;
    if (event && number == SYS_read)
        return read_group(event, (void *)a[1]);
    if (event && number == SYS_ioctl)
        return control(event, (unsigned long)a[1], (void *)a[2]);
    if (event && ++event->closes == 2) {
        contended = schedule();
        munmap(event->page, 4096);
        while (end > events && end[-1].closes == 2)
            end--;
    }
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return real(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

/* The machine's description is in files under SCRIPT_ROOT. */
static const char *moved(const char *path, char *buffer)
{
    if (strncmp(path, "/sys/bus/event_source/", 22) &&
        strcmp(path, "/proc/sys/kernel/perf_event_paranoid") &&
        strcmp(path, "/proc/sys/kernel/nmi_watchdog"))
        return path;
    snprintf(buffer, PATH_MAX, "%s%s", getenv("SCRIPT_ROOT"), path);
    return buffer;
}

int open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    int mode = va_arg(arguments, int);
    va_end(arguments);
    return openat(AT_FDCWD, moved(path, (char[PATH_MAX]){0}), flags, mode);
}

/* Python uses these two. */
int open64(const char *path, int flags, ...) __attribute__((alias("open")));

int stat64(const char *path, struct stat64 *status)
{
    return fstatat64(AT_FDCWD, moved(path, (char[PATH_MAX]){0}), status, 0);
}

DIR *opendir(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0);
    return fd < 0 ? NULL : fdopendir(fd);
}
