/* The part of perfzone.h that counts events between a start and a stop, with no recording.
 *
 *     pz_counter_group *group = pz_counter_group_create("ipc", NULL, 0, -1, PZ_DEFAULT_SCOPE);
 *     if (pz_counter_group_problem(group))
 *         fprintf(stderr, "%s\n", pz_counter_group_problem(group));
 *     pz_counter_group_start(group);
 *     work();
 *     pz_counter_group_stop(group);
 *     int64_t instructions = pz_counter_group_find(group, "instructions").value;
 *     pz_counter_group_close(group);
 *
 * One thread at a time may use a group. Every function takes NULL as a group that has failed.
 */
#ifndef PERFZONE_COUNTERS_H
#define PERFZONE_COUNTERS_H

#ifndef PERFZONE_H
#error "include <perfzone.h>, which includes this file"
#endif

struct perf_event_attr;

typedef struct pz_counter_group pz_counter_group;

/* By default, pid 0 is the thread that starts the group, and any other is a whole process. */
typedef enum pz_counter_scope {
    PZ_DEFAULT_SCOPE,
    PZ_THREAD_SCOPE,
    PZ_PROCESS_SCOPE
} pz_counter_scope;

typedef enum pz_aggregate { PZ_MINIMUM, PZ_MAXIMUM, PZ_MEAN /* rounded down */ } pz_aggregate;

typedef struct pz_counted {
    const char *label;
    int64_t value;       /* -1 if it was not measured */
    double coverage;     /* below 1, the value is an estimate from that share of the time */
    const char *problem; /* why there is no value, or else NULL */
    uint64_t reserved_[2];
} pz_counted;

/* What an event's spelling stands for. Its pointers last until the group is closed. */
typedef struct pz_event_info {
    const char *label;
    const char *name; /* fully qualified, and the same for all spellings */
    /* What perf_event_open takes to count it alone. NULL if it is no perf event on this machine. */
    const struct perf_event_attr *attr;
    double scale;        /* A value times this is in `unit`. It is 1 for most events. */
    const char *unit;    /* as sysfs has it, or empty */
    const char *problem; /* why this machine cannot count it, or else NULL */
    uint64_t reserved_[2];
} pz_event_info;

#ifndef PERFZONE_DISABLE

/* Makes a group, and prints nothing. It is NULL only if there is no memory.
 *
 * `events` are as for `perfzone run -e`. NULL or "" is cpuCycle, instructions, cacheRefs,
 * cacheMiss, cpuClock and taskClock. `validation` is NULL, or further events. With those, all the
 * hardware events are one kernel group, or else this group fails.
 *
 * `pid` is 0 for the caller, another process or thread, or -1 for everything on `cpu`. `cpu` is -1
 * for any, or else only what happens on that CPU is counted. */
PZ_API_ pz_counter_group *pz_counter_group_create(const char *events, const char *validation,
                                                  int pid, int cpu, pz_counter_scope scope);

/* A shorter way to count the calling thread. It prints any problem, and is NULL if it fails. */
PZ_API_ pz_counter_group *pz_counter_group_open(const char *events);

PZ_API_ void pz_counter_group_close(pz_counter_group *group);

/* 0, or why the group failed, and so has no events: ENOENT for an unknown event, ESRCH for no such
 * process, ENOSPC for validation events that do not fit, and EINVAL for any other mistake. */
PZ_API_ int pz_counter_group_error(const pz_counter_group *group);

/* That error in words, or else which events cannot be counted and why. NULL if all of them can. */
PZ_API_ const char *pz_counter_group_problem(const pz_counter_group *group);

/* Counts from zero, even if it is running. A forked child has no counts until it starts again. */
PZ_API_ void pz_counter_group_start(pz_counter_group *group);
PZ_API_ void pz_counter_group_stop(pz_counter_group *group);

/* Takes the counts so far, for reading while the group runs on. */
PZ_API_ void pz_counter_group_update(pz_counter_group *group);

/* Starts and stops the group around each of `repeats` calls, which must not use it themselves. The
 * reads then give that aggregate of each event and of the time, and the sum of each validation
 * event. Nothing is subtracted. */
PZ_API_ void pz_counter_group_repeat(pz_counter_group *group, void (*function)(void *),
                                     void *argument, size_t repeats, pz_aggregate aggregate);

/* The validation events are last. */
PZ_API_ size_t pz_counter_group_size(const pz_counter_group *group);
PZ_API_ pz_event_info pz_counter_group_describe(const pz_counter_group *group, size_t index);

/* A count, by index or by label. While the group runs, it is missing until an update. Its text
 * lasts until that event is read again, or the group is repeated or closed. */
PZ_API_ pz_counted pz_counter_group_read(pz_counter_group *group, size_t index);
PZ_API_ pz_counted pz_counter_group_find(pz_counter_group *group, const char *label);

/* The time that those counts cover, on CLOCK_MONOTONIC, or -1 if there is none. */
PZ_API_ int64_t pz_counter_group_elapsed_ns(const pz_counter_group *group);

/* Counts from zero again, and returns the descriptor of the kernel group's leader. Whoever has it,
 * in any process, may reset and disable the counters by ioctl. The group still owns it. It is -1
 * unless the group is running, and all its events are one kernel group on one thread. */
PZ_API_ int pz_counter_group_share(pz_counter_group *group);

#else

#define PZ_COMPILED_OUT_ "perfzone was compiled out"

static inline pz_counted pz_no_count_(void)
{
    pz_counted none = {"", -1, 0, PZ_COMPILED_OUT_, {0, 0}};
    return none;
}

static inline pz_event_info pz_no_event_(void)
{
    pz_event_info none = {"", "", NULL, 1, "", PZ_COMPILED_OUT_, {0, 0}};
    return none;
}

static inline void pz_only_repeat_(void (*function)(void *), void *argument, size_t repeats)
{
    for (; repeats; repeats--)
        function(argument);
}

/* clang-format off */
static inline pz_counter_group *pz_no_group_(void) { return NULL; }
static inline const char *pz_no_counters_(void) { return PZ_COMPILED_OUT_; }
static inline int pz_minus_one_(void) { return -1; }
/* clang-format on */

#define pz_counter_group_create(...) (PZ_IGNORE_(__VA_ARGS__), pz_no_group_())
#define pz_counter_group_open(events) (PZ_IGNORE_(events), pz_no_group_())
#define pz_counter_group_close PZ_IGNORE_
#define pz_counter_group_error(group) (PZ_IGNORE_(group), pz_nothing_())
#define pz_counter_group_problem(group) (PZ_IGNORE_(group), pz_no_counters_())
#define pz_counter_group_start PZ_IGNORE_
#define pz_counter_group_stop PZ_IGNORE_
#define pz_counter_group_update PZ_IGNORE_
#define pz_counter_group_repeat(group, function, argument, repeats, aggregate)                     \
    (PZ_IGNORE_(group, aggregate), pz_only_repeat_(function, argument, repeats))
#define pz_counter_group_size(group) (PZ_IGNORE_(group), (size_t)pz_nothing_())
#define pz_counter_group_describe(...) (PZ_IGNORE_(__VA_ARGS__), pz_no_event_())
#define pz_counter_group_read(...) (PZ_IGNORE_(__VA_ARGS__), pz_no_count_())
#define pz_counter_group_find(...) (PZ_IGNORE_(__VA_ARGS__), pz_no_count_())
#define pz_counter_group_elapsed_ns(group) (PZ_IGNORE_(group), (int64_t)pz_minus_one_())
#define pz_counter_group_share(group) (PZ_IGNORE_(group), pz_minus_one_())

#endif

#endif
