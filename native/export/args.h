/* The arguments of a slice: what a trace says of a call besides its name and times. */
#ifndef PZ_ARGS_H
#define PZ_ARGS_H

#include "export/trace.h"
#include "replay/sink.h"

/* A counter event that the slices show. */
struct pz_shown_event {
    struct pz_label label;
    uint32_t slot;      /* its number in the file */
    uint32_t lost_slot; /* the number of the time that its group waited for the PMU, or 0 */
};

struct pz_args {
    const struct pz_catalog *catalog;
    struct pz_shown_event events[2 * PZ_MAX_EVENTS];
    size_t event_count;
    bool collector_has_alias; /* Some process has a zone of the user's with the collector's name. */
    struct pz_vector list;    /* pz_arg */
};

/* The text of a string, or the name of a zone. One that is not defined gets the overflow zone's
 * name. */
struct pz_label pz_string_label(const struct pz_catalog *catalog, uint32_t string);
struct pz_label pz_zone_label(const struct pz_args *args, uint32_t zone);

/* Fills `list` for one call, whose events follow its row. `is_cut_short` says that its slice is
 * shorter than the call. Returns false if memory runs out. */
bool pz_args_describe(struct pz_args *args, const struct pz_row_record *row,
                      struct pz_records values, bool is_cut_short);

#endif
