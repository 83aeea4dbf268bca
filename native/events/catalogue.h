/* The events that this machine has names for, with what each means. The vendors' own are elsewhere.
 */
#ifndef PZ_CATALOGUE_H
#define PZ_CATALOGUE_H

struct pz_listed_event {
    const char *name;
    const char *kind; /* set, hardware, software, cache, resource or pmu, and in that order */
    const char *description;
};

/* The texts last only for each call of `visit`. An event may be one that cannot be counted here. */
void pz_list_events(void (*visit)(const struct pz_listed_event *, void *visitor), void *visitor);

#endif
