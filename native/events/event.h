/* Turns the names that users write into what perf_event_open takes. docs/reference/counters.md
 * lists the spellings. A name that means nothing is an error; one that means something which this
 * machine cannot count is an event with a `problem`. */
#ifndef PZ_EVENT_H
#define PZ_EVENT_H

#include <stddef.h>
#include <stdint.h>

#include "events/resources.h"
#include "support/error.h"

enum {
    PZ_MAX_NAMED_EVENTS = 40,
    PZ_MAX_CORE_PMUS = 4,
    PZ_LABEL_BYTES = 256,
    PZ_PROBLEM_BYTES = 320,
    PZ_UNIT_BYTES = 32,
    PZ_SET_BYTES = 640,
};

/* What does the counting. */
enum pz_family {
    PZ_FAMILY_CORE,     /* one of the counters of the CPU's own PMU (performance monitoring unit) */
    PZ_FAMILY_DEVICE,   /* some other PMU */
    PZ_FAMILY_SOFTWARE, /* the kernel; this includes tracepoints and breakpoints */
    PZ_FAMILY_RESOURCE, /* the allocators, or the kernel's accounts in /proc */
    PZ_FAMILY_DUMMY,    /* nothing; `not-really-an-event` reads a constant */
};

/* The privilege levels in which an event is counted, as bits. */
enum pz_mode { PZ_MODE_USER = 1, PZ_MODE_KERNEL = 2, PZ_MODE_BOTH = 3 };

/* The fields of a perf_event_attr that say which event it is. */
struct pz_encoding {
    uint32_t type;
    uint32_t bp_type;
    uint64_t config[3]; /* config, config1 and config2 */
    /* Not one of those fields. A scale in sysfs that is a whole number, or else 0. Counts are
     * multiplied by it as they are read, since each kind of core may have its own. */
    uint64_t multiplier;
};

struct pz_event {
    char label[PZ_LABEL_BYTES]; /* as the user spelled it */
    char name[PZ_LABEL_BYTES];  /* fully qualified, and the same for all spellings */
    enum pz_family family;
    enum pz_resource resource; /* for PZ_FAMILY_RESOURCE */
    enum pz_mode modes;
    bool modes_given; /* The user wrote :u, :k or :uk. */
    bool any_core;    /* One encoding serves every kind of core. */
    bool chosen_pmu;  /* The user named the PMU, and so wants nothing from other kinds of core. */
    size_t encoding_count;
    struct pz_encoding encodings[PZ_MAX_CORE_PMUS];
    /* A scale in sysfs that is not a whole number, or else 0. Counts stay whole, so whoever shows
     * them must apply it. */
    double fractional_scale;
    char unit[PZ_UNIT_BYTES];       /* of the scaled count, as sysfs has it, or empty */
    char problem[PZ_PROBLEM_BYTES]; /* why this machine cannot count it, or empty */
};

struct pz_events {
    size_t count;
    struct pz_event items[PZ_MAX_NAMED_EVENTS];
};

/* Resolves a list, which has [LABEL=]EVENT items and named sets between commas or spaces. In a
 * label, %XX is a byte. If a name is unknown, the error's number is ENOENT and its message is that
 * name. */
bool pz_events_parse(struct pz_events *events, const char *list, struct pz_error *error);

/* Returns the first item of such a list and sets its size, which is 0 if there is none. */
const char *pz_events_first_item(const char *list, size_t *size);

/* Resolves one event, with the same errors. It leaves the label empty. */
bool pz_event_resolve(struct pz_event *event, const char *text, struct pz_error *error);

/* Writes what to tell a user who gave this unknown name. Returns whether that is more than where
 * to find the list of events. */
bool pz_advise_on_unknown(char advice[PZ_PROBLEM_BYTES], const char *name);

/* A *named set* is short for a list of events, as `ipc` is. It has nothing to do with a plan's
 * event sets, which are the events that fit the PMU at once. This returns NULL past the last. */
const char *pz_named_set_at(size_t number);

/* Writes the list that a named set stands for on this machine. Returns false for any other name. */
bool pz_expand_named_set(char list[PZ_SET_BYTES], const char *name);

/* Whether this is the software event with that PERF_COUNT_SW_ number. */
bool pz_event_is_software(const struct pz_event *event, uint64_t config);

/* Whether a ratio is made of these two, so that they should be counted together. */
bool pz_events_make_a_ratio(const struct pz_event *one, const struct pz_event *other);

#endif
