/* Opens, enables, maps and closes single perf events. */

#include "counters/kernel.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/portability.h"
#include "support/system.h"

struct perf_event_attr pz_attributes(const struct pz_encoding *encoding, enum pz_mode modes,
                                     const struct pz_target *target)
{
    struct perf_event_attr attr = {
        .size = sizeof(struct perf_event_attr),
        .type = encoding->type,
        .config = encoding->config[0],
        .config1 = encoding->config[1],
        .config2 = encoding->config[2],
        .bp_type = encoding->bp_type,
        .read_format =
            PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .exclude_user = !(modes & PZ_MODE_USER),
        .exclude_kernel = !(modes & PZ_MODE_KERNEL),
        .exclude_hv = modes != PZ_MODE_BOTH,
        .inherit = target->threads,
        .enable_on_exec = target->on_exec,
    };
    if (target->threads && !target->pid)
        pz_set_inherit_thread(&attr);
    return attr;
}

int pz_handle_open(struct pz_handle *handle, struct perf_event_attr attr, pid_t tid, int cpu,
                   const struct pz_handle *leader)
{
    /* Only the leader is switched on and off. The other members follow it. */
    attr.disabled = !leader;
    if (leader)
        attr.enable_on_exec = false;
    int fd = pz_system_perf_open(&attr, tid, cpu, leader ? leader->fd : -1);
    if (fd < 0)
        return errno;
    handle->fd = pz_system_move_up(fd);
    if (!handle->fd)
        return EMFILE;
    if (!syscall(SYS_ioctl, handle->fd, PERF_EVENT_IOC_ID, &handle->id))
        return 0;
    /* Without ioctl, the event could be neither enabled nor recognised again. */
    pz_system_close(handle->fd);
    handle->fd = 0;
    return ENOTTY;
}

/* Whether the descriptor is open, and is still the event that was opened under its number. */
static bool is_still_ours(const struct pz_handle *handle)
{
    uint64_t id = 0;
    return handle->fd && !syscall(SYS_ioctl, handle->fd, PERF_EVENT_IOC_ID, &id) &&
           id == handle->id;
}

bool pz_handle_enable(const struct pz_handle *handle, bool enabled)
{
    if (!is_still_ours(handle))
        return false;
    unsigned request = enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE;
    return syscall(SYS_ioctl, handle->fd, request, 0) == 0;
}

bool pz_handle_restart_group(const struct pz_handle *leader)
{
    return is_still_ours(leader) &&
           !syscall(SYS_ioctl, leader->fd, PERF_EVENT_IOC_ENABLE, PERF_IOC_FLAG_GROUP) &&
           !syscall(SYS_ioctl, leader->fd, PERF_EVENT_IOC_RESET, PERF_IOC_FLAG_GROUP);
}

void pz_handle_close(struct pz_handle *handle)
{
    if (is_still_ours(handle))
        pz_system_close(handle->fd);
    handle->fd = 0;
}

int pz_try_opening(const struct pz_encoding *encoding, enum pz_mode modes,
                   const struct pz_target *target, const struct pz_handle *leader)
{
    struct pz_handle handle = {0};
    int error = pz_handle_open(&handle, pz_attributes(encoding, modes, target), target->pid,
                               target->cpu, leader);
    pz_handle_close(&handle);
    return error;
}

size_t pz_page_bytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }

struct perf_event_mmap_page *pz_map_descriptor(int fd, size_t pages)
{
    struct perf_event_mmap_page *page =
        mmap(NULL, (1 + pages) * pz_page_bytes(), PROT_READ, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED) {
        /* Here EPERM means that the limit on locked memory has been reached. */
        if (errno == EPERM)
            errno = ENOMEM;
        return NULL;
    }
    /* Touch each page now, as older kernels map it only on first use. */
    for (size_t at = 0; at <= pages; at++)
        (void)((const volatile char *)page)[at * pz_page_bytes()];
    return page;
}

struct perf_event_mmap_page *pz_map_event(struct perf_event_attr attr, pid_t tid, int cpu,
                                          size_t pages)
{
    attr.size = sizeof attr;
    attr.exclude_kernel = attr.exclude_hv = 1;
    /* Nobody polls the ring, so ask for as few wake-ups as the kernel allows. */
    attr.watermark = 1;
    attr.wakeup_watermark = (uint32_t)(pages * pz_page_bytes());
    int fd = pz_system_perf_open(&attr, tid, cpu, -1);
    if (fd < 0)
        return NULL;
    struct perf_event_mmap_page *page = pz_map_descriptor(fd, pages);
    int error = errno;
    pz_system_close(fd); /* The mapping keeps the event alive. */
    errno = error;
    return page;
}

void pz_unmap_event(const struct perf_event_mmap_page *page, size_t pages)
{
    if (page)
        munmap((void *)(uintptr_t)page, (1 + pages) * pz_page_bytes());
}
