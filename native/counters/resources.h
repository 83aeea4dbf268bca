/* The resource events of one meter. Each belongs to a *gauge*, which gives running totals for a few
 * of them at once. */
#ifndef PZ_COUNTER_RESOURCES_H
#define PZ_COUNTER_RESOURCES_H

#include "counters/allocations.h"
#include "counters/io.h"
#include "counters/peak_rss.h"
#include "format/format.h"

enum pz_gauge { PZ_GAUGE_ALLOCATIONS, PZ_GAUGE_PEAK_RSS, PZ_GAUGE_IO, PZ_GAUGES };

struct pz_resources {
    bool is_open[PZ_GAUGES];
    struct pz_allocation_gauge allocations;
    struct pz_peak_rss_gauge peak_rss;
    struct pz_io_gauge io;
    uint64_t totals[PZ_RESOURCES]; /* as of the latest reading */
};

/* What has been counted between two readings. */
struct pz_resource_counts {
    uint64_t increases[PZ_RESOURCES];
    int errors[PZ_GAUGES]; /* why that gauge's events have missed something, or 0 */
};

enum pz_gauge pz_gauge_of(enum pz_resource resource);
enum pz_source pz_source_of_gauge(enum pz_gauge gauge);

/* Opens a gauge, unless it is open already. Returns 0, or an error that only pz_resources_explain
 * can put into words. */
int pz_resources_open(struct pz_resources *resources, enum pz_gauge gauge,
                      const struct pz_target *target);

void pz_resources_read(struct pz_resources *resources, struct pz_resource_counts *counts);
void pz_resources_close(struct pz_resources *resources);
void pz_resources_explain(enum pz_gauge gauge, int error, char problem[PZ_PROBLEM_BYTES]);

#endif
