/* Builds the arguments of a slice from a call's tags, outcome and counters. */

#include "export/args.h"

#include "support/zone_names.h"

/* A label's number is that of its string, or one of these. */
enum {
    NO_NAME = PZ_MAX_ID + 1,
    COLLECTOR,
    STATUS,
    ERROR,
    ACTIVE,
    DURATION,
    FRAME,
    START_ERROR,
    FIRST_EVENT
};

#define LABEL(text, number) ((struct pz_label){text, sizeof(text) - 1, number})

struct pz_label pz_string_label(const struct pz_catalog *catalog, uint32_t string)
{
    const struct pz_definition *found = pz_catalog_find(catalog, PZ_DEFINE_STRING, string);
    if (!found || !string)
        return LABEL(PZ_OVERFLOW_ZONE_NAME, NO_NAME);
    return (struct pz_label){found->text, found->record.text_bytes, string};
}

struct pz_label pz_zone_label(const struct pz_args *args, uint32_t zone)
{
    uint32_t name = pz_catalog_name_of(args->catalog, zone);
    if (args->collector_has_alias && (name & PZ_AUTOMATIC_NAME))
        return LABEL(PZ_COLLECTOR_ALIAS, COLLECTOR);
    return pz_string_label(args->catalog, pz_string_of_name(name));
}

static bool add(struct pz_args *args, struct pz_arg arg)
{
    struct pz_arg *place = pz_vector_push(&args->list, struct pz_arg);
    if (!place)
        return false;
    *place = arg;
    return true;
}

/* A negative number was not measured, and is left out. */
static bool add_number(struct pz_args *args, struct pz_label key, int64_t number)
{
    if (number < 0)
        return true;
    return add(args, (struct pz_arg){.key = key, .type = PZ_INT, .bits = (uint64_t)number});
}

static bool add_text(struct pz_args *args, struct pz_label key, struct pz_label text)
{
    return add(args,
               (struct pz_arg){.key = key, .type = PZ_TEXT, .bits = text.size, .text = text.text});
}

static double as_double(const struct pz_arg *arg)
{
    if (arg->type == PZ_FLOAT) {
        double number;
        memcpy(&number, &arg->bits, sizeof number);
        return number;
    }
    return arg->type == PZ_INT ? (double)(int64_t)arg->bits : (double)arg->bits;
}

/* Adds a tag, count or attribute. The last value of a key wins, except that counts add up, and that
 * a count hides a tag of the same key. */
static bool add_value(struct pz_args *args, const uint64_t *record)
{
    struct pz_arg arg = {.key = pz_string_label(args->catalog, pz_id_in(record)),
                         .is_tag = true,
                         .type = pz_value_type_in(record),
                         .bits = record[1],
                         .text = (const char *)(record + 2),
                         .is_count = pz_kind_of(*record) == PZ_COUNT};
    if (arg.type == PZ_NONE)
        return true;
    for (size_t at = 0; at < args->list.count; at++) {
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
    return add(args, arg);
}

static bool add_launch(struct pz_args *args, const struct pz_launch_record *launch)
{
    if (!add_number(args, LABEL("frame", FRAME), launch->frame))
        return false;
    return add_number(args, LABEL("start_error_ns", START_ERROR), launch->error_ns);
}

static bool add_values(struct pz_args *args, struct pz_records values)
{
    bool ok = true;
    const uint64_t *record;
    while (ok && pz_records_next(&values, &record)) {
        const struct pz_launch_record *launch = pz_launch_in(record);
        if (launch)
            ok = add_launch(args, launch);
        else if (pz_is_value_kind(pz_kind_of(*record)) && pz_is_valid_value(record))
            ok = add_value(args, record);
    }
    return ok;
}

static struct pz_label status_label(int32_t status)
{
    switch (status) {
    case PZ_ERROR:
        return LABEL("error", 0);
    case PZ_CANCELLED:
        return LABEL("cancelled", 0);
    default:
        return LABEL("unfinished", 0);
    }
}

/* Adds the status and the exception, unless the call ended normally. */
static bool add_outcome(struct pz_args *args, const struct pz_row_record *row)
{
    if (row->status == PZ_OK)
        return true;
    if (!add_text(args, LABEL("status", STATUS), status_label(row->status)))
        return false;
    if (row->exception <= 0)
        return true;
    return add_text(args, LABEL("error", ERROR),
                    pz_string_label(args->catalog, (uint32_t)row->exception));
}

/* An event whose group lost time waiting for the PMU has only a partial count, so it is left
 * out. */
static bool add_events(struct pz_args *args, const int64_t *counts)
{
    for (size_t at = 0; at < args->event_count; at++) {
        struct pz_shown_event event = args->events[at];
        event.label.number = FIRST_EVENT + at;
        if (pz_max(event.slot, event.lost_slot) >= args->catalog->events)
            continue;
        if (event.lost_slot && counts[event.lost_slot])
            continue;
        if (!add_number(args, event.label, counts[event.slot]))
            return false;
    }
    return true;
}

bool pz_args_describe(struct pz_args *args, const struct pz_row_record *row,
                      struct pz_records values, bool is_cut_short)
{
    args->list.count = 0;
    if (!add_values(args, values) || !add_outcome(args, row))
        return false;
    bool was_suspended = row->active_ns != row->duration_ns;
    if (was_suspended && !add_number(args, LABEL("active_ns", ACTIVE), row->active_ns))
        return false;
    if (is_cut_short && !add_number(args, LABEL("duration_ns", DURATION), row->duration_ns))
        return false;
    return add_events(args, (const int64_t *)(row + 1));
}
