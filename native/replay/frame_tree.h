/* What frames.c, which collects, shares with frame_report.c, which chooses and lays out. */
#ifndef PZ_FRAME_TREE_H
#define PZ_FRAME_TREE_H

#include "replay/frames.h"

/* A frame's part in a report. The slowest frame is PZ_SLOWEST, the second slowest one more, and so
 * on. */
enum pz_frame_role { PZ_UNCHOSEN, PZ_ORDINARY, PZ_TYPICAL, PZ_SLOWEST };

/* One path of names, from a thread or queue down to a zone. */
struct pz_frame_node {
    struct pz_frame_node *parent;
    uint32_t number; /* counted from 1 */
    uint32_t zone;   /* the latest zone that had its name */
    bool is_automatic;
    struct pz_frame_node *latest_child;
    struct pz_frame_node *predicted_next; /* the sibling that came next last time */
    uint64_t cell_frame; /* one more than the index of the frame that has its latest cell */
    size_t cell_offset;

    /* The rest is for the report on the chosen frames. */
    bool counted; /* it is in the list of that name */
    uint64_t first_ns;
    struct pz_frame_node *first_child, *next;
    size_t row_number; /* in the latest report */
    struct pz_frame_row row;
    struct pz_frame_detail *detail;
};

/* One node's calls in one frame. */
struct pz_frame_cell {
    struct pz_frame_node *node;
    uint64_t calls, total_ns, self_ns, first_ns;
    uint64_t plain_ns; /* the time of the calls that counted nothing, and are not in `events` */
    int64_t events[];
};

static inline size_t pz_frame_event_bytes(const struct pz_frames *frames)
{
    return frames->catalog->events * sizeof(int64_t);
}

static inline struct pz_frame *pz_frame_at(const struct pz_frames *frames, size_t at)
{
    return &pz_vector_at(&frames->list, struct pz_frame, at);
}

static inline size_t pz_frame_cell_bytes(const struct pz_frames *frames)
{
    return sizeof(struct pz_frame_cell) + pz_frame_event_bytes(frames);
}

/* A negative number is missing, and a sum that lacks a term is itself missing. The bitwise OR tests
 * both signs at once. */
static inline void pz_add_event(int64_t *sum, int64_t term)
{
    *sum = (*sum | term) < 0 ? -1 : (int64_t)((uint64_t)*sum + (uint64_t)term);
}

/* These two find or add the node of a thread or a queue, and that of a zone. The names are strings'
 * ids. They return NULL if memory runs out, or if `parent` is NULL. */
struct pz_frame_node *pz_frames_root(struct pz_frames *frames, bool gpu, uint32_t thread_or_name);
struct pz_frame_node *pz_frames_child(struct pz_frames *frames, struct pz_frame_node *parent,
                                      uint32_t name);

/* Whether the node only stands for one that there was no room for. */
static inline bool pz_is_left_out(const struct pz_frame_node *node) { return !node->number; }

/* Adds a cell of a chosen frame to the result. Returns false if memory runs out. */
bool pz_frames_count(struct pz_frames *frames, const struct pz_frame *frame,
                     const struct pz_frame_cell *cell);

#endif
