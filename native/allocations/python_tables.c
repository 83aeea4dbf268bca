/* Searches Python's static data for its tables of allocators.
 *
 * Python has functions to get and set a table, but they take a lock, for which a probe must not
 * wait, and nothing keeps another thread from coming between the two. So they are used once, to put
 * a function of ours in the table, which is then found by holding that function.
 */

#include "allocations/python_tables.h"

#include <link.h>
#include <stdint.h>

#include "support/compiler.h"

/* These are NULL in a process that has no Python. */
__attribute__((weak)) PZ_EXPORT void PyMem_GetAllocator(int domain, struct pz_allocator *table);
__attribute__((weak)) PZ_EXPORT void PyMem_SetAllocator(int domain, struct pz_allocator *table);

/* The executable or library that holds Python. It is set once, before any table is found. */
static struct {
    uintptr_t base;
    const ElfW(Phdr) * segments;
    size_t segment_count;
} python;

bool pz_process_has_python(void) { return PyMem_GetAllocator && PyMem_SetAllocator; }

/* The segment of Python's that holds those bytes and has this permission, or NULL. */
static const ElfW(Phdr) * segment_with(uintptr_t address, size_t bytes, ElfW(Word) permission)
{
    for (size_t at = 0; at < python.segment_count; at++) {
        const ElfW(Phdr) *segment = &python.segments[at];
        uintptr_t start = python.base + segment->p_vaddr;
        bool is_inside = address >= start && address + bytes <= start + segment->p_memsz;
        if (is_inside && segment->p_type == PT_LOAD && segment->p_flags & permission)
            return segment;
    }
    return NULL;
}

static int take_if_python(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    python.base = object->dlpi_addr;
    python.segments = object->dlpi_phdr;
    python.segment_count = object->dlpi_phnum;
    return segment_with((uintptr_t)PyMem_GetAllocator, 1, PF_X) != NULL;
}

/* The search reads the gaps between variables, and variables that other threads are changing. */
__attribute__((no_sanitize("address", "thread"))) static struct pz_allocator *
search_segment(const ElfW(Phdr) * segment, const struct pz_allocator *wanted)
{
    uintptr_t start = python.base + segment->p_vaddr;
    uintptr_t last = start + segment->p_memsz - sizeof *wanted;
    for (uintptr_t at = start - start % sizeof(void *); at <= last; at += sizeof(void *)) {
        struct pz_allocator *table = (struct pz_allocator *)at;
        if (table->malloc == wanted->malloc && table->free == wanted->free)
            return table;
    }
    return NULL;
}

/* A thread may still be in one domain's marker while the next is sought, so each has its own. */
static struct pz_allocator originals[PZ_PYTHON_DOMAINS];
static void *mark_raw(void *context, size_t bytes) { return originals[0].malloc(context, bytes); }
static void *mark_mem(void *context, size_t bytes) { return originals[1].malloc(context, bytes); }
static void *mark_obj(void *context, size_t bytes) { return originals[2].malloc(context, bytes); }

/* Only one pointer of the table changes, so other threads can go on allocating meanwhile. */
struct pz_allocator *pz_find_python_table(int domain)
{
    static void *(*const markers[])(void *, size_t) = {mark_raw, mark_mem, mark_obj};
    if (!python.segments)
        dl_iterate_phdr(take_if_python, NULL);
    PyMem_GetAllocator(domain, &originals[domain]);
    struct pz_allocator marked = originals[domain];
    marked.malloc = markers[domain];
    PyMem_SetAllocator(domain, &marked);
    struct pz_allocator *table = NULL;
    for (size_t at = 0; !table && at < python.segment_count; at++)
        if (python.segments[at].p_type == PT_LOAD && python.segments[at].p_flags & PF_W)
            table = search_segment(&python.segments[at], &marked);
    PyMem_SetAllocator(domain, &originals[domain]);
    return table;
}

struct pz_code_range pz_python_code(void)
{
    const ElfW(Phdr) *code = segment_with((uintptr_t)PyMem_GetAllocator, 1, PF_X);
    return code ? (struct pz_code_range){python.base + code->p_vaddr, code->p_memsz}
                : (struct pz_code_range){0};
}

/* Python's debug hooks also have a context in its data, but there the table starts one word later.
 * So the word in the place of `malloc` is a context, which is NULL or points to data. */
struct pz_allocator *pz_table_saved_by_tracemalloc(const struct pz_allocator *table)
{
    struct pz_allocator *saved = pz_load(&table->context);
    if (!segment_with((uintptr_t)saved, sizeof *saved, PF_W))
        return NULL;
    uintptr_t function = (uintptr_t)pz_load(&saved->malloc);
    if (!function || segment_with(function, 1, PF_W))
        return NULL;
    return segment_with((uintptr_t)pz_load(&saved->free), 1, PF_X) ? saved : NULL;
}
