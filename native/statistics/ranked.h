/* The statistics of IREE's call hook: n-ile means, correlations, and tables of probabilities.
 *
 * With the n values of a series in order, bucket k of B is the slice that starts at n·k / B,
 * rounded down. A value belongs to the slice that holds its first occurrence. What cannot be
 * computed is NaN.
 */
#ifndef PZ_RANKED_H
#define PZ_RANKED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PZ_MOST_BUCKETS = 256 };

/* A series, sorted into its distinct values. A *rank* is a place in the sorted series, from 0, and
 * a value's *code* is its place among the distinct values. */
struct pz_ranked {
    size_t size;           /* how many values are distinct */
    double *distinct;      /* in ascending order */
    uint64_t *first_ranks; /* for each of them, and at the end the number of values */

    /* Only pz_correlate needs these. With weights, there are fewer codes than values. */
    size_t length;
    uint32_t *codes; /* in the series' own order */
};

static inline uint64_t pz_ranked_count(const struct pz_ranked *ranked)
{
    return ranked->first_ranks[ranked->size];
}

/* Ranks some values. Returns false if memory runs out. Call pz_ranked_free whatever it returns. */
bool pz_rank(struct pz_ranked *ranked, const double *values, size_t length);
void pz_ranked_free(struct pz_ranked *ranked);

/* The mean of the values from rank `start` to just before `end`. */
double pz_mean_between(const struct pz_ranked *ranked, uint64_t start, uint64_t end);

void pz_bucket_means(const struct pz_ranked *ranked, size_t buckets, double *means);

/* How two series go together. Neither coefficient is defined if a series is constant. */
struct pz_association {
    double pearson;
    double spearman; /* Tied values share their mid-rank. */

    /* Unless it is NULL, the caller's room for P(bucket of a, by row | bucket of b, by column). */
    double *table;
    size_t buckets;
};

/* The two series must have the same length. `weights` says how often each pair of values occurs, or
 * is NULL for once. */
void pz_correlate(const struct pz_ranked *a, const struct pz_ranked *b, const uint64_t *weights,
                  struct pz_association *result);

#endif
