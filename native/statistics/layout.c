/* Writes the lines of the statistics. See layout.h. */

#include "statistics/layout.h"

#include <inttypes.h>
#include <math.h>

/* ---- Figures. Times and sizes read as they do in perfzone/_base/text.py. ---- */

struct unit {
    const char *name;
    double size;
};

/* From this value on, three significant digits round to 1000, and so the next unit is used. */
static const double NEXT_UNIT_AT = 999.5;

/* Writes three digits of the first unit that needs no more. */
static void add_in_units(struct pz_bytes *out, double value, const struct unit *units, size_t count)
{
    size_t at = 0;
    while (at + 1 < count && value / units[at].size >= NEXT_UNIT_AT)
        at++;
    double number = value / units[at].size;
    int decimals = 0;
    if (number < 9.995)
        decimals = 2;
    else if (number < 99.95)
        decimals = 1;
    pz_add_format(out, "%.*f%s", decimals, number, units[at].name);
}

static void add_duration(struct pz_bytes *out, uint64_t ns)
{
    static const struct unit units[] = {
        {"µs", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}};
    if (ns < 1000)
        pz_add_format(out, "%" PRIu64 "ns", ns);
    else
        add_in_units(out, (double)ns, units, pz_length(units));
}

static void add_size(struct pz_bytes *out, double bytes)
{
    static const struct unit units[] = {{"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30},
                                        {"TiB", 0x1p40}, {"PiB", 0x1p50}, {"EiB", 0x1p60}};
    if (bytes < NEXT_UNIT_AT)
        pz_add_format(out, "%.3gB", bytes);
    else
        add_in_units(out, bytes, units, pz_length(units));
}

static void add_with_commas(struct pz_bytes *out, uint64_t number)
{
    if (number < 1000) {
        pz_add_decimal(out, number);
        return;
    }
    add_with_commas(out, number / 1000);
    pz_add_format(out, ",%03" PRIu64, number % 1000);
}

static void add_digits(struct pz_bytes *out, double value, int digits)
{
    if (isfinite(value))
        pz_add_format(out, "%.*g", digits, value);
    else
        pz_add_literal(out, "undefined");
}

static const char *mark(bool is_estimate) { return is_estimate ? "~" : ""; }

/* ---- The lines before the series ---- */

void pz_lay_out_dispatch(struct pz_bytes *out, const char *name, uint64_t workgroups,
                         uint64_t total_ns)
{
    pz_add_literal(out, "  ");
    pz_add_printable(out, name);
    pz_add_literal(out, ": ");
    add_with_commas(out, workgroups);
    pz_add_format(out, " workgroup%s in ", workgroups == 1 ? "" : "s");
    add_duration(out, total_ns);
    pz_add_literal(out, "\n");
}

void pz_lay_out_heading(struct pz_bytes *out, const struct pz_heading *heading)
{
    pz_add_literal(out, "Statistics for ");
    pz_add_printable(out, heading->subject);
    pz_add_literal(out, ":\n");
    if (heading->sampled_calls)
        pz_add_format(
            out, "  (~, n-iles, correlations and tables are estimates, from %" PRIu64 " calls)\n",
            heading->sampled_calls);
    pz_add_format(out, "  %s%" PRIu64 " matching calls, of which:\n", mark(heading->is_estimate),
                  heading->calls);
}

void pz_lay_out_cpu(struct pz_bytes *out, uint64_t cpu, uint64_t calls, bool is_estimate)
{
    pz_add_format(out, "    %s%" PRIu64 " calls on cpu %" PRIu64 "\n", mark(is_estimate), calls,
                  cpu);
}

/* ---- A series ---- */

static bool is_duration(const char *name) { return !strcmp(name, PZ_DURATION_SERIES); }

static void add_title(struct pz_bytes *out, const char *name)
{
    pz_add_printable(out, is_duration(name) ? "duration_us" : name);
}

static void add_mean(struct pz_bytes *out, const struct pz_series *series, double mean)
{
    if (series->is_size && isfinite(mean))
        add_size(out, mean);
    else
        add_digits(out, is_duration(series->name) ? mean * 1e-3 : mean, 3);
}

void pz_lay_out_series(struct pz_bytes *out, const struct pz_series *series, uint64_t all_calls)
{
    pz_add_literal(out, "  ");
    add_title(out, series->name);
    pz_add_literal(out, ":\n");
    if (series->calls < all_calls)
        pz_add_format(out, "    exact in %s%" PRIu64 " calls\n", mark(series->is_estimate),
                      series->calls);
    pz_add_format(out, "    mean: %s", mark(series->is_estimate));
    add_mean(out, series, series->mean);
    pz_add_literal(out, "\n");
    if (!series->calls)
        return;
    pz_add_format(out, "    %zu-ile means:", series->buckets);
    for (size_t at = 0; at < series->buckets; at++) {
        pz_add_literal(out, " ");
        add_mean(out, series, series->bucket_means[at]);
    }
    pz_add_literal(out, "\n");
}

/* ---- A pair of series ---- */

/* This is pow() for a small, positive exponent, since a static program need not link with libm.
 * Each binary digit after the exponent's point stands for one more square root. */
static double power(double base, double exponent)
{
    double result = 1;
    for (; exponent >= 1; exponent--)
        result *= base;
    while (exponent > 0) {
        base = __builtin_sqrt(base);
        exponent *= 2;
        if (exponent >= 1) {
            result *= base;
            exponent--;
        }
    }
    return result;
}

static const char *shade(double probability, double gamma)
{
    /* Each is two characters wide. They run from a probability of 0 to one of 1. */
    static const char *const shades[] = {"  ", "_ ", "__", "▁_", "▁▁", "▂▁", "▂▂", "▃▂", "▃▃", "▄▃",
                                         "▄▄", "▅▄", "▅▅", "▆▅", "▆▆", "▇▆", "▇▇", "█▇", "██"};
    size_t count = pz_length(shades);
    size_t number = probability > 0 ? (size_t)((double)count * power(probability, gamma)) : 0;
    return shades[pz_min(number, count - 1)];
}

/* The rows and the columns are numbered in hexadecimal. */
static void add_table(struct pz_bytes *out, const double *table, size_t buckets, double gamma)
{
    pz_add_literal(out, "        ");
    for (size_t column = 0; column < buckets; column++)
        pz_add_format(out, " %2zx", column);
    for (size_t row = 0; row < buckets; row++) {
        pz_add_format(out, "\n      %2zx", row);
        for (size_t column = 0; column < buckets; column++)
            pz_add_format(out, " %s", shade(table[row * buckets + column], gamma));
    }
    pz_add_literal(out, "\n\n");
}

void pz_lay_out_correlation(struct pz_bytes *out, const char *a, const char *b,
                            const struct pz_association *association, double gamma)
{
    pz_add_literal(out, "  correlation of ");
    add_title(out, a);
    pz_add_literal(out, " vs. ");
    add_title(out, b);
    pz_add_literal(out, ": ");
    add_digits(out, association->pearson, 2);
    if (!isnan(association->spearman))
        pz_add_format(out, " (by rank: %.2g)", association->spearman);
    pz_add_literal(out, "\n");
    if (!association->table || isnan(association->pearson))
        return;
    pz_add_literal(out, "  conditional probability of ");
    add_title(out, a);
    pz_add_format(out, " %zu-ile (↓) given ", association->buckets);
    add_title(out, b);
    pz_add_format(out, " %zu-ile (→):\n", association->buckets);
    add_table(out, association->table, association->buckets, gamma);
}
