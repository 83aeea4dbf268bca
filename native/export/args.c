#include "export/args.h"

/* A label's number is that of its string, or one of these. */
enum { NO_NAME = PZ_MAX_ID + 1, STATUS, ERROR, ACTIVE, DURATION, FRAME, START_ERROR, FIRST_EVENT };

#define LABEL(text, number) ((struct pz_label){text, sizeof(text) - 1, number})

struct pz_label pz_string_label(const struct pz_catalog *catalog, uint32_t string)
{
    const struct pz_definition *found = pz_catalog_find(catalog, PZ_DEFINE_STRING, string);
    return found && string ? (struct pz_label){found->text, found->record.text_bytes, string}
                           : LABEL(PZ_OVERFLOW_ZONE_NAME, NO_NAME);
}

struct pz_label pz_zone_label(const struct pz_catalog *catalog, uint32_t zone)
{
    uint32_t name = pz_catalog_name_of(catalog, zone);
    return pz_string_label(catalog, name & PZ_NO_NAME ? 0 : name & PZ_MAX_ID);
}

static bool add(struct pz_args *args, struct pz_arg arg)
{
    struct pz_arg *place = pz_vector_push(&args->list, struct pz_arg);
    if (place)
        *place = arg;
    return place;
}

/* What was not measured is left out. */
static bool add_number(struct pz_args *args, struct pz_label key, int64_t number)
{
    return number < 0 ||
           add(args, (struct pz_arg){key, false, PZ_INT, (uint64_t)number, NULL, false});
}

static bool add_text(struct pz_args *args, struct pz_label key, struct pz_label text)
{
    return add(args, (struct pz_arg){key, false, PZ_TEXT, text.size, text.text, false});
}

static double as_double(const struct pz_arg *arg)
{
    double number;
    memcpy(&number, &arg->bits, sizeof number);
    return arg->type == PZ_FLOAT ? number
           : arg->type == PZ_INT ? (double)(int64_t)arg->bits
                                 : (double)arg->bits;
}

/* The last value of a key wins, but counts add up and hide a tag. */
static bool add_value(struct pz_args *args, const uint64_t *record)
{
    struct pz_arg arg = {pz_string_label(args->catalog, pz_arg_of(*record) & PZ_MAX_ID),
                         true,
                         pz_arg_of(*record) >> 24 & 0xff,
                         record[1],
                         (const char *)(record + 2),
                         pz_kind_of(*record) == PZ_COUNT};
    for (size_t at = 0; arg.type != PZ_NONE && at < args->list.count; at++) {
        struct pz_arg *old = &pz_vector_at(&args->list, struct pz_arg, at);
        if (old->key.number != arg.key.number)
            continue;
        if (arg.is_count && old->is_count) {
            double sum = as_double(old) + as_double(&arg);
            memcpy(&arg.bits, &sum, sizeof sum);
            arg.type = PZ_FLOAT;
        }
        if (arg.is_count || !old->is_count)
            *old = arg;
        return true;
    }
    return arg.type == PZ_NONE || add(args, arg);
}

static bool add_values(struct pz_args *args, struct pz_records values)
{
    bool ok = true;
    for (const uint64_t *record; ok && (record = pz_records_next(&values));) {
        const struct pz_launch_record *launch = pz_launch_in(record);
        if (launch)
            ok = add_number(args, LABEL("frame", FRAME), launch->frame) &&
                 add_number(args, LABEL("start_error_ns", START_ERROR), launch->error_ns);
        else if (pz_kind_of(*record) >= PZ_TAG && pz_kind_of(*record) <= PZ_ATTR &&
                 pz_is_valid_value(record))
            ok = add_value(args, record);
    }
    return ok;
}

static bool add_outcome(struct pz_args *args, const struct pz_row_record *row)
{
    struct pz_label status = row->status == PZ_ERROR       ? LABEL("error", 0)
                             : row->status == PZ_CANCELLED ? LABEL("cancelled", 0)
                                                           : LABEL("unfinished", 0);
    return add_text(args, LABEL("status", STATUS), status) &&
           (row->exception <= 0 ||
            add_text(args, LABEL("error", ERROR),
                     pz_string_label(args->catalog, (uint32_t)row->exception)));
}

bool pz_args_describe(struct pz_args *args, const struct pz_row_record *row,
                      struct pz_records values, bool is_cut_short)
{
    const int64_t *counts = (const int64_t *)(row + 1);
    args->list.count = 0;
    bool ok = add_values(args, values) && (row->status == PZ_OK || add_outcome(args, row)) &&
              (row->active_ns == row->duration_ns ||
               add_number(args, LABEL("active_ns", ACTIVE), row->active_ns)) &&
              (!is_cut_short || add_number(args, LABEL("duration_ns", DURATION), row->duration_ns));
    for (size_t at = 0; ok && at < args->event_count; at++) {
        struct pz_shown_event event = args->events[at];
        event.label.number = FIRST_EVENT + at;
        if (pz_max(event.slot, event.lost_slot) < args->catalog->events &&
            !(event.lost_slot && counts[event.lost_slot]))
            ok = add_number(args, event.label, counts[event.slot]);
    }
    return ok;
}
