/* A sink that adds calls up by frame, and by their path of names.
 *
 * A call belongs to the frame in which it ends, and a GPU zone to the one that launched it. A
 * reader of a file chooses its frames first, and adds each call straight to the result. The live
 * history cannot know what it will be asked, so it keeps totals, called cells, for each frame. So
 * does a reader that wants each of a few frames by itself.
 */
#ifndef PZ_REPLAY_FRAMES_H
#define PZ_REPLAY_FRAMES_H

#include "replay/replay.h"

enum {
    PZ_SLOWEST_FRAMES = 5,
    PZ_FRAME_LEVELS = 48,    /* deeper calls are part of those around them */
    PZ_FRAME_THREADS = 1024, /* later ones share a tree, under this number */
};

struct pz_frame {
    struct pz_frame_record record;
    uint64_t end_ns; /* 0 unless the start of the next is known */
    uint8_t role;    /* a pz_frame_role */
    bool has_gpu;
    struct pz_vector cells; /* pz_frame_cell; the vector counts bytes */
    uint64_t copies_before; /* for the live history: how many blocks had been copied as it began */
};

/* perfzone/recording/frames.py describes these four to Python. */
struct pz_frame_row {
    uint16_t level; /* 0 is a thread or a queue */
    uint16_t gpu;
    uint32_t name; /* a string, a thread's number, or PZ_AUTOMATIC_NAME for PZ_COLLECTOR_ALIAS */
    uint64_t calls;
    uint64_t total_ns; /* with no calls, that of its children */
};

struct pz_frame_detail {
    uint64_t typical_self_ns; /* in all typical frames together */
    uint64_t slow_self_ns[PZ_SLOWEST_FRAMES];
    int64_t events[]; /* -1 if any call lacked it */
};

struct pz_frame_span {
    uint64_t index, start_ns, duration_ns, thread;
    int64_t rank; /* among the slowest, from 0; -1 is a typical frame, and -2 any other */
};

/* Some calls of one row in one frame. A row can have several items in a frame. */
struct pz_frame_item {
    uint64_t index, row, calls, self_ns;
};

struct pz_frame_report {
    struct pz_vector rows; /* the CPU's first; each before its children, in the order first seen */
    struct pz_vector details; /* a pz_frame_detail for each row; the vector counts bytes */
    struct pz_vector spans;   /* a pz_frame_span for each chosen frame */
    uint64_t gpu_frames;      /* how many of those have GPU zones */
    bool has_left_out;
};

struct pz_frames {
    struct pz_sink sink;
    const struct pz_catalog *catalog;
    bool keeps_cells;            /* for the `wanted` frames, or else for all */
    struct pz_vector list;       /* pz_frame, in order */
    size_t first;                /* those before it have been dropped */
    size_t hint;                 /* the frame in which the last call ended */
    bool has_left_out;           /* some zone was left out, as there were too many paths */
    const struct pz_ids *wanted; /* if set, the indices of the only frames that can be chosen */

    struct pz_vector nodes;   /* pointers to all of them */
    struct pz_vector counted; /* pointers to those with calls in or under them in a chosen frame */
    struct pz_map children;   /* nodes, by their parent and their zone or name */
};

void pz_frames_init(struct pz_frames *frames, const struct pz_catalog *catalog, bool keeps_cells);
void pz_frames_free(struct pz_frames *frames);

/* Starts a frame, later than any so far. This and the other functions that return a bool return
 * false if memory runs out. */
bool pz_frames_add(struct pz_frames *frames, struct pz_frame_record record);

/* Drops all but the newest `count`, the open one included. */
void pz_frames_keep(struct pz_frames *frames, size_t count);

/* Drops the finished frames, and the open one's calls so far. */
void pz_frames_clear(struct pz_frames *frames);

/* Returns the frame of that index, or NULL if there is none. */
struct pz_frame *pz_frames_find(const struct pz_frames *frames, uint64_t index);

/* The frame that a call which has ended belongs to, or NULL. */
struct pz_frame *pz_frames_owner(struct pz_frames *frames, const struct pz_replayed_call *call,
                                 const struct pz_call_result *result);

/* Chooses the newest `last` finished frames that lie in the window. */
bool pz_frames_choose(struct pz_frames *frames, struct pz_window window, size_t last);

/* Fills a report that starts as {0}, and undoes the choice. */
bool pz_frames_report(struct pz_frames *frames, struct pz_frame_report *report);

/* After a report, appends a pz_frame_item for each cell. The report must have had them all. */
bool pz_frames_itemize(const struct pz_frames *frames, struct pz_vector *items);

void pz_frame_report_free(struct pz_frame_report *report);

#endif
