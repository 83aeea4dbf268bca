/* Reads the table of Zen events. Each of its lines is one event, such as
 *
 *     34 LS_DISPATCH 29 any LD_DISPATCH=1 STORE_DISPATCH=2 =3
 *
 * That has the generations, the name, the code, whether it takes `one` mask or `any` of them
 * together, and the masks. The mask with no name is used if none is given. */

#include "events/zen.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "events/cpu.h"
#include "events/pmus.h"
#include "events/zen_table.h"
#include "support/text.h"

#define MASK_SEPARATORS ":."
#define L3_PREFIX "UNC_L3_"
#define L3_PMU "amd_l3"

/* A part of the table, or of a user's name. */
struct word {
    const char *start;
    int length;
};

struct row {
    struct word name;
    unsigned code;
    bool masks_combine;
    const char *masks; /* the rest of its line */
};

struct mask {
    struct word name;
    unsigned bits;
};

/* Takes the text up to one of `ends`, and moves past that character unless it ends the text. */
static struct word take_word(const char **text, const char *ends)
{
    struct word word = {*text, (int)strcspn(*text, ends)};
    *text += word.length;
    if (**text)
        ++*text;
    return word;
}

static bool are_alike(struct word one, struct word other)
{
    return one.length == other.length && !strncasecmp(one.start, other.start, (size_t)one.length);
}

/* Takes the next row of that generation from the table. Returns false at the end. */
static bool take_row(const char **table, int generation, struct row *row)
{
    while (**table) {
        const char *line = take_word(table, "\n").start;
        struct word generations = take_word(&line, " ");
        if (!memchr(generations.start, '0' + generation, (size_t)generations.length))
            continue;
        row->name = take_word(&line, " ");
        row->code = (unsigned)strtoul(take_word(&line, " ").start, NULL, 16);
        row->masks_combine = pz_skip_prefix(take_word(&line, " ").start, "any") != NULL;
        row->masks = line;
        return true;
    }
    return false;
}

/* Takes the next of a row's masks. Returns false at the end of its line. */
static bool take_mask(const char **masks, struct mask *mask)
{
    if ((*masks)[-1] == '\n')
        return false;
    mask->name = take_word(masks, "=");
    mask->bits = (unsigned)strtoul(take_word(masks, " \n").start, NULL, 16);
    return true;
}

static bool find_row(struct row *row, struct word name, int generation)
{
    for (const char *table = pz_zen_table; take_row(&table, generation, row);)
        if (are_alike(row->name, name))
            return true;
    return false;
}

static bool find_mask(struct mask *mask, const struct row *row, struct word name)
{
    for (const char *masks = row->masks; take_mask(&masks, mask);)
        if (are_alike(mask->name, name))
            return true;
    return false;
}

static void add_mask_to_name(char name[PZ_LABEL_BYTES], const struct mask *mask)
{
    if (mask->name.length)
        pz_append(name, PZ_LABEL_BYTES, ":%.*s", mask->name.length, mask->name.start);
}

/* Combines the masks that `text` names, and adds the table's spelling of each to `name`. Returns
 * false unless the event has all of them, and takes as many. */
static bool combine_masks(unsigned *bits, char name[PZ_LABEL_BYTES], const struct row *row,
                          const char *text)
{
    if (!row->masks_combine && strpbrk(text, MASK_SEPARATORS))
        return false;
    *bits = 0;
    do {
        struct mask mask;
        if (!find_mask(&mask, row, take_word(&text, MASK_SEPARATORS)))
            return false;
        *bits |= mask.bits;
        add_mask_to_name(name, &mask);
    } while (*text);
    return true;
}

/* The mask comes after the code's low byte, and the rest of the code is in bits 32 to 35. */
struct pz_encoding pz_zen_encoding(unsigned code, unsigned mask)
{
    uint64_t config = (code & 0xff) | mask << 8 | (uint64_t)(code >> 8) << 32;
    return (struct pz_encoding){PERF_TYPE_RAW, .config = {config}};
}

/* The core's PMU would take the code of an L3 event too, and count something else. */
static void add_l3_encoding(struct pz_event *event, struct pz_encoding encoding)
{
    if (pz_pmu_type(L3_PMU, &encoding.type))
        pz_event_add_encoding(event, encoding);
    else
        pz_set_text(event->problem, "it is counted by the L3 cache's own PMU, and this machine has "
                                    "no PMU named '" L3_PMU "'");
}

enum pz_lookup pz_find_zen(struct pz_event *event, const char *name, int generation,
                           struct pz_error *error)
{
    const char *masks = name;
    struct row row;
    if (!find_row(&row, take_word(&masks, MASK_SEPARATORS), generation))
        return PZ_NAME_UNKNOWN;
    pz_set_text(event->name, "%.*s", row.name.length, row.name.start);
    unsigned bits;
    if (!combine_masks(&bits, event->name, &row, masks)) {
        pz_refuse(error, EINVAL,
                  "'%s' needs %s of the masks that `perfzone events %.*s` lists for Zen %d; a "
                  "modifier, such as :c=1, needs libpfm4, and perf's own masks need perf",
                  name, row.masks_combine ? "one or more" : "exactly one", row.name.length,
                  row.name.start, generation);
        return PZ_NAME_BAD;
    }
    struct pz_encoding encoding = pz_zen_encoding(row.code, bits);
    if (pz_skip_prefix(event->name, L3_PREFIX))
        add_l3_encoding(event, encoding);
    else
        pz_event_add_encoding(event, encoding);
    return PZ_NAME_FOUND;
}

bool pz_is_zen_event(const char *name)
{
    struct word event = take_word(&name, MASK_SEPARATORS);
    struct row row;
    for (int generation = 1; generation <= PZ_NEWEST_ZEN; generation++)
        if (find_row(&row, event, generation))
            return true;
    return false;
}

unsigned pz_zens_with(const char *name)
{
    unsigned generations = 0;
    for (int generation = 1; generation <= PZ_NEWEST_ZEN; generation++) {
        struct pz_event unused = {0};
        struct pz_error ignored;
        if (pz_find_zen(&unused, name, generation, &ignored) == PZ_NAME_FOUND)
            generations |= 1U << generation;
    }
    return generations;
}

void pz_list_zen_events(void (*visit)(const char *name, const char *description, void *visitor),
                        void *visitor)
{
    int generation = pz_this_cpu().zen;
    struct row row;
    for (const char *table = pz_zen_table; take_row(&table, generation, &row);) {
        struct mask mask;
        for (const char *masks = row.masks; take_mask(&masks, &mask);) {
            char name[PZ_LABEL_BYTES], description[64];
            pz_set_text(name, "%.*s", row.name.length, row.name.start);
            add_mask_to_name(name, &mask);
            pz_set_text(description, "event=0x%02x,umask=0x%02x", row.code, mask.bits);
            visit(name, description, visitor);
        }
    }
}
