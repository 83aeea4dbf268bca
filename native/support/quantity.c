/* Reads a decimal number and its unit. strtod() is of no use here, because it depends on the
 * program's locale and is not exact. */

#include "support/quantity.h"

#include <string.h>
#include <strings.h>

#include "support/compiler.h"

#define SECOND UINT64_C(1000000000)
#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)
#define TIB (UINT64_C(1) << 40)
#define DIGITS "0123456789"
#define SPACES " \t\n\v\f\r"

enum { MAX_EXPONENT_DIGITS = 3 };

/* The first row that fits wins. So where several dimensions are allowed, k is a thousand, M is a
 * million and m is a minute. */
static const struct unit {
    const char *name;
    enum pz_dimension dimension;
    uint64_t size;
} units[] = {
    {"", PZ_UNIT_NONE, 1},

    {"k", PZ_UNIT_COUNT, 1000},
    {"M", PZ_UNIT_COUNT, 1000000},
    {"G", PZ_UNIT_COUNT, 1000000000},
    {"T", PZ_UNIT_COUNT, 1000000000000},

    {"ns", PZ_UNIT_TIME, 1},
    {"us", PZ_UNIT_TIME, 1000},
    {u8"\u00b5s", PZ_UNIT_TIME, 1000}, /* the micro sign */
    {u8"\u03bcs", PZ_UNIT_TIME, 1000}, /* the Greek letter, which looks the same */
    {"ms", PZ_UNIT_TIME, 1000000},
    {"s", PZ_UNIT_TIME, SECOND},
    {"m", PZ_UNIT_TIME, 60 * SECOND},
    {"min", PZ_UNIT_TIME, 60 * SECOND},
    {"h", PZ_UNIT_TIME, 3600 * SECOND},
    {"d", PZ_UNIT_TIME, 24 * 3600 * SECOND},

    {"B", PZ_UNIT_SIZE, 1},
    {"K", PZ_UNIT_SIZE, KIB},
    {"KB", PZ_UNIT_SIZE, KIB},
    {"KiB", PZ_UNIT_SIZE, KIB},
    {"M", PZ_UNIT_SIZE, MIB},
    {"MB", PZ_UNIT_SIZE, MIB},
    {"MiB", PZ_UNIT_SIZE, MIB},
    {"G", PZ_UNIT_SIZE, GIB},
    {"GB", PZ_UNIT_SIZE, GIB},
    {"GiB", PZ_UNIT_SIZE, GIB},
    {"T", PZ_UNIT_SIZE, TIB},
    {"TB", PZ_UNIT_SIZE, TIB},
    {"TiB", PZ_UNIT_SIZE, TIB},

    {"%", PZ_UNIT_SHARE, 1},

    {"fps", PZ_UNIT_RATE, 1},
    {"Hz", PZ_UNIT_RATE, 1},
};

/* Case is ignored, except that a small m never means a million. */
static bool is_spelled(const struct unit *unit, const char *text)
{
    if (unit->dimension == PZ_UNIT_COUNT && *text == 'm')
        return false;
    size_t size = strlen(unit->name);
    if (strncasecmp(text, unit->name, size))
        return false;
    return !text[size + strspn(text + size, SPACES)];
}

static bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

static void add_digit(struct pz_quantity *quantity, char digit)
{
    if (quantity->digits < SECOND * SECOND)
        quantity->digits = quantity->digits * 10 + (uint64_t)(digit - '0');
    else
        quantity->exponent++;
}

/* Each of these three returns the text after what it has read. */

static const char *read_whole_part(const char *text, struct pz_quantity *quantity)
{
    if (!is_digit(*text))
        return text;
    /* A comma only sets thousands apart, so that 1,5 is refused and not read as 15. */
    bool may_have_commas = strspn(text, DIGITS) <= 3;
    for (;; text++) {
        bool is_thousands_comma = may_have_commas && *text == ',' && strspn(text + 1, DIGITS) == 3;
        if (is_digit(*text))
            add_digit(quantity, *text);
        else if (*text != '_' && !is_thousands_comma)
            return text;
    }
}

static const char *read_fraction(const char *text, struct pz_quantity *quantity)
{
    if (*text != '.')
        return text;
    for (text++; is_digit(*text); text++) {
        add_digit(quantity, *text);
        quantity->exponent--;
    }
    return text;
}

static const char *read_exponent(const char *text, struct pz_quantity *quantity)
{
    if (*text != 'e' && *text != 'E')
        return text;
    bool is_negative = text[1] == '-';
    const char *digits = is_negative || text[1] == '+' ? text + 2 : text + 1;
    size_t count = strspn(digits, DIGITS);
    if (count == 0 || count > MAX_EXPONENT_DIGITS)
        return text;
    int exponent = 0;
    for (size_t at = 0; at < count; at++)
        exponent = exponent * 10 + (digits[at] - '0');
    quantity->exponent += is_negative ? -exponent : exponent;
    return digits + count;
}

bool pz_parse_quantity(const char *text, unsigned dimensions, struct pz_quantity *quantity)
{
    *quantity = (struct pz_quantity){0};
    text += strspn(text, SPACES);
    if (*text == '+')
        text++;
    if (!is_digit(*text) && !(*text == '.' && is_digit(text[1])))
        return false;
    text = read_whole_part(text, quantity);
    text = read_fraction(text, quantity);
    text = read_exponent(text, quantity);
    text += strspn(text, SPACES);
    for (size_t row = 0; row < pz_length(units); row++) {
        if ((units[row].dimension & dimensions) && is_spelled(&units[row], text)) {
            quantity->unit_size = units[row].size;
            quantity->dimension = units[row].dimension;
            return true;
        }
    }
    return false;
}

bool pz_quantity_as_integer(const struct pz_quantity *quantity, uint64_t *number, bool *is_exact)
{
    const uint64_t most = INT64_MAX / 2;
    __uint128_t value = (__uint128_t)quantity->digits * quantity->unit_size;
    *is_exact = true;
    for (int64_t exponent = quantity->exponent; exponent < 0; exponent++) {
        if (value % 10)
            *is_exact = false;
        value /= 10;
    }
    for (int64_t exponent = quantity->exponent; exponent > 0 && value <= most; exponent--)
        value *= 10;
    *number = (uint64_t)value;
    return value <= most;
}
