/* The part of perfzone.h for frames and GPU zones.
 *
 * The *history* is the running recording's last finished frames. Whatever a function here returns
 * by pointer is a single allocation for free(), or NULL without memory or under PERFZONE_DISABLE.
 */
#ifndef PERFZONE_FRAMES_H
#define PERFZONE_FRAMES_H

#ifndef PERFZONE_H
#error "include <perfzone.h>, which includes this file"
#endif

typedef enum pz_gpu_clock { PZ_DEVICE_CLOCK, PZ_CPU_CLOCK /* that of pz_now_ns */ } pz_gpu_clock;
#define PZ_CURRENT_FRAME (-1)

/* One row of a tree of the average frame. Each comes before its children. */
typedef struct pz_row {
    const char *name;
    int depth; /* 0 is a thread or a queue */
    double ms; /* these two are for each frame */
    double calls;
    double percent; /* of the tree's `ms`; NaN if that is 0 */
    uint32_t index; /* its place in the tree before any filter */
    bool is_parent; /* the next row is its child */
    bool is_lone_queue_, is_problem_;
    size_t name_size_;
    uint64_t reserved_;
} pz_row;

/* A program may fill in a tree and its rows itself, starting from zeros. */
typedef struct pz_frame_tree {
    size_t frames; /* on the GPU, those that have a GPU zone */
    double ms;     /* the mean frame, or the GPU's time in it; NaN with no frames */
    size_t row_count;
    const pz_row *rows;
} pz_frame_tree;

typedef enum pz_row_order { PZ_AS_FIRST_SEEN, PZ_BY_TIME, PZ_BY_CALLS, PZ_BY_NAME } pz_row_order;

/* One call. Its times are those of pz_now_ns, and its texts last as long as the process. */
typedef struct pz_frame_zone {
    const char *name;
    uint64_t start_ns, end_ns;
    uint32_t depth;    /* how many calls are around it */
    uint32_t thread;   /* on the CPU, as from pz_thread_index */
    const char *queue; /* on the GPU */
    uint64_t reserved_;
} pz_frame_zone;

/* The CPU's calls that ended in a frame, and the GPU's that it launched, in order of their ends. */
typedef struct pz_raw_frame {
    int64_t index;
    uint64_t start_ns, end_ns;
    size_t zone_count[2]; /* both by pz_side */
    const pz_frame_zone *zones[2];
    uint64_t reserved_[2];
} pz_raw_frame;

/* For a span of a list, copy the struct and change its first two fields. A program may also fill
 * one in itself, starting from zeros. */
typedef struct pz_frame_list {
    size_t count;
    const pz_raw_frame *frames; /* oldest first */
    size_t thread_count;
    const char *const *thread_names;
    const char *problem; /* why there are no frames, or fewer than the history has; or else NULL */
    uint64_t reserved_[2];
} pz_frame_list;

typedef struct pz_saved {
    int error;         /* 0 or an errno; ENODATA if there was no frame to save */
    size_t frames;     /* how many were saved */
    char problem[512]; /* why there are none, or fewer than the history has; or else empty */
    uint64_t reserved_[2];
} pz_saved;

#ifndef PERFZONE_DISABLE

/* ---- Marking ---- */

/* Ends one frame, and returns the index of the next. The first is 0. */
PZ_API_ int64_t pz_frame(void);

/* -1 before the first. */
PZ_API_ int64_t pz_frame_index(void);

/* Records device work that `frame` launched. It is inside the zone of less depth in which it
 * starts. `queue` may be NULL. */
PZ_API_ void pz_add_gpu_zone(const char *name, uint64_t start_ns, uint64_t end_ns, int64_t frame,
                             int depth, const char *queue, pz_gpu_clock clock);

/* ---- The history. As `last`, 0 means all of it. ---- */

/* It holds 300 frames at first, and from 1 to a million. */
PZ_API_ void pz_set_frame_history(size_t frames);
PZ_API_ size_t pz_frame_history(void);
PZ_API_ void pz_clear_frame_history(void);

