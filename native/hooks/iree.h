/* IREE's call hook, and what it needs to know of an executable library. */
#ifndef PZ_IREE_H
#define PZ_IREE_H

#include "record/private.h"

struct pz_iree_header {
    uint32_t version;
    const char *name;
};

/* The start of iree_hal_executable_library_v0_t, which is the same in all known versions. */
struct pz_iree_library {
    const struct pz_iree_header *header;
    uint64_t imports[2];
    uint32_t export_count;
    void *const *functions;
};

/* Where one version of that struct has its array of names, and how large it is. */
struct pz_iree_layout {
    size_t names_offset, bytes;
};

/* The result is all zero for a version that is not known. */
static inline struct pz_iree_layout pz_iree_layout_of(const struct pz_iree_library *library)
{
    static const struct pz_iree_layout layouts[] = {
        [3] = {48, 80}, [4] = {48, 104}, [5] = {48, 104}, [6] = {64, 128}};
    uint32_t version = library && library->header ? library->header->version : 0;
    return layouts[version < pz_length(layouts) ? version : 0];
}

PZ_EXPORT void iree_hal_executable_library_call_hook_begin(struct pz_text identifier,
                                                           const struct pz_iree_library *library,
                                                           size_t ordinal);
PZ_EXPORT void iree_hal_executable_library_call_hook_end(struct pz_text identifier,
                                                         const struct pz_iree_library *library,
                                                         size_t ordinal);

/* If IREE_HOOK_LIST_EVENT_TYPES is set, lists the events and exits, as that asks. */
PZ_EXPORT void pz_private_iree_list_events(void);

#endif
