/* Receives Intel's ITT. Each copy of its static loader in the process loads the library that
 * INTEL_LIBITTNOTIFY64 names, and has __itt_api_init fill in its pointers to functions. */

#include <pthread.h>

#include "annotations/ranges.h"

struct id {
    uint64_t words[3];
};

/* The loader makes handles of its own until it has loaded the tool. */
static struct pz_name *name_of(struct pz_itt_string *string)
{
    if (!string)
        return pz_name_of_string(NULL);
    struct pz_name *name = pz_acquire(&string->name);
    if (pz_unlikely(!name)) {
        name = pz_name_of_string(string->text);
        pz_release(&string->name, name);
    }
    return name;
}

static struct pz_name *domain_of(struct pz_itt_domain *domain)
{
    return name_of(domain ? &domain->string : NULL);
}

static struct pz_itt_domain *domain_create(const char *text)
{
    return text ? &pz_name_of_string(text)->itt : NULL;
}

static struct pz_itt_string *string_handle_create(const char *text)
{
    return text ? &pz_name_of_string(text)->itt.string : NULL;
}

static void task_begin(struct pz_itt_domain *domain, struct id id, struct id parent,
                       struct pz_itt_string *name)
{
    (void)id, (void)parent;
    pz_range_push(domain_of(domain), name_of(name));
}

static void task_end(struct pz_itt_domain *domain) { pz_range_pop(domain_of(domain)); }

/* ---- Loading ---- */

static const struct {
    const char *name;
    void *function;
} functions[] = {
    {"__itt_domain_create", domain_create},
    {"__itt_string_handle_create", string_handle_create},
    {"__itt_task_begin", task_begin},
    {"__itt_task_end", task_end},
};

/* One of the loader's pointers to functions. The list ends with one that has no name. */
struct slot {
    const char *name;
    void **pointer;
    void *loading_function;
    void *idle_function; /* for when no tool wants it */
    int groups;
};

/* The start of the loader's __itt_global. */
struct loader {
    unsigned char magic[8];
    unsigned long version[3];
    long state[3];
    pthread_mutex_t mutex;
    void *library, *error_handler, *paths;
    struct slot *slots;
};

static void *function_for(const struct slot *slot)
{
    for (size_t at = 0; at < pz_length(functions); at++)
        if (!strcmp(slot->name, functions[at].name))
            return functions[at].function;
    return slot->idle_function;
}

PZ_EXPORT void __itt_api_init(struct loader *loader, int groups);
void __itt_api_init(struct loader *loader, int groups)
{
    (void)groups;
    for (const struct slot *slot = loader->slots; slot->name; slot++)
        *slot->pointer = function_for(slot);
}
