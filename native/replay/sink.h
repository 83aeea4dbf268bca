/* What replay knows of threads and calls, and the interface of a *sink*, which collects the calls
 * that replay finds.
 *
 * Times are unsigned, so that no file can make their arithmetic undefined.
 */
#ifndef PZ_SINK_H
#define PZ_SINK_H

#include "replay/catalog.h"
#include "replay/ids.h"
#include "replay/words.h"

/* The flags that a call can have besides those of pz_call_flag. No file has them. */
enum {
    PZ_CALL_REPEATED = 1 << 27,  /* It is some steps of a call that is counted elsewhere. */
    PZ_CALL_INHERITED = 1 << 28, /* It is a part's stand-in. See part.h. */
    PZ_CALL_MADE_UP = 1 << 29,   /* It began in a block that was skipped. */
    PZ_CALL_SET_ASIDE = 1 << 30, /* It was running where blocks began to be skipped. */
    PZ_CALL_FLAGS_OF_REPLAY = PZ_CALL_REPEATED | PZ_CALL_INHERITED | PZ_CALL_MADE_UP |
        PZ_CALL_SET_ASIDE,
};

/* The task of a call that began or was resumed in a skipped block. No call is taken to be inside
 * such a one. */
#define PZ_UNKNOWN_TASK UINT64_MAX

/* A call that has begun. calls.h explains `enclosing` and `open_children`. */
struct pz_replayed_call {
    struct pz_replayed_call *below;     /* on the stack, while it runs */
    struct pz_replayed_call *enclosing; /* the call whose self time it is taking, or NULL */
    struct pz_counts *counts;           /* NULL while all are zero */
    void *item, *notes;                 /* for the sink to use as it likes */
    uint32_t open_children;             /* how many calls have this one as their `enclosing` */
    struct pz_call_state state;
    uint64_t sampled_task; /* in which it was last suspended; not set until it has been */
};

/* A call that had not ended when the records did. */
struct pz_left_open {
    uint64_t zone, start_ns, sampled_task, id;
};

/* The state that a lane of a GPU queue has beyond that of a thread. See queues.h. */
struct pz_lane {
    struct pz_vector held; /* whole intervals, as records, until their parents have surely come */
    size_t held_count;
    uint64_t added;     /* how many whole intervals have come in all */
    uint64_t old_id;    /* the intervals before this id have waited long enough */
    bool placed;        /* some zone has been given a start, so the next two fields are set */
    uint64_t offset_ns; /* from the device's clock to the process's */
    int64_t frame;      /* of the latest zone */
    uint64_t error_ns;  /* the largest in any zone's start; UINT64_MAX once one is unknown */
};

/* The records from a PZ_UNPOLLED to its PZ_POLLED. See unpolled.h. */
struct pz_unpolled_span {
    bool is_open;
    uint64_t events;    /* a bit for each that is missing only until the span ends */
    uint64_t new_calls; /* how many of the calls that are open at its end were entered in it */
};

struct pz_replayed_thread {
    uint64_t index; /* as the file numbers it */
    uint64_t tid;
    struct pz_vector name;
    uint8_t sources[PZ_MAX_EVENTS];       /* each event's pz_source now */
    uint8_t known_sources[PZ_MAX_EVENTS]; /* the latest that each has had, other than missing */
    uint64_t missing;                     /* a bit for each event that is not being read */
    struct pz_unpolled_span unpolled;
    uint64_t now_ns;
    uint64_t cpu_record; /* the latest PZ_CPU, or 0 */
    bool exited;
    void *item;                /* for the sink to use as it likes */
    uint64_t stretch_start_ns; /* for the focus sink: since when the top call has been innermost */

    /* A call that begins now inherits this task and these attributes. The two counts of changes let
     * a sink tell that they are the same as before. */
    uint64_t task, sampled_task;
    struct pz_vector task_record, attributes;
    uint64_t task_changes, attribute_changes;

    struct pz_replayed_call *top;
    struct pz_replayed_call base; /* a hidden placeholder below every call */
    uint64_t next_sequence;       /* that its next chunk should have */
    uint64_t serial;              /* of the block of its latest chunk */
    bool is_skipped;              /* blocks that came after that one have been */
    bool lost;                    /* its records make no sense until the next chunk */
    uint64_t outcome;             /* the PZ_OUTCOME for the next call to end, or 0 */
    struct pz_vector waiting;     /* records that need another thread's first */
    uint64_t waiting_id;          /* the call id of the first of those words */
    size_t waiting_done;          /* how many of those words have been played */
    struct pz_vector open_at_end; /* pz_left_open, innermost first */
    struct pz_lane lane;
};

/* The task that the thread is in, or NULL. */
static inline const struct pz_task_record *pz_task_of(const struct pz_replayed_thread *thread)
{
    return thread->task_record.count ? pz_task_in(thread->task_record.items) : NULL;
}

/* The call that spawned that task, or 0. */
static inline uint64_t pz_spawner_of(const struct pz_replayed_thread *thread)
{
    const struct pz_task_record *task = pz_task_of(thread);
    return task ? task->spawner : 0;
}

