/* Plays a reader's blocks into a replay, in order, with the help of the cores that are free.
 *
 * Helper threads work ahead of the replay, each on a run of blocks. If the sink can be split they
 * replay the run as a part (part.h), and otherwise they only fetch its blocks. The sink itself is
 * only ever called by the thread that plays. */
#ifndef PZ_PLAYER_H
#define PZ_PLAYER_H

#include <pthread.h>

#include "replay/part.h"
#include "replay/skipping.h"

/* Tests set these, so that small files are split and skipped in. 0 leaves a choice to the player.
 */
struct pz_player_settings {
    size_t cores, part_blocks, least_blocks_to_skip_in;
};
extern struct pz_player_settings pz_player_settings;

/* What all the players of this process have done so far. */
struct pz_player_counts {
    size_t blocks_read, parts_joined, parts_refused;
};
extern struct pz_player_counts pz_player_counts;

/* Fill in the first four fields, and leave the rest zero. */
struct pz_player {
    struct pz_reader *reader;
    struct pz_replay *replay;
    const struct pz_splitting *splitting; /* NULL if the sink cannot be split */
    struct pz_skipping *skipping;         /* NULL if every block is to be played */
    size_t next;                          /* the first block that has not been played */

    bool may_have_helpers;
    struct pz_vector helpers; /* pthread_t */
    pthread_mutex_t lock;     /* for the fields below, and the `is_done` of each run */
    pthread_cond_t has_room, has_result;
    bool is_stopping;
    struct pz_run *first, *last; /* those that are claimed and not yet played, in order */
    struct pz_run *spare;
    size_t runs, threads, unclaimed;
    size_t joined, refused;
};

/* Lets the player start helpers. pz_player_stop must then follow, in the same thread. */
void pz_player_allow_helpers(struct pz_player *player);

/* Plays up to that block, or a little further. Returns false, with errno set, if the file cannot be
 * read. */
bool pz_player_play(struct pz_player *player, size_t until);

/* Waits for the helpers to end. */
void pz_player_stop(struct pz_player *player);

#endif
