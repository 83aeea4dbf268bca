/* Keeps the names of categories in a set that needs no lock to search. */
#include "annotations/categories.h"

#include <stdlib.h>

#include "annotations/lock.h"
#include "annotations/ranges.h"
#include "support/set.h"

/* Later categories go by their numbers. */
enum { MAX_CATEGORIES = 65536 };

struct category {
    uint64_t hash;
    const struct pz_name *domain;
    uint32_t number;
    const struct pz_name *name;
};

static struct pz_set categories;

static struct category unnamed(const struct pz_name *domain, uint32_t number)
{
    return (struct category){(domain ? domain->hash : 0) + number, domain, number, NULL};
}

static bool matches(const void *item, const void *wanted)
{
    const struct category *a = item, *b = wanted;
    return a->domain == b->domain && a->number == b->number;
}

void pz_name_category(const struct pz_name *domain, uint32_t number, const char *text)
{
    struct category named = unnamed(domain, number);
    named.name = pz_name_of_group(text);
    pz_lock_tables();
    struct category *category = pz_set_find(&categories, named.hash, matches, &named);
    if (category) {
        pz_release(&category->name, named.name);
    } else if (categories.count < MAX_CATEGORIES && (category = malloc(sizeof *category))) {
        *category = named;
        if (!pz_set_add(&categories, category))
            free(category);
    }
    pz_unlock_tables();
}

void pz_tag_with_category(const struct pz_name *domain, uint32_t number)
{
    struct category wanted = unnamed(domain, number);
    const struct category *category = pz_set_find(&categories, wanted.hash, matches, &wanted);
    if (category)
        pz_tag_range_with_text(PZ_TAG_CATEGORY, pz_acquire(&category->name)->text);
    else
        pz_tag_range(PZ_TAG_CATEGORY, (struct pz_value){.type = PZ_INT, .bits = number});
}
