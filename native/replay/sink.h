/* What replay knows of threads and calls, and what it tells whoever collects the results.
 * Times are unsigned, so that no file can make their arithmetic undefined. */
#ifndef PZ_SINK_H
#define PZ_SINK_H

#include "replay/catalog.h"
#include "replay/words.h"

struct pz_replayed_call {
    struct pz_replayed_call *below;     /* on the stack, while it runs */
    struct pz_replayed_call *enclosing; /* the call whose self time it is taking, or NULL */
    struct pz_counts *counts;           /* NULL while all are zero */
    void *item, *notes;                 /* the sink's */
    uint32_t open_children;
    struct pz_call_state state;
};

struct pz_left_open {
    uint64_t zone, start_ns;
};

/* What a GPU queue has beyond a thread. */
struct pz_lane {
    struct pz_vector held; /* whole intervals, as records, until their parents have surely come */
    size_t held_count;
    uint64_t added, old_id; /* those before this id have waited long enough */
    bool placed;
    uint64_t offset_ns; /* from the device's clock to the process's */
    int64_t frame;      /* of the latest zone */
    uint64_t error_ns;  /* the largest; UINT64_MAX once one is unknown */
};

struct pz_replayed_thread {
    uint64_t index; /* as the file numbers it */
    uint64_t tid;
    struct pz_vector name;
    uint8_t sources[PZ_MAX_EVENTS];
    uint8_t known_sources[PZ_MAX_EVENTS]; /* the latest that each has had */
    uint64_t missing;                     /* a bit for each event that has no source */
    uint64_t now_ns;
    uint64_t cpu_record;
    bool exited;
    void *item; /* these two are the sink's */
    uint64_t stretch_start_ns;

    /* What a call that begins now inherits, as records: a task, then attributes. */
    uint64_t task;
    struct pz_vector task_record, attributes;
    uint64_t task_changes, attribute_changes;

    struct pz_replayed_call *top;
    struct pz_replayed_call base; /* below every call */
    uint64_t next_sequence;
    bool lost; /* its records make no sense until the next chunk */
    uint64_t outcome;
    struct pz_vector waiting; /* records that need another thread's first */
    uint64_t waiting_id;
    size_t waiting_done;
    struct pz_vector open_at_end; /* pz_left_open, innermost first */
    struct pz_lane lane;
};

struct pz_call_result {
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
    bool (*begin)(struct pz_sink *, struct pz_replayed_thread *, struct pz_replayed_call *call,
                  const struct pz_replayed_call *parent);

    /* The thread is NULL if the call ended while it was suspended. */
    bool (*end)(struct pz_sink *, struct pz_replayed_thread *, const struct pz_replayed_call *,
                const struct pz_call_result *);

    /* Takes a sound tag or count, or a GPU zone's PZ_LAUNCH. May be NULL. */
    bool (*annotate)(struct pz_sink *, struct pz_replayed_call *, const uint64_t *record);

    /* Takes a snapshot's node or row, with the records that follow it. May be NULL. */
    bool (*restore)(struct pz_sink *, const uint64_t *record, struct pz_records values);

    /* As `begin`, for a call that was open when a snapshot was made. May be NULL. */
    bool (*restore_open_call)(struct pz_sink *, struct pz_replayed_call *, uint64_t node,
                              struct pz_records values);

    /* After the whole snapshot. May be NULL. */
    bool (*snapshot_loaded)(struct pz_sink *);

    /* Just before a call is suspended or resumed. May be NULL. */
    bool (*step)(struct pz_sink *, struct pz_replayed_thread *);
};

static inline uint64_t pz_less(uint64_t a, uint64_t b) { return a > b ? a - b : 0; }

static inline uint64_t pz_event_value(const struct pz_catalog *catalog,
                                      const struct pz_call_result *result, uint32_t event)
{
    uint64_t count = result->counts ? result->counts[event] : 0;
    return catalog->off_cpu_events >> event & 1 ? pz_less(result->active_ns, count) : count;
}

#endif
