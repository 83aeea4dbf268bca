/* A sink that finds what a tag is like: its types, its values, and how much each of those weighs.
 *
 * A value weighs the calls that have it, inherited or not, and their self time. So a call without a
 * value passes its weight to the call above it. If that has ended or is yet to come, the weight
 * waits for it, and may need a further replay.
 */
#ifndef PZ_SURVEY_H
#define PZ_SURVEY_H

#include "slices/tally.h"
#include "slices/tracker.h"

/* These follow a bit for each pz_value_type. */
enum {
    PZ_HAS_NEGATIVE = 1 << 8,
    PZ_HAS_LARGE = 1 << 9 /* an integer that a double may not hold */
};

struct pz_survey {
    struct pz_tracker tracker;

    /* These are for the caller to fill in. */
    struct pz_call_scope scope; /* Other calls weigh nothing. */
    bool is_of_own_values; /* A value then weighs the calls that set it, and their durations. */
    struct pz_tally *tally;

    unsigned traits; /* of all the values, in the scope or not */

    struct pz_call_map waiting_calls, waiting_ns;
    uint64_t waiting; /* for how many calls there is a weight */
    bool has_moved;   /* some weight, in the latest replay */
    int replays;
};

void pz_survey_init(struct pz_survey *survey, const struct pz_catalog *catalog,
                    struct pz_subject subject, struct pz_spill *spill);

/* Call this after each replay. */
bool pz_survey_needs_replay(struct pz_survey *survey);

void pz_survey_free(struct pz_survey *survey);

#endif
