/* The values that a tag has had, each with the calls and the time that are its own, in bounded
 * memory. Start from {0}.
 *
 * It is exact until its set is full. Past that, numbers that are close share an entry, which
 * has the least and the greatest of them. Of other values, those with the least time are forgotten.
 */
#ifndef PZ_TALLY_H
#define PZ_TALLY_H

#include "slices/value_set.h"

struct pz_weight {
    uint64_t calls, ns;
    uint64_t first;   /* the least id of a call that had the value, after the number of its file */
    double low, high; /* of a number */
};

struct pz_tally {
    bool keeps_numbers_apart; /* as it does other values */
    struct pz_value_set values;
    struct pz_vector weights; /* a pz_weight for each */
    unsigned dropped_bits;    /* numbers that differ only in so many last bits share an entry */
    bool has_forgotten;
    uint64_t files; /* that it has absorbed */

    /* These are only for their memory, which the two above take in turn. */
    struct pz_value_set spare_values;
    struct pz_vector spare_weights;
};

/* These return false if memory runs out. */
bool pz_tally_add(struct pz_tally *tally, struct pz_own_value value,
                  const struct pz_weight *weight);
bool pz_tally_absorb(struct pz_tally *tally, const struct pz_tally *later);

void pz_tally_free(struct pz_tally *tally);

#endif
