/* Keeps the rows of spawned calls within their budget. */

#include "replay/spawned_rows.h"

#include "replay/words.h"

static int by_worth(const void *left, const void *right)
{
    const struct pz_spawned *a = *(struct pz_spawned *const *)left;
    const struct pz_spawned *b = *(struct pz_spawned *const *)right;
    if (a->is_saved != b->is_saved)
        return a->is_saved ? 1 : -1;
    return pz_compare_numbers(a->total_ns, b->total_ns);
}

/* Frees half of the budget, so that this is seldom needed. Returns false if memory runs out. */
static bool make_room(struct pz_spawned_rows *held)
{
    struct pz_spawned **all = malloc(held->by_spawner.count * sizeof *all);
    if (!all)
        return false;
    size_t count = 0;
    for (size_t at = 0; at < held->by_spawner.capacity; at++)
        if (held->by_spawner.entries[at].value)
            all[count++] = held->by_spawner.entries[at].value;
    qsort(all, count, sizeof *all, by_worth);
    for (size_t at = 0; at < count && held->words > held->max_words / 2; at++)
        pz_spawned_rows_forget(held, all[at]);
    free(all);
    return true;
}

bool pz_spawned_rows_add(struct pz_spawned_rows *held, uint64_t spawner, uint64_t duration_ns,
                         const struct pz_vector *rows)
{
    struct pz_spawned *spawned = pz_map_get(&held->by_spawner, spawner);
    if (!spawned) {
        spawned = calloc(1, sizeof *spawned);
        if (!spawned || !pz_map_put(&held->by_spawner, spawner, spawned)) {
            free(spawned);
            return false;
        }
        spawned->spawner = spawner;
    }
    if (!pz_words_add(&spawned->rows, rows->items, rows->count))
        return false;
    spawned->total_ns += duration_ns;
    held->words += rows->count;
    return held->words <= held->max_words ? true : make_room(held);
}

void pz_spawned_rows_forget(struct pz_spawned_rows *held, struct pz_spawned *spawned)
{
    pz_map_take(&held->by_spawner, spawned->spawner);
    held->words -= spawned->rows.count;
    pz_vector_free(&spawned->rows);
    free(spawned);
}

void pz_spawned_rows_free(struct pz_spawned_rows *held)
{
    for (size_t at = 0; at < held->by_spawner.capacity; at++) {
        struct pz_spawned *spawned = held->by_spawner.entries[at].value;
        if (spawned)
            pz_vector_free(&spawned->rows);
        free(spawned);
    }
    pz_map_free(&held->by_spawner);
}
