/* The tracks of one process in a trace, and which call goes on which.
 *
 * Each thread, task and GPU queue has a group of tracks. Its calls go on the group's main track.
 * But viewers need the slices of a track to nest, so a call that overlaps another only in part goes
 * on an extra track of the group, a lane:
 *
 *     main   |== load ==|  |== parse ==|
 *     lane        |== a generator ==|
 *
 * Whether a call nests is known only once it has ended. So a first replay finds the overlapping
 * calls, and a second writes each slice as it begins.
 */
#ifndef PZ_TRACKS_H
#define PZ_TRACKS_H

#include "export/trace.h"
#include "replay/replay.h"

/* An open call in the first replay. Those that have nested so far form a doubly linked stack. */
struct pz_nesting {
    struct pz_nesting *outer, *inner; /* `outer` is NULL once the call is known to overlap */
    uint64_t id;
    uint64_t floor_ns; /* a later child that begins before this time does not nest */
};

struct pz_track_group {
    uint64_t key;
    struct pz_track track; /* the main one */
    size_t open_calls;
    uint64_t latest_task; /* the last to be given its arrow */
    struct pz_nesting base, *innermost;
    struct pz_vector lanes; /* pointers to those not in use */
};

struct pz_tracks {
    struct pz_trace *trace;               /* NULL in the first replay */
    const struct pz_replay *first_replay; /* which knows the threads' final names */
    struct pz_ids overlapping;            /* the calls that go on lanes */
    struct pz_map groups;
    struct pz_map tids; /* the thread ids that some track already has */
    size_t task_groups;
    size_t busy_task_groups; /* how many were left when the idle ones were last closed */
};

/* The functions below that have a result return NULL or false if memory runs out. */

/* Finds or adds the group of a task, or else of a thread. `task` is a PZ_TASK record or NULL.
 * `kept` is for a call that the size limit has kept without those around it; such calls have a
 * group of their own. */
struct pz_track_group *pz_track_group_of(struct pz_tracks *tracks, uint64_t thread,
                                         const uint64_t *task, bool kept);

/* In the first replay, notes that a call has begun. */
bool pz_nesting_begin(struct pz_tracks *tracks, struct pz_track_group *group,
                      struct pz_nesting *nesting, uint64_t id, uint64_t start_ns);

/* In the first replay, notes that a call has ended. If calls that began later are still open, they
 * are marked as overlapping. But if this call `yields`, or did not end `in_order` on the thread
 * where it began, then it is marked instead. */
bool pz_nesting_end(struct pz_tracks *tracks, struct pz_track_group *group,
                    struct pz_nesting *nesting, uint64_t end_ns, bool in_order, bool yields);

/* In the second replay, takes a lane that is free from `start_ns` on, and gives it back. */
struct pz_track *pz_lane_take(struct pz_tracks *tracks, struct pz_track_group *group,
                              uint64_t start_ns);
bool pz_lane_give(struct pz_tracks *tracks, struct pz_track_group *group, struct pz_track *lane,
                  uint64_t end_ns);

/* Gives a number to a track that already has its name, and declares it in the trace. */
void pz_track_open(struct pz_trace *trace, struct pz_track *track);
void pz_track_close(struct pz_trace *trace, struct pz_track *track);

/* Closes every track. The set of overlapping calls stays. */
void pz_tracks_close(struct pz_tracks *tracks);

#endif
