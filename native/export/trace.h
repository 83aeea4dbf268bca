/* A trace being written: slices on tracks, in one of the viewers' formats.
 *
 * The slices of a track begin and end in order of time, and nest. Launches may come at any time.
 */
#ifndef PZ_TRACE_H
#define PZ_TRACE_H

#include "support/bytes.h"
#include "support/map.h"

struct pz_track {
    uint64_t number; /* unique in the trace; or 0, if `tid` alone is to identify it */
    uint64_t tid;    /* 0 unless it is a thread's, and the first with that id */
    struct pz_bytes name;

    /* The rest is for the format to use. `last_ns` also tells when an idle lane was last used. */
    struct pz_bytes pending;
    uint64_t first_ns, last_ns;
    bool has_slices;
};

/* Text, with a number that stands for it in this process. */
struct pz_label {
    const char *text;
    size_t size;
    uint64_t number; /* 0 if it is used just once */
};

struct pz_slice {
    struct pz_track *track;
    struct pz_label name;
    uint64_t start_ns, end_ns; /* on the trace's clock */
    uint64_t flow_id;          /* of the arrow from a launch to its GPU zone, or 0 */
    uint64_t arrows_out;       /* the id of all the arrows to the tasks that it spawned, or 0 */
    uint64_t arrow_in;         /* in a task's first slice, its spawner's `arrows_out` */
};

struct pz_arg {
    struct pz_label key;
    bool is_tag;
    enum pz_value_type type;
    uint64_t bits; /* the number, or the size of the text */
    const char *text;
    bool is_count;
};

struct pz_trace;

/* What a format writes at each event. Any of these but `process` and `end` may be NULL. */
struct pz_trace_format {
    void (*process)(struct pz_trace *, struct pz_label name);
    void (*track)(struct pz_trace *, struct pz_track *);
    void (*begin)(struct pz_trace *, const struct pz_slice *);
    void (*end)(struct pz_trace *, const struct pz_slice *, const struct pz_arg *, size_t count);
    void (*launch)(struct pz_trace *, const struct pz_slice *); /* the start of a flow */
    void (*close)(struct pz_trace *, struct pz_track *);
};

extern const struct pz_trace_format pz_chrome, pz_perfetto, pz_speedscope;

/* One process's part of a trace. */
struct pz_trace {
    const struct pz_trace_format *format;
    uint64_t pid;
    uint64_t number;      /* of the process, as if it were a track */
    uint64_t next_number; /* for a track or a flow */
    uint64_t shift_ns;    /* from the process's clock to the trace's */

    /* Takes finished bytes. Only speedscope's belong to a track; the others' have the number 0. */
    bool (*write)(struct pz_trace *, uint64_t track, const struct pz_bytes *);

    /* The place of a name in speedscope's list of them, or -1 on failure. */
    int64_t (*list_name)(struct pz_trace *, struct pz_label);

    struct pz_bytes bytes, scratch;
    struct pz_map labels; /* those that the format has already defined */
    bool failed;
};

/* Writes and empties `bytes`, if it holds at least `min_bytes`. */
static inline void pz_trace_flush(struct pz_trace *trace, uint64_t track, struct pz_bytes *bytes,
                                  size_t min_bytes)
{
    trace->failed |= bytes->failed;
    if (bytes->held.count < min_bytes)
        return;
    if (!trace->failed)
        trace->failed = !trace->write(trace, track, bytes);
    bytes->held.count = 0;
}

#endif