/* What is known of a call once it has ended. */
struct pz_call_result {
    enum pz_status status;
    uint32_t exception; /* the string that names it, or 0 */
    uint64_t duration_ns;
    uint64_t self_ns;
    uint64_t active_ns;     /* the duration, less the time suspended */
    uint64_t stall_ns;      /* the recorder's overhead */
    uint64_t missing;       /* a bit for each event that it lacks */
    const uint64_t *counts; /* as recorded, for each event; NULL if all are zero */
};

/* Calls of one zone that follow one another with no other record in or between them. Each counted
 * nothing and lacks no event. */
struct pz_leaves {
    uint32_t zone;
    const uint64_t *probes; /* a PZ_BEGIN and a PZ_END for each, so the second's `b` is its time */
    size_t count;
    uint64_t id, start_ns; /* of the first */
};

/* A sink's own structure starts with this one. Each function returns false if memory runs out, and
 * all but `begin` and `end` may be NULL. No function is given a hidden call. */
struct pz_sink {
    /* `parent` is NULL if the call is inside no other, or inside a hidden one. */
    bool (*begin)(struct pz_sink *, struct pz_replayed_thread *, struct pz_replayed_call *call,
                  const struct pz_replayed_call *parent);

    /* The thread is NULL if the call ended while it was suspended. */
    bool (*end)(struct pz_sink *, struct pz_replayed_thread *, const struct pz_replayed_call *,
                const struct pz_call_result *);

    /* May take the place of `begin` and `end` for the commonest calls, to save time. */
    bool (*leaves)(struct pz_sink *, struct pz_replayed_thread *,
                   const struct pz_replayed_call *parent, struct pz_leaves);

    /* Takes a valid tag or count, or a GPU zone's PZ_LAUNCH. */
    bool (*annotate)(struct pz_sink *, struct pz_replayed_call *, const uint64_t *record);

    /* Takes a valid tag or count that a spawned task set while it had no zone open. */
    bool (*annotate_spawner)(struct pz_sink *, uint64_t spawner, const uint64_t *record);

    /* Takes a snapshot's node or row, with the records that follow it. */
    bool (*restore)(struct pz_sink *, const uint64_t *record, struct pz_records values);

    /* Takes the place of `begin` for a call that was open when a snapshot was made. `node` is the
     * number, from 1, of the call's node in the snapshot. */
    bool (*restore_open_call)(struct pz_sink *, struct pz_replayed_call *, uint64_t node,
                              struct pz_records values);

    /* Runs after the whole snapshot has been restored. */
    bool (*snapshot_loaded)(struct pz_sink *);

    /* Runs just before a call is suspended or resumed. */
    bool (*step)(struct pz_sink *, struct pz_replayed_thread *);

    /* Runs just after that. The call is at the top of the thread if it has been resumed. */
    bool (*stepped)(struct pz_sink *, struct pz_replayed_thread *, const struct pz_replayed_call *);

    /* Takes an event's increase since the thread's last probe, whatever calls are open. */
    bool (*count)(struct pz_sink *, struct pz_replayed_thread *, uint32_t event, uint64_t increase);

    /* Takes a valid PZ_ALLOCATION, whatever calls are open. */
    bool (*sample)(struct pz_sink *, struct pz_replayed_thread *, const uint64_t *record);

    /* Replay hides from most sinks the calls that a user has not chosen. A sink that needs the
     * true parents and order of the chosen ones sees them all, and takes those in `only`. */
    bool can_sift;
    const struct pz_ids *only; /* NULL for all */

    /* Such a sink is shown every block, unless it says here what it needs of the other calls. */
    enum { PZ_NEEDS_ALL, PZ_NEEDS_ANCESTORS, PZ_NEEDS_DESCENDANTS } needs;

    /* Most calls have nothing in them but their tags. If this is set, replay may pass over such a
     * call without showing it, unless it is in the set. With `wants_children`, it also shows those
     * whose parent or spawner is in the set. */
    const struct pz_ids *wanted;
    bool wants_children;
};

/* The `begin` of a sink that needs a call only once it has ended. */
static inline bool pz_sink_ignore_begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                                        struct pz_replayed_call *call,
                                        const struct pz_replayed_call *parent)
{
    (void)sink, (void)thread, (void)call, (void)parent;
    return true;
}

static inline bool pz_sink_takes(const struct pz_sink *sink, uint64_t id)
{
    return pz_likely(!sink->only) || pz_ids_contain(sink->only, id);
}

/* Saturating subtraction: a - b, or 0 if that would be negative. */
static inline uint64_t pz_sub_or_zero(uint64_t a, uint64_t b) { return a > b ? a - b : 0; }

/* A call's value of an event. For one with PZ_ROLE_OFF_CPU, that is its time on the CPU. */
static inline uint64_t pz_event_value(const struct pz_catalog *catalog,
                                      const struct pz_call_result *result, uint32_t event)
{
    uint64_t count = result->counts ? result->counts[event] : 0;
    return catalog->off_cpu_events >> event & 1 ? pz_sub_or_zero(result->active_ns, count) : count;
}

#endif
