/* Reads /proc/PID/maps, seldom, since the program cannot map anything meanwhile. */
#include "sampler/libraries.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/system.h"
#include "support/text.h"

enum {
    BUDGET_DIVISOR = 200, /* Reading the mappings may take one part in so many of the time. */
    CHECK_INTERVAL_NS =
        10000000 /* dlclose() and dlopen() can put another library in one's place. */
};

static bool is_libc(const char *path)
{
    static const char *const prefixes[] = {"libc.so", "libc-2.", "libpthread", "ld-musl", "[vdso]"};
    const char *slash = strrchr(path, '/');
    for (size_t at = 0; at < pz_length(prefixes); at++)
        if (pz_skip_prefix(slash ? slash + 1 : path, prefixes[at]))
            return true;
    return false;
}

static void add_mapping(struct pz_libraries *libraries, char *line)
{
    struct pz_mapping mapping = {0};
    char permissions[5];
    int path_at = 0;
    line[strcspn(line, "\n")] = '\0';
    if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %n", &mapping.start,
               &mapping.end, permissions, &mapping.offset, &path_at) != 4 ||
        !path_at || permissions[2] != 'x')
        return;
    mapping.path = strdup(line + path_at);
    mapping.is_libc = is_libc(line + path_at);
    struct pz_mapping *place =
        mapping.path ? pz_vector_push(&libraries->mappings, struct pz_mapping) : NULL;
    if (place)
        *place = mapping;
    else
        free(mapping.path);
}

void pz_libraries_free(struct pz_libraries *libraries)
{
    for (size_t at = 0; at < libraries->mappings.count; at++)
        free(pz_vector_at(&libraries->mappings, struct pz_mapping, at).path);
    pz_vector_free(&libraries->mappings);
}

bool pz_libraries_refresh(struct pz_libraries *libraries)
{
    if (!libraries->is_stale || pz_system_monotonic_ns() < libraries->next_reading_ns)
        return false;
    int64_t start_cpu_ns = pz_system_thread_cpu_ns();
    pz_libraries_free(libraries);
    libraries->is_stale = false;
    char path[32];
    pz_set_text(path, "/proc/%d/maps", libraries->pid);
    FILE *maps = fopen(path, "re");
    if (maps) {
        char *line = NULL;
        size_t size = 0;
        while (getline(&line, &size, maps) > 0)
            add_mapping(libraries, line);
        free(line);
        fclose(maps);
    }
    int64_t cost_ns = pz_system_thread_cpu_ns() - start_cpu_ns;
    libraries->next_reading_ns = pz_system_monotonic_ns() + cost_ns * BUDGET_DIVISOR;
    return true;
}

/* The link also shows whether the file has been replaced, as " (deleted)" then follows its path. */
static bool is_still_mapped(pid_t pid, const struct pz_mapping *mapping)
{
    char link[80], target[PATH_MAX];
    pz_set_text(link, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start, mapping->end);
    ssize_t bytes = readlink(link, target, sizeof target);
    return bytes == (ssize_t)strlen(mapping->path) && !memcmp(target, mapping->path, (size_t)bytes);
}

/* In another mount namespace, the same path may lead to another file. */
static bool leads_to_the_same_file(pid_t pid, const char *path)
{
    char their_path[PATH_MAX];
    pz_set_text(their_path, "/proc/%d/root%s", pid, path);
    struct stat ours, theirs;
    if (stat(path, &ours) != 0 || !S_ISREG(ours.st_mode))
        return false;
    if (stat(their_path, &theirs) != 0)
        return true; /* It has called chroot(), and the path is from our root. */
    return ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

static int compare_address(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct pz_mapping *mapping = item;
    if (address < mapping->start)
        return -1;
    return address >= mapping->end ? 1 : 0;
}

const struct pz_mapping *pz_library_at(struct pz_libraries *libraries, uint64_t address)
{
    struct pz_mapping *mapping = NULL;
    if (libraries->mappings.count)
        mapping = bsearch(&address, libraries->mappings.items, libraries->mappings.count,
                          sizeof *mapping, compare_address);
    if (!mapping) {
        libraries->is_stale = true;
        return NULL;
    }
    if (!strcmp(mapping->path, "[vdso]")) {
        mapping->rules = pz_frame_rules_of_vdso();
        return mapping;
    }
    if (mapping->path[0] != '/')
        return NULL;

    int64_t now_ns = pz_system_monotonic_ns();
    if (mapping->checked_ns && now_ns - mapping->checked_ns < CHECK_INTERVAL_NS)
        return mapping;
    if (!is_still_mapped(libraries->pid, mapping)) {
        libraries->is_stale = true;
        return NULL;
    }
    if (!mapping->checked_ns && leads_to_the_same_file(libraries->pid, mapping->path)) {
        mapping->is_usable = true;
        mapping->rules = pz_frame_rules_of(mapping->path);
    }
    mapping->checked_ns = now_ns;
    return mapping;
}
