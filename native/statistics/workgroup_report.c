/* Prints the statistics of IREE's workgroups. To save memory it ranks one thread at a time, and
 * prints each table before it makes the next. See workgroup_report.h. */

#include "statistics/workgroup_report.h"

#include <math.h>

#include "statistics/layout.h"
#include "support/text.h"

enum { DEFAULT_BUCKETS = 16, MOST_GAMMA = 100, MESSAGE_BYTES = 512 };

/* ---- The variables ---- */

struct number_variable {
    const char *name;
    bool is_whole;
    int most;
    double otherwise;
};

static double read_number(struct number_variable variable, void (*tell)(const char *, void *),
                          void *listener)
{
    const char *text = secure_getenv(variable.name);
    if (!text || !*text)
        return variable.otherwise;
    double number;
    bool is_in_range = pz_parse_real(text, &number) && number > 0 && number <= variable.most;
    if (is_in_range && (!variable.is_whole || number == (int)number))
        return number;
    char message[MESSAGE_BYTES];
    pz_set_text(message, "%s is a %snumber above 0 and up to %d, not '%.100s'; using %g",
                variable.name, variable.is_whole ? "whole " : "", variable.most, text,
                variable.otherwise);
    tell(message, listener);
    return variable.otherwise;
}

struct pz_workgroup_style pz_workgroup_style(void (*tell)(const char *, void *), void *listener)
{
    struct number_variable buckets = {"IREE_HOOK_BUCKET_COUNT", true, PZ_MOST_BUCKETS,
                                      DEFAULT_BUCKETS};
    struct number_variable gamma = {"IREE_HOOK_GAMMA", false, MOST_GAMMA, PZ_DEFAULT_GAMMA};
    struct pz_workgroup_style style;
    style.buckets = (size_t)read_number(buckets, tell, listener);
    style.gamma = read_number(gamma, tell, listener);
    style.with_tables = !secure_getenv("IREE_HOOK_NO_PROBABILITY_TABLE");
    return style;
}

/* ---- One thread. The functions that return a bool return false if memory runs out. ---- */

struct report {
    const struct pz_workgroups *workgroups;
    struct pz_workgroup_style style;
    struct pz_printer *printer;
    double *means, *table; /* room for a series' and a pair's; `table` may be NULL */

    const struct pz_workgroup_thread *thread;
    struct pz_ranked *columns; /* of that thread */
};

/* Ranks a column's values in the rows that have one both there and in the column `with`. */
static bool rank_column(const struct report *report, size_t column, size_t with,
                        struct pz_ranked *ranked)
{
    const struct pz_vector *rows = &report->thread->rows;
    double *values = malloc(rows->count * sizeof *values);
    if (!values)
        return false;
    size_t length = 0, columns = pz_workgroup_columns(report->workgroups);
    for (size_t at = 0; at < rows->count; at++) {
        const int64_t *row = &pz_vector_at(rows, int64_t, at *columns);
        if (row[column] >= 0 && row[with] >= 0)
            values[length++] = (double)row[column];
    }
    bool ok = pz_rank(ranked, values, length);
    free(values);
    return ok;
}

static const struct pz_workgroup_event *event_of(const struct report *report, size_t column)
{
    static const struct pz_workgroup_event duration = {.label = PZ_DURATION_SERIES};
    if (column == PZ_COLUMN_DURATION)
        return &duration;
    return pz_workgroup_event_at(report->workgroups, column - PZ_FIRST_EVENT_COLUMN);
}

static void print_correlation(const struct report *report, size_t a, const struct pz_ranked *of_a,
                              size_t b, const struct pz_ranked *of_b)
{
    struct pz_association association = {.table = report->table, .buckets = report->style.buckets};
    pz_correlate(of_a, of_b, NULL, &association);
    association.spearman = NAN; /* IREE's hook does not print it. */
    pz_lay_out_correlation(&report->printer->text, event_of(report, a)->label,
                           event_of(report, b)->label, &association, report->style.gamma);
    pz_printer_drain(report->printer);
}

/* A pair uses the workgroups that have both values. */
static bool print_pair(const struct report *report, size_t a, size_t b)
{
    size_t rows = report->thread->rows.count;
    if (report->columns[a].length == rows && report->columns[b].length == rows) {
        print_correlation(report, a, &report->columns[a], b, &report->columns[b]);
        return true;
    }
    struct pz_ranked of_a = {0}, of_b = {0};
    bool ok = rank_column(report, a, b, &of_a) && rank_column(report, b, a, &of_b);
    if (ok)
        print_correlation(report, a, &of_a, b, &of_b);
    pz_ranked_free(&of_a);
    pz_ranked_free(&of_b);
    return ok;
}

