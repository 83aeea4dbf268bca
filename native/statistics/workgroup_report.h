/* Prints the dispatches' totals and each thread's statistics, as IREE's variables ask. */
#ifndef PZ_WORKGROUP_REPORT_H
#define PZ_WORKGROUP_REPORT_H

#include "statistics/workgroups.h"
#include "support/printer.h"

struct pz_workgroup_style {
    size_t buckets;
    double gamma;
    bool with_tables;
};

/* Reads the variables. One that has a bad value keeps its default, and `tell` is told why. */
struct pz_workgroup_style pz_workgroup_style(void (*tell)(const char *, void *), void *listener);

/* `tell` is given a sentence for each thing that the user should know besides. This sorts the
 * dispatches. Returns false if memory runs out. */
bool pz_report_workgroups(struct pz_workgroups *workgroups, struct pz_printer *printer,
                          void (*tell)(const char *, void *), void *listener);

#endif
