/* The tracks of one process, and which calls nesting on them.
 *
 * A call's *group* is the track of its task, or else of its thread or queue. Viewers need the
 * slices of a track to nest, and some calls do not, so those go on *lanes* beside it:
 *
 *     group   |== load ==|  |== parse ==|
 *     lane        |== a generator ==|
 *
 * That is known only once a call has ended. So a first replay finds the overlapping, and a second
 * writes each slice as it begins.
 */
#ifndef PZ_TRACKS_H
#define PZ_TRACKS_H

#include "export/trace.h"
#include "replay/replay.h"

/* An open call that fits its group so far. */
struct pz_nesting {
    struct pz_nesting *outer, *inner; /* `outer` is NULL once it is a misfit */
    uint64_t id;
    uint64_t floor_ns; /* before which nothing more may begin in it */
};

struct pz_track_group {
    uint64_t key;
    struct pz_track track;
    size_t open_calls;
    struct pz_nesting base, *innermost;
    struct pz_vector lanes; /* pointers to those not in use */
};

struct pz_tracks {
    struct pz_trace *trace;               /* NULL in the first replay */
    const struct pz_replay *first_replay; /* which knows the threads' last names */
    struct pz_ids overlapping;
    struct pz_map groups, tids;
    size_t task_groups, busy_task_groups;
};

/* Each returns NULL or false without memory. `task` is a PZ_TASK or NULL. `kept` is for a call that
 * the size limit has kept without those around it. */
struct pz_track_group *pz_track_group_of(struct pz_tracks *tracks, uint64_t thread,
                                         const uint64_t *task, bool kept);

bool pz_nesting_begin(struct pz_tracks *tracks, struct pz_track_group *group,
                      struct pz_nesting *nesting, uint64_t id, uint64_t start_ns);

/* If calls that began later are still open, either they are the overlapping or, if it `yields`,
 * this.
 */
bool pz_nesting_end(struct pz_tracks *tracks, struct pz_track_group *group,
                    struct pz_nesting *nesting, uint64_t end_ns, bool in_order, bool yields);

struct pz_track *pz_lane_take(struct pz_tracks *tracks, struct pz_track_group *group,
                              uint64_t start_ns);
bool pz_lane_give(struct pz_tracks *tracks, struct pz_track_group *group, struct pz_track *lane,
                  uint64_t end_ns);

/* Numbers and declares a track that has its name. */
void pz_track_open(struct pz_trace *trace, struct pz_track *track);
void pz_track_close(struct pz_trace *trace, struct pz_track *track);

/* Closes every track. The overlapping stay. */
void pz_tracks_close(struct pz_tracks *tracks);

#endif
