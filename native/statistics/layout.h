/* Lays statistics out as IREE's call hook prints them. Each function appends whole lines. A heading
 * comes first, then the CPUs, and then each series, followed by its correlations with earlier ones.
 */
#ifndef PZ_LAYOUT_H
#define PZ_LAYOUT_H

#include "statistics/ranked.h"
#include "support/bytes.h"

/* The series of this name is shown in microseconds, as `duration_us`. */
#define PZ_DURATION_SERIES "duration_ns"

/* A probability is raised to this power before it is shaded. */
#define PZ_DEFAULT_GAMMA 0.5

struct pz_heading {
    const char *subject;
    uint64_t calls;
    uint64_t sampled_calls; /* from which the statistics are estimated, or 0 if all were read */
    bool is_estimate;       /* This is about `calls`. */
};

struct pz_series {
    const char *name;
    uint64_t calls; /* that have an exact value */
    double mean;
    const double *bucket_means;
    size_t buckets;
    bool is_size;     /* Its values are bytes. */
    bool is_estimate; /* This is about `calls` and `mean`. */
};

void pz_lay_out_dispatch(struct pz_bytes *out, const char *name, uint64_t workgroups,
                         uint64_t total_ns);
void pz_lay_out_heading(struct pz_bytes *out, const struct pz_heading *heading);
void pz_lay_out_cpu(struct pz_bytes *out, uint64_t cpu, uint64_t calls, bool is_estimate);
void pz_lay_out_series(struct pz_bytes *out, const struct pz_series *series, uint64_t all_calls);

/* Spearman's coefficient is left out if it is NaN, and so is the table if Pearson's is. */
void pz_lay_out_correlation(struct pz_bytes *out, const char *a, const char *b,
                            const struct pz_association *association, double gamma);

#endif
