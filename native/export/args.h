/* What a slice says of its call, besides its name and times. */
#ifndef PZ_ARGS_H
#define PZ_ARGS_H

#include "export/trace.h"
#include "replay/sink.h"

struct pz_shown_event {
    struct pz_label label;
    uint32_t slot;
    uint32_t lost_slot; /* of the time that its group waited for the PMU, or 0 */
};

struct pz_args {
    const struct pz_catalog *catalog;
    struct pz_shown_event events[2 * PZ_MAX_EVENTS];
    size_t event_count;
    struct pz_vector list; /* pz_arg */
};

/* The string of that number. */
struct pz_label pz_string_label(const struct pz_catalog *catalog, uint32_t string);
struct pz_label pz_zone_label(const struct pz_catalog *catalog, uint32_t zone);

/* Fills the list for one call, whose events follow its row. False without memory. */
bool pz_args_describe(struct pz_args *args, const struct pz_row_record *row,
                      struct pz_records values, bool is_cut_short);

#endif
