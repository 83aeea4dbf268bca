/* Chooses the blocks that a replay of only some calls must play.
 *
 * A block's records lie between its own begin time and that of the next block of its home, so the
 * reader's list is an index by time. A call's id names the block in which it began. How long the
 * call went on is found as the blocks are played: none is skipped that could hold more of it.
 *
 * The calls that are open across skipped blocks come out wrong, so the sink must have no use for
 * them. replay.h says what it is shown. */
#ifndef PZ_SKIPPING_H
#define PZ_SKIPPING_H

#include "replay/reader.h"

/* What a sink has a use for. Start from {0}. */
struct pz_interest {
    /* These are played from begin to end. The sink may add those that it sees begin. */
    const struct pz_ids *calls;

    /* All that happened in these is played. Their starts and their ends are both in order. */
    const struct pz_window *spans;
    size_t span_count;

    /* So is all from the first of those calls or spans up to this time, which the sink may raise.
     * Nothing records that a call has spawned a task, so that is the only way to find one. */
    uint64_t reads_on_until_ns;

    /* The sink must be shown their true parents, depths and spawners. See ancestry.h. */
    bool needs_ancestors;
};

bool pz_spans_overlap(const struct pz_interest *interest, uint64_t from_ns, uint64_t to_ns);

struct pz_planned_block {
    uint64_t end_ns;         /* UINT64_MAX if that is not known */
    uint64_t next_wanted_ns; /* the earliest begin of any later block in which a call of interest
                                begins */
    size_t previous;         /* the one before it in its home, or SIZE_MAX */
    bool is_needed;          /* whatever the earlier blocks turn out to hold */
    bool is_skipped;
};

/* Start from {0}, and fill in the first two fields. */
struct pz_skipping {
    const struct pz_reader *reader;
    const struct pz_interest *interest;
    struct pz_ids traced; /* calls of which only the begin must be played */
    size_t lead_in;       /* how many of its home's blocks are played before each that is needed */

    struct pz_vector blocks; /* a pz_planned_block for each of the reader's entries */
    size_t needed;           /* how many of those are */
    uint64_t first_ns;       /* where `reads_on_until_ns` counts from */
    uint64_t open_from_ns;   /* The open calls of interest have been played up to this time. */
    size_t open_known_at;    /* the block for which that was worked out */
};

/* Must come before each replay. Returns false if memory runs out. */
bool pz_skipping_plan(struct pz_skipping *skipping);

static inline bool pz_skipping_needs(const struct pz_skipping *skipping, size_t index)
{
    return pz_vector_at(&skipping->blocks, struct pz_planned_block, index).is_needed;
}

/* Has the replay follow the calls of interest. */
void pz_skipping_apply(const struct pz_skipping *skipping, struct pz_replay *replay);

/* Takes the replay's next block, if that is not needed. Returns false if it must be played. */
bool pz_skipping_skip(struct pz_skipping *skipping, struct pz_replay *replay, size_t index);

void pz_skipping_free(struct pz_skipping *skipping);

#endif
