/* The one parser of the quantities that users write, such as 1.5ms, 256M, 5% or 10k. It is in C
 * because a C program reads its options without Python. */
#ifndef PZ_SUPPORT_QUANTITY_H
#define PZ_SUPPORT_QUANTITY_H

#include <stdbool.h>
#include <stdint.h>

/* What a unit measures. These are flags, so that a caller can allow several. src/perfzone/_base/
 * units.py has the same numbers. */
enum pz_dimension {
    PZ_UNIT_NONE = 1,
    PZ_UNIT_COUNT = 2,
    PZ_UNIT_TIME = 4,   /* in nanoseconds */
    PZ_UNIT_SIZE = 8,   /* in bytes */
    PZ_UNIT_SHARE = 16, /* in hundredths */
    PZ_UNIT_RATE = 32,  /* in times a second */
};

/* The number `digits * 10^exponent * unit_size`. */
struct pz_quantity {
    uint64_t digits; /* The first 19 significant ones are kept. */
    int64_t exponent;
    uint64_t unit_size;
    enum pz_dimension dimension;
};

/* Parses the whole text as a number and a unit of one of the `dimensions`. The number is not
 * negative, and may be written as 1,000 or 1_000 or 1e3 or .5, whatever the locale. */
bool pz_parse_quantity(const char *text, unsigned dimensions, struct pz_quantity *quantity);

/* Gives the quantity as a whole number, rounded down, and says whether that lost nothing. Returns
 * false if it is too large to be added to a time or an offset safely. */
bool pz_quantity_as_integer(const struct pz_quantity *quantity, uint64_t *number, bool *is_exact);

#endif