/* Prints a series, and its correlations with those that were printed before it. */
static bool print_series(const struct report *report, size_t column)
{
    const struct pz_workgroup_event *event = event_of(report, column);
    struct pz_ranked *ranked = &report->columns[column];
    if (!rank_column(report, column, column, ranked))
        return false;
    pz_bucket_means(ranked, report->style.buckets, report->means);
    struct pz_series series = {
        .name = event->label,
        .calls = ranked->length,
        .mean = pz_mean_between(ranked, 0, ranked->length),
        .bucket_means = report->means,
        .buckets = report->style.buckets,
        .is_size = event->is_size,
    };
    pz_lay_out_series(&report->printer->text, &series, report->thread->rows.count);
    if (event->is_resource)
        return print_pair(report, PZ_COLUMN_DURATION, column);
    for (size_t earlier = PZ_COLUMN_DURATION; earlier < column; earlier++)
        if (!event_of(report, earlier)->is_resource && !print_pair(report, earlier, column))
            return false;
    return true;
}

static bool print_series_of_kind(const struct report *report, bool resources)
{
    size_t columns = pz_workgroup_columns(report->workgroups);
    for (size_t column = PZ_COLUMN_DURATION; column < columns; column++)
        if (event_of(report, column)->is_resource == resources && !print_series(report, column))
            return false;
    return true;
}

static bool print_heading(const struct report *report)
{
    struct pz_bytes *out = &report->printer->text;
    char subject[2048]; /* A thread's name has 256 bytes at most, and an escape has four for one. */
    pz_set_text(subject, "thread %s", report->thread->name);
    struct pz_ranked cpus = {0};
    bool ok = rank_column(report, PZ_COLUMN_CPU, PZ_COLUMN_CPU, &cpus);
    if (ok)
        pz_lay_out_heading(out, &(struct pz_heading){subject, .calls = report->thread->rows.count});
    for (size_t at = 0; ok && at < cpus.size; at++)
        pz_lay_out_cpu(out, (uint64_t)cpus.distinct[at],
                       cpus.first_ranks[at + 1] - cpus.first_ranks[at], false);
    pz_ranked_free(&cpus);
    return ok;
}

static bool print_thread(const struct report *report)
{
    bool ok = print_heading(report) && print_series_of_kind(report, false) &&
              print_series_of_kind(report, true);
    for (size_t column = 0; column < pz_workgroup_columns(report->workgroups); column++)
        pz_ranked_free(&report->columns[column]);
    pz_printer_drain(report->printer);
    return ok;
}

/* ---- The whole report ---- */

static bool print_threads(struct report *report)
{
    const struct pz_vector *threads = &report->workgroups->threads;
    size_t buckets = report->style.buckets;
    report->columns = calloc(pz_workgroup_columns(report->workgroups), sizeof *report->columns);
    report->means = malloc(buckets * sizeof *report->means);
    if (report->style.with_tables)
        report->table = malloc(buckets * buckets * sizeof *report->table);
    bool ok = report->columns && report->means && (report->table || !report->style.with_tables);
    for (size_t at = 0; ok && at < threads->count; at++) {
        report->thread = &pz_vector_at(threads, struct pz_workgroup_thread, at);
        ok = print_thread(report);
    }
    free(report->columns);
    free(report->means);
    free(report->table);
    return ok;
}

static int costliest_first(const void *one, const void *other)
{
    const struct pz_dispatch *a = one, *b = other;
    if (a->total_ns != b->total_ns)
        return pz_compare_numbers(b->total_ns, a->total_ns);
    return strcmp(a->name, b->name);
}

static void print_dispatches(struct pz_vector *dispatches, struct pz_bytes *out)
{
    if (dispatches->count)
        qsort(dispatches->items, dispatches->count, sizeof(struct pz_dispatch), costliest_first);
    pz_add_literal(out, "Dispatches:\n");
    for (size_t at = 0; at < dispatches->count; at++) {
        const struct pz_dispatch *dispatch = &pz_vector_at(dispatches, struct pz_dispatch, at);
        if (dispatch->workgroups)
            pz_lay_out_dispatch(out, dispatch->name, dispatch->workgroups, dispatch->total_ns);
    }
}

static void tell_why_empty(void (*tell)(const char *, void *), void *listener)
{
    const char *only = secure_getenv("IREE_HOOK_FILTER_NAME");
    char message[MESSAGE_BYTES];
    if (only && *only)
        pz_set_text(message,
                    "no workgroup is named '%.300s'; leave IREE_HOOK_FILTER_NAME out to see the "
                    "names",
                    only);
    else
        pz_set_text(message,
                    "no workgroup of IREE's was recorded; compile the module with "
                    "--iree-llvmcpu-link-embedded=false, or the run time with its call hook");
    tell(message, listener);
}

bool pz_report_workgroups(struct pz_workgroups *workgroups, struct pz_printer *printer,
                          void (*tell)(const char *, void *), void *listener)
{
    struct report report = {workgroups, pz_workgroup_style(tell, listener), .printer = printer};
    if (!workgroups->threads.count) {
        tell_why_empty(tell, listener);
        return true;
    }
    print_dispatches(&workgroups->dispatches, &printer->text);
    bool ok = print_threads(&report);
    pz_printer_flush(printer);
    if (workgroups->reached_size_limit)
        tell("the size limit was reached, so this covers only the newest workgroups", listener);
    return ok && !printer->text.failed;
}
