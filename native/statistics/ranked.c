/* Sorts a series, and computes its statistics. See ranked.h. */

#include "statistics/ranked.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/compiler.h"

/* ---- Ranking ---- */

static int compare_values(const void *one, const void *other)
{
    return pz_compare_numbers(*(const double *)one, *(const double *)other);
}

/* Reduces the sorted values in `distinct` to one of each, and notes where each began. */
static bool remove_repeats(struct pz_ranked *ranked)
{
    double *values = ranked->distinct;
    size_t size = 0;
    for (size_t rank = 0; rank < ranked->length; rank++)
        if (!rank || values[rank] != values[rank - 1])
            size++;
    ranked->first_ranks = malloc((size + 1) * sizeof *ranked->first_ranks);
    if (!ranked->first_ranks)
        return false;
    for (size_t rank = 0; rank < ranked->length; rank++) {
        if (ranked->size && values[rank] == values[ranked->size - 1])
            continue;
        ranked->first_ranks[ranked->size] = rank;
        values[ranked->size++] = values[rank];
    }
    ranked->first_ranks[size] = ranked->length;
    double *shrunk = realloc(values, (size + 1) * sizeof *values);
    if (shrunk)
        ranked->distinct = shrunk;
    return true;
}

bool pz_rank(struct pz_ranked *ranked, const double *values, size_t length)
{
    *ranked = (struct pz_ranked){.length = length};
    /* The extra item keeps malloc() from returning NULL for an empty series. */
    ranked->distinct = malloc((length + 1) * sizeof *ranked->distinct);
    if (!ranked->distinct || length > UINT32_MAX)
        return false;
    memcpy(ranked->distinct, values, length * sizeof *values);
    qsort(ranked->distinct, length, sizeof *values, compare_values);
    if (!remove_repeats(ranked))
        return false;
    ranked->codes = malloc((length + 1) * sizeof *ranked->codes);
    if (!ranked->codes)
        return false;
    for (size_t at = 0; at < length; at++) {
        const double *found =
            bsearch(&values[at], ranked->distinct, ranked->size, sizeof *values, compare_values);
        ranked->codes[at] = (uint32_t)(found - ranked->distinct);
    }
    return true;
}

void pz_ranked_free(struct pz_ranked *ranked)
{
    free(ranked->distinct);
    free(ranked->first_ranks);
    free(ranked->codes);
    *ranked = (struct pz_ranked){0};
}

/* ---- One series ---- */

/* The code of the value that has this rank. */
static size_t code_at(const struct pz_ranked *ranked, uint64_t rank)
{
    size_t low = 0, high = ranked->size;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (ranked->first_ranks[middle] <= rank)
            low = middle;
        else
            high = middle;
    }
    return low;
}

double pz_mean_between(const struct pz_ranked *ranked, uint64_t start, uint64_t end)
{
    if (end <= start)
        return NAN;
    const uint64_t *first_ranks = ranked->first_ranks;
    double sum = 0;
    for (size_t code = code_at(ranked, start); code < ranked->size && first_ranks[code] < end;
         code++) {
        uint64_t taken = pz_min(first_ranks[code + 1], end) - pz_max(first_ranks[code], start);
        sum += ranked->distinct[code] * (double)taken;
    }
    return sum / (double)(end - start);
}

void pz_bucket_means(const struct pz_ranked *ranked, size_t buckets, double *means)
{
    uint64_t count = pz_ranked_count(ranked);
    for (size_t at = 0; at < buckets; at++)
        means[at] = pz_mean_between(ranked, count * at / buckets, count * (at + 1) / buckets);
}

/* The last bucket that starts at or before the value's first rank. */
static size_t bucket_of(const struct pz_ranked *ranked, size_t code, size_t buckets)
{
    uint64_t bucket = ((ranked->first_ranks[code] + 1) * buckets - 1) / pz_ranked_count(ranked);
    return pz_min(bucket, buckets - 1);
}

/* ---- Two series ---- */

/* A number that stands for a value in a correlation. */
typedef double scorer(const struct pz_ranked *, size_t code);

/* The value, scaled to lie from 0 to 1, which keeps its square finite. */
static double scaled_value(const struct pz_ranked *ranked, size_t code)
{
    const double *distinct = ranked->distinct;
    return (distinct[code] - distinct[0]) / (distinct[ranked->size - 1] - distinct[0]);
}

static double mid_rank(const struct pz_ranked *ranked, size_t code)
{
    return ((double)ranked->first_ranks[code] + (double)ranked->first_ranks[code + 1]) / 2;
}

static double repeats_of(const struct pz_ranked *ranked, size_t code)
{
    return (double)(ranked->first_ranks[code + 1] - ranked->first_ranks[code]);
}

struct spread {
    double mean;
    double squares; /* the sum of the squared distances from it */
};

PZ_INLINE struct spread spread_of(const struct pz_ranked *ranked, scorer *score)
{
    struct spread spread = {0, 0};
    for (size_t code = 0; code < ranked->size; code++)
        spread.mean += score(ranked, code) * repeats_of(ranked, code);
    spread.mean /= (double)pz_ranked_count(ranked);
    for (size_t code = 0; code < ranked->size; code++) {
        double distance = score(ranked, code) - spread.mean;
        spread.squares += distance * distance * repeats_of(ranked, code);
    }
    return spread;
}

/* Pearson's r of the scores. This is inlined with a constant `score`, which is then inlined too. */
PZ_INLINE double coefficient(const struct pz_ranked *a, const struct pz_ranked *b,
                             const uint64_t *weights, scorer *score)
{
    if (a->size < 2 || b->size < 2)
        return NAN;
    struct spread of_a = spread_of(a, score), of_b = spread_of(b, score);
    double products = 0;
    for (size_t at = 0; at < a->length; at++) {
        double product =
            (score(a, a->codes[at]) - of_a.mean) * (score(b, b->codes[at]) - of_b.mean);
        products += weights ? product * (double)weights[at] : product;
    }
    /* The builtin is one instruction, so a static program needs no libm. */
    double r = products / __builtin_sqrt(of_a.squares * of_b.squares);
    if (r > 1)
        return 1;
    return r < -1 ? -1 : r;
}

static void fill_table(const struct pz_ranked *a, const struct pz_ranked *b,
                       const uint64_t *weights, double *table, size_t buckets)
{
    memset(table, 0, buckets * buckets * sizeof *table);
    if (!pz_ranked_count(a) || !pz_ranked_count(b))
        return;
    for (size_t at = 0; at < a->length; at++) {
        size_t row = bucket_of(a, a->codes[at], buckets);
        size_t column = bucket_of(b, b->codes[at], buckets);
        table[row * buckets + column] += weights ? (double)weights[at] : 1;
    }
    for (size_t column = 0; column < buckets; column++) {
        double total = 0;
        for (size_t row = 0; row < buckets; row++)
            total += table[row * buckets + column];
        for (size_t row = 0; row < buckets && total > 0; row++)
            table[row * buckets + column] /= total;
    }
}

void pz_correlate(const struct pz_ranked *a, const struct pz_ranked *b, const uint64_t *weights,
                  struct pz_association *result)
{
    result->pearson = coefficient(a, b, weights, scaled_value);
    result->spearman = coefficient(a, b, weights, mid_rank);
    if (result->table)
        fill_table(a, b, weights, result->table, result->buckets);
}
