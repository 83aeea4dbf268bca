/* What replay knows of threads and calls, and what it tells whoever collects the results.
 * Times are unsigned, so that no file can make their arithmetic undefined. */
#ifndef PZ_SINK_H
#define PZ_SINK_H

#include "replay/catalog.h"

enum pz_call_flag {
    PZ_CALL_HIDDEN = 1, /* it began outside the window, or nothing is known of it */
    PZ_CALL_UNSEEN = 2, /* nobody knows when it was running: no active time, no counts */
    PZ_CALL_BROKEN = 4, /* some of its records are lost: no self time either */
    PZ_CALL_ENDED = 8,
};

struct pz_replayed {
    struct pz_replayed *below; /* on the stack, while it runs */
    struct pz_replayed *host;  /* the call whose self time it is taking, or NULL */
    struct pz_counts *counts;  /* NULL while all are zero */
    void *item;                /* the sink's */
    uint64_t id;
    uint64_t start_ns;
    uint64_t covered_ns; /* by at least one guest */
    uint64_t paused_ns;  /* between steps */
    uint64_t yielded_ns; /* the part of that in which its caller ran on */
    uint32_t zone;
    uint32_t depth;
    uint32_t guests;
    uint32_t flags;

    uint64_t covered_since_ns;
    uint64_t paused_since_ns;
    uint64_t steps;
    enum pz_suspension suspension;
};

struct pz_replayed_value {
    uint32_t key;
    enum pz_value_type type;
    uint64_t bits; /* the number, or the size of the text */
    const char *text;
};

struct pz_replayed_thread {
    uint32_t number; /* from 0, in order of appearance */
    uint64_t tid;
    struct pz_vector name;
    uint8_t sources[PZ_MAX_EVENTS];
    uint64_t missing; /* a bit for each event that has no source */
    uint64_t now_ns;
    uint64_t cpu_record;
    bool exited;
    void *item; /* the sink's */

    struct pz_replayed *top;
    struct pz_replayed base; /* below every call */
    uint64_t next_sequence;
    bool lost; /* its records make no sense until the next chunk */
    uint64_t outcome;
    struct pz_vector waiting; /* records that need another thread's first */
    uint64_t waiting_id;
    size_t waiting_done;
    struct pz_vector open_at_end; /* zones, innermost first */
};

struct pz_result {
    enum pz_status status;
    uint32_t exception;
    uint64_t duration_ns;
    uint64_t self_ns;
    uint64_t active_ns;
    uint64_t stall_ns;
    uint64_t missing;       /* a bit for each event */
    const uint64_t *counts; /* as recorded, for each event; NULL if all are zero */
};

/* Each returns false without memory. A hidden call is in none of them. */
struct pz_sink {
    bool (*begin)(struct pz_sink *, struct pz_replayed_thread *, struct pz_replayed *call,
                  const struct pz_replayed *parent);
    bool (*end)(struct pz_sink *, const struct pz_replayed_thread *, const struct pz_replayed *,
                const struct pz_result *);

    /* These two may be NULL. A NULL value clears the thread's attributes. */
    bool (*annotate)(struct pz_sink *, const struct pz_replayed *, enum pz_kind,
                     const struct pz_replayed_value *);
    bool (*attribute)(struct pz_sink *, struct pz_replayed_thread *,
                      const struct pz_replayed_value *);
};

static inline uint64_t pz_less(uint64_t a, uint64_t b) { return a > b ? a - b : 0; }

static inline uint64_t pz_event_value(const struct pz_catalog *catalog,
                                      const struct pz_result *result, uint32_t event)
{
    uint64_t count = result->counts ? result->counts[event] : 0;
    return catalog->off_cpu_events >> event & 1 ? pz_less(result->active_ns, count) : count;
}

#endif