/* The average of the last frames, or of those with an index from `first` to `last`. These read
 * totals, and are cheap enough for every frame. */
PZ_API_ pz_frame_tree *pz_read_frames(pz_side side, size_t last);
PZ_API_ pz_frame_tree *pz_read_frame_span(pz_side side, int64_t first, int64_t last);

/* Why a tree has no rows, or NULL if it has some. */
PZ_API_ const char *pz_frame_tree_problem(const pz_frame_tree *tree);

/* The last frames with every call in them, and the threads' names. */
PZ_API_ pz_frame_list *pz_list_frames(size_t last);

/* Writes the last frames to a new or empty directory, as a recording that every command reads. The
 * running recording goes on. */
PZ_API_ pz_saved pz_save_frames(const char *directory, size_t last);

/* A recording numbers its threads from 0, as they join it. -1 if none is running. */
PZ_API_ int64_t pz_thread_index(void);

/* The names of its first 1,024 threads, and then a NULL. */
PZ_API_ char **pz_thread_names(void);

/* ---- Trees and lists, with or without a recording. Each gives NULL for NULL. ---- */

/* The average of a list. A call goes inside the latest of less depth in which it starts. */
PZ_API_ pz_frame_tree *pz_average_frames(pz_side side, const pz_frame_list *list);

/* A new tree without the rows that are deeper than `depth` or shorter than `min_ms`, nor those
 * inside them, and with siblings in that order. Here and in the text and the JSON, a GPU's only
 * queue has no row, and its zones move up a level. */
PZ_API_ pz_frame_tree *pz_filter_rows(const pz_frame_tree *tree, int depth, double min_ms,
                                      pz_row_order order);

/* Two trees, as the text or the JSON of `perfzone frames --brief`. */
PZ_API_ char *pz_frames_text(const pz_frame_tree *cpu, const pz_frame_tree *gpu);
PZ_API_ char *pz_frames_json(const pz_frame_tree *cpu, const pz_frame_tree *gpu);

/* A list, in Chrome's Trace Event Format. */
PZ_API_ char *pz_frames_trace(const pz_frame_list *list);

#else

static inline pz_saved pz_not_saved_(void)
{
    pz_saved none = {61 /* ENODATA */, 0, "perfzone was compiled out", {0, 0}};
    return none;
}

/* clang-format off */
static inline int64_t pz_frame(void) { return -1; }
static inline int64_t pz_frame_index(void) { return -1; }
static inline size_t pz_frame_history(void) { return 0; }
static inline void pz_clear_frame_history(void) {}
static inline int64_t pz_thread_index(void) { return -1; }
static inline char **pz_thread_names(void) { return NULL; }
static inline pz_frame_tree *pz_no_frames_(void) { return NULL; }
static inline pz_frame_list *pz_no_list_(void) { return NULL; }
static inline char *pz_no_output_(void) { return NULL; }
static inline const char *pz_no_rows_(void) { return "perfzone was compiled out"; }
/* clang-format on */

#define pz_add_gpu_zone PZ_IGNORE_
#define pz_set_frame_history PZ_IGNORE_
#define pz_read_frames(...) (PZ_IGNORE_(__VA_ARGS__), pz_no_frames_())
#define pz_read_frame_span pz_read_frames
#define pz_average_frames pz_read_frames
#define pz_filter_rows pz_read_frames
#define pz_frame_tree_problem(tree) (PZ_IGNORE_(tree), pz_no_rows_())
#define pz_list_frames(last) (PZ_IGNORE_(last), pz_no_list_())
#define pz_save_frames(...) (PZ_IGNORE_(__VA_ARGS__), pz_not_saved_())
#define pz_frames_text(...) (PZ_IGNORE_(__VA_ARGS__), pz_no_output_())
#define pz_frames_json pz_frames_text
#define pz_frames_trace pz_frames_text

#endif

#endif
