/* CPython describes these formats in InternalDocs/code_objects.md and exception_handling.md. */
#include "sampler/python_tables.h"

enum { DIGIT_BITS = 6, DIGIT_MASK = 0x3f, HAS_MORE = 0x40, STARTS_ENTRY = 0x80 };
enum { ONE_LINE_FORM = 10, NO_COLUMNS_FORM = 13, LONG_FORM = 14 };

/* A change of line has its least digit first, and its sign in the lowest bit. The result wraps. */
static uint32_t line_change(const uint8_t *at, const uint8_t *end)
{
    uint32_t value = 0;
    for (unsigned shift = 0; at < end && shift < 32; shift += DIGIT_BITS) {
        value |= (uint32_t)(*at & DIGIT_MASK) << shift;
        if (!(*at++ & HAS_MORE))
            break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

bool pz_decode_lines(const uint8_t *table, size_t size, uint32_t first_line, struct pz_vector *runs)
{
    uint32_t line = first_line, end = 0;
    struct pz_line_run *run = NULL;
    for (size_t i = 0; i < size; i++) {
        if (!(table[i] & STARTS_ENTRY))
            continue;
        unsigned form = table[i] >> 3 & 15;
        if (form == NO_COLUMNS_FORM || form == LONG_FORM)
            line += line_change(table + i + 1, table + size);
        else if (form >= ONE_LINE_FORM && form < NO_COLUMNS_FORM)
            line += form - ONE_LINE_FORM;
        end += (table[i] & 7u) + 1;

        if (!run || run->line != line)
            run = pz_vector_push(runs, struct pz_line_run);
        if (!run)
            return false;
        *run = (struct pz_line_run){end, line};
    }
    return true;
}

uint32_t pz_line_at(const struct pz_vector *runs, uint32_t instruction)
{
    const struct pz_line_run *run = runs->items;
    size_t low = 0, high = runs->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (run[middle].end <= instruction)
            low = middle + 1;
        else
            high = middle;
    }
    return low < runs->count && run[low].line <= INT32_MAX ? run[low].line : 0;
}

/* These numbers have their greatest digit first. */
static uint32_t next_number(const uint8_t **at, const uint8_t *end)
{
    uint32_t value = 0;
    while (*at < end) {
        uint8_t byte = *(*at)++;
        value = value << DIGIT_BITS | (byte & DIGIT_MASK);
        if (!(byte & HAS_MORE))
            break;
    }
    return value;
}

struct pz_handler pz_handler_at(const uint8_t *table, size_t size, uint32_t instruction)
{
    const uint8_t *end = table + size;
    while (table < end) {
        uint32_t start = next_number(&table, end);
        uint32_t length = next_number(&table, end);
        uint32_t target = next_number(&table, end);
        uint32_t depth_and_flag = next_number(&table, end);
        if (instruction >= start && instruction - start < length)
            return (struct pz_handler){target, depth_and_flag >> 1};
    }
    return (struct pz_handler){0};
}
