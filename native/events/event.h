/* Turns the names that users write into what perf_event_open takes. docs/counters.md lists the
 * spellings. A name that means nothing is an error; one that means something which this machine
 * cannot count is an event with a `problem`. */
#ifndef PZ_EVENT_H
#define PZ_EVENT_H

#include <stddef.h>
#include <stdint.h>

#include "support/error.h"

enum {
    PZ_MAX_NAMED_EVENTS = 40,
    PZ_MAX_CORE_PMUS = 4,
    PZ_LABEL_BYTES = 256,
    PZ_PROBLEM_BYTES = 320,
};

enum pz_family {
    PZ_FAMILY_CORE,     /* takes one of the CPU's counters */
    PZ_FAMILY_DEVICE,   /* of some other PMU */
    PZ_FAMILY_SOFTWARE, /* tracepoints and breakpoints too */
    PZ_FAMILY_DUMMY,
};

enum pz_mode { PZ_MODE_USER = 1, PZ_MODE_KERNEL = 2, PZ_MODE_BOTH = 3 };

struct pz_encoding {
    uint32_t type;
    uint32_t bp_type;
    uint64_t config[3];
};

struct pz_event {
    char label[PZ_LABEL_BYTES]; /* as the user spelled it */
    char name[PZ_LABEL_BYTES];  /* one for all spellings, and fully qualified */
    enum pz_family family;
    enum pz_mode modes;
    bool modes_given;
    bool any_core;   /* one encoding serves every kind of core */
    bool chosen_pmu; /* the user named the PMU, and so wants nothing from other kinds of core */
    size_t encoding_count;
    struct pz_encoding encodings[PZ_MAX_CORE_PMUS];
    char problem[PZ_PROBLEM_BYTES];
};

struct pz_events {
    size_t count;
    struct pz_event items[PZ_MAX_NAMED_EVENTS];
};

/* `list` has [LABEL=]EVENT and names of sets, between commas or spaces. In a label, %XX is a byte.
 * If a name is unknown, the error's number is ENOENT and its message is that name. */
bool pz_events_parse(struct pz_events *events, const char *list, struct pz_error *error);

/* As above, for one event. It leaves the label empty. */
bool pz_event_resolve(struct pz_event *event, const char *text, struct pz_error *error);

/* Each set's name and then its list, up to a NULL. */
extern const char *const pz_event_sets[];

bool pz_event_is_software(const struct pz_event *event, uint64_t config);

/* Whether a ratio is made of these two, so that they should be counted together. */
bool pz_events_make_a_ratio(const struct pz_event *one, const struct pz_event *other);

#endif
