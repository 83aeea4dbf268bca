/* Opens, reads and closes the gauges that a meter's resource events need. */

#include "counters/resources.h"

#include <string.h>

enum pz_gauge pz_gauge_of(enum pz_resource resource)
{
    if (resource == PZ_ALLOCATED_BYTES || resource == PZ_ALLOCATIONS)
        return PZ_GAUGE_ALLOCATIONS;
    return resource == PZ_PEAK_RSS_GROWTH ? PZ_GAUGE_PEAK_RSS : PZ_GAUGE_IO;
}

enum pz_source pz_source_of_gauge(enum pz_gauge gauge)
{
    return gauge == PZ_GAUGE_ALLOCATIONS ? PZ_SOURCE_ALLOCATORS : PZ_SOURCE_PROC;
}

int pz_resources_open(struct pz_resources *resources, enum pz_gauge gauge,
                      const struct pz_target *target)
{
    if (resources->is_open[gauge])
        return 0;
    int error;
    if (gauge == PZ_GAUGE_ALLOCATIONS)
        error = pz_allocation_gauge_open(&resources->allocations, target);
    else if (gauge == PZ_GAUGE_PEAK_RSS)
        error = pz_peak_rss_gauge_open(&resources->peak_rss, target);
    else
        error = pz_io_gauge_open(&resources->io, target);
    resources->is_open[gauge] = !error;
    return error;
}

void pz_resources_read(struct pz_resources *resources, struct pz_resource_counts *counts)
{
    uint64_t totals[PZ_RESOURCES];
    memcpy(totals, resources->totals, sizeof totals);
    int *errors = memset(counts->errors, 0, sizeof counts->errors);
    if (resources->is_open[PZ_GAUGE_ALLOCATIONS])
        errors[PZ_GAUGE_ALLOCATIONS] = pz_allocation_gauge_read(&resources->allocations, totals);
    if (resources->is_open[PZ_GAUGE_PEAK_RSS])
        errors[PZ_GAUGE_PEAK_RSS] = pz_peak_rss_gauge_read(&resources->peak_rss, totals);
    if (resources->is_open[PZ_GAUGE_IO])
        errors[PZ_GAUGE_IO] = pz_io_gauge_read(&resources->io, totals);
    for (enum pz_resource resource = 0; resource < PZ_RESOURCES; resource++)
        counts->increases[resource] = totals[resource] - resources->totals[resource];
    memcpy(resources->totals, totals, sizeof totals);
}

void pz_resources_close(struct pz_resources *resources)
{
    if (resources->is_open[PZ_GAUGE_ALLOCATIONS])
        pz_allocation_gauge_close(&resources->allocations);
    if (resources->is_open[PZ_GAUGE_PEAK_RSS])
        pz_peak_rss_gauge_close(&resources->peak_rss);
    if (resources->is_open[PZ_GAUGE_IO])
        pz_io_gauge_close(&resources->io);
    *resources = (struct pz_resources){0};
}

void pz_resources_explain(enum pz_gauge gauge, int error, char problem[PZ_PROBLEM_BYTES])
{
    if (gauge == PZ_GAUGE_ALLOCATIONS)
        pz_allocation_gauge_explain(error, problem);
    else if (gauge == PZ_GAUGE_PEAK_RSS)
        pz_peak_rss_gauge_explain(error, problem);
    else
        pz_io_gauge_explain(error, problem);
}
