/* Reads how idle the sampler's CPUs are, and how often its cgroups have been throttled. */
#include "sampler/load.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/text.h"

static const double MIN_IDLE_CPUS = 0.25;
static const int64_t IDLE_INTERVAL_NS = 200000000;  /* The kernel counts in steps of 10 ms. */
static const int64_t QUOTA_INTERVAL_NS = 100000000; /* the usual period of a quota */
static const int64_t THROTTLING_REMEMBERED_NS = 2000000000;

static struct {
    int stat;
    cpu_set_t allowed;
    int64_t idle_read_ns;
    double idle_seconds;
    bool is_crowded;

    int quotas[8]; /* the `cpu.stat` of each cgroup that holds the sampler and has a quota */
    size_t quota_count;
    int64_t quotas_read_ns;
    uint64_t throttles;
    int64_t throttled_until_ns;
} load;

static bool read_text(int fd, char *text, size_t size)
{
    ssize_t length = pread(fd, text, size - 1, 0);
    text[pz_max(length, 0)] = '\0';
    return length > 0;
}

/* Without a quota, version 2 says "max" and version 1 says -1. */
static bool has_quota(const char *directory)
{
    char text[64];
    return (pz_read_text(text, sizeof text, "%s/cpu.max", directory) ||
            pz_read_text(text, sizeof text, "%s/cpu.cfs_quota_us", directory)) &&
           atoll(text) > 0;
}

/* A container may have its own cgroup at the mount point, so the search goes all the way up. */
static void open_quotas(const char *mount, const char *cgroup)
{
    char directory[PATH_MAX], path[PATH_MAX + 16];
    pz_set_text(directory, "%s%s", mount, strcmp(cgroup, "/") ? cgroup : "");
    while (strlen(directory) >= strlen(mount) && load.quota_count < pz_length(load.quotas)) {
        pz_set_text(path, "%s/cpu.stat", directory);
        if (has_quota(directory))
            load.quotas[load.quota_count++] = open(path, O_RDONLY | O_CLOEXEC);
        *strrchr(directory, '/') = '\0';
    }
}

static void find_quotas(void)
{
    char text[8192], *rest;
    if (!pz_read_text(text, sizeof text, "/proc/self/cgroup"))
        return;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        const char *cgroup = strchr(line, '/');
        if (cgroup && !strncmp(line, "0::", 3))
            open_quotas("/sys/fs/cgroup", cgroup);
        else if (cgroup && (strstr(line, ":cpu:") || strstr(line, ":cpu,")))
            open_quotas("/sys/fs/cgroup/cpu", cgroup);
    }
}

static uint64_t count_throttles(void)
{
    static const char label[] = "nr_throttled ";
    uint64_t throttles = 0;
    for (size_t i = 0; i < load.quota_count; i++) {
        char text[1024];
        const char *line =
            read_text(load.quotas[i], text, sizeof text) ? strstr(text, label) : NULL;
        if (line)
            throttles += strtoull(line + strlen(label), NULL, 10);
    }
    return throttles;
}

void pz_load_start(void)
{
    load.stat = open("/proc/stat", O_RDONLY | O_CLOEXEC);
    sched_getaffinity(0, sizeof load.allowed, &load.allowed);
    find_quotas();
    load.throttles = count_throttles();
}

/* Returns false if /proc does not say. The lines of the CPUs follow the one of their sum. */
static bool read_idle_time(double *seconds)
{
    static char text[131072];
    if (!read_text(load.stat, text, sizeof text))
        return false;
    uint64_t ticks = 0, idle, io_wait;
    size_t cpu;
    for (char *line = strstr(text, "\ncpu"); line; line = strstr(line + 1, "\ncpu")) {
        if (sscanf(line, " cpu%zu %*s %*s %*s %" SCNu64 " %" SCNu64, &cpu, &idle, &io_wait) == 3 &&
            cpu < CPU_SETSIZE && CPU_ISSET(cpu, &load.allowed))
            ticks += idle + io_wait;
    }
    *seconds = (double)ticks / (double)sysconf(_SC_CLK_TCK);
    return true;
}

/* A count of runnable threads would not do, as it is high whenever one thread wakes another. */
static void measure_idleness(int64_t now_ns)
{
    double idle_seconds;
    if (!read_idle_time(&idle_seconds))
        return;
    if (load.idle_read_ns) {
        double elapsed_seconds = (double)(now_ns - load.idle_read_ns) / 1e9;
        load.is_crowded = (idle_seconds - load.idle_seconds) / elapsed_seconds < MIN_IDLE_CPUS;
    }
    load.idle_seconds = idle_seconds;
    load.idle_read_ns = now_ns;
}

bool pz_load_is_short_of_cpus(int64_t now_ns)
{
    if (now_ns - load.idle_read_ns >= IDLE_INTERVAL_NS)
        measure_idleness(now_ns);
    if (now_ns - load.quotas_read_ns >= QUOTA_INTERVAL_NS) {
        load.quotas_read_ns = now_ns;
        uint64_t throttles = count_throttles();
        if (throttles != load.throttles)
            load.throttled_until_ns = now_ns + THROTTLING_REMEMBERED_NS;
        load.throttles = throttles;
    }
    return load.is_crowded || now_ns < load.throttled_until_ns;
}
