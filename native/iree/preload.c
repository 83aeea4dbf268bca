/* libperfzone_iree.so: calls IREE's hook even for a run time that was built without it.
 *
 * IREE loads a system-linked module, and looks up one function, which gives a table of the others.
 * This takes the place of dlsym, and hands back a copy of that table whose entries are *thunks*.
 * Each thunk passes its own number on, as a fourth argument, to say which function it stands for.
 */

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "hooks/iree.h"

#define QUERY "iree_hal_executable_library_query"
#define THUNKS 16384
#define THUNK_BYTES 16
#define TEXT_OF(number) #number
#define TEXT(number) TEXT_OF(number)

/* What one thunk stands for. */
struct target {
    void *function;
    const struct pz_iree_library *library; /* NULL for a query */
    size_t ordinal;
};

static struct target targets[THUNKS];
static size_t targets_used;
static void *(*real_dlsym)(void *, const char *);

extern PZ_HIDDEN char pz_thunks[];
__attribute__((used)) uintptr_t pz_through_thunk(uintptr_t, uintptr_t, uintptr_t, size_t number);
__attribute__((used)) void *pz_choose_dlsym(void *handle, const char *name);

/* This defines dlsym and the thunks. The real dlsym looks at its caller's address to resolve
 * RTLD_NEXT, so ours asks pz_choose_dlsym where to go and then jumps there, leaving no frame. */
/* clang-format off */
#if defined(__x86_64__)
__asm__(".pushsection .text\n.globl dlsym\n.type dlsym, @function\n"
        "dlsym: endbr64; push %rdi; push %rsi; push %rax; call pz_choose_dlsym\n"
        "       pop %rcx; pop %rsi; pop %rdi; jmp *%rax\n"
        ".balign " TEXT(THUNK_BYTES) "\npz_thunks:\n.set number, 0\n.rept " TEXT(THUNKS) "\n"
        "       endbr64; mov $number, %ecx; jmp pz_through_thunk\n"
        ".balign " TEXT(THUNK_BYTES) "\n.set number, number + 1\n.endr\n.popsection");
#else
__asm__(".pushsection .text\n.balign 4\n.globl dlsym\n.type dlsym, %function\n"
        "dlsym: hint 34; stp x29, x30, [sp, -32]!; stp x0, x1, [sp, 16]; bl pz_choose_dlsym\n"
        "       mov x16, x0; ldp x0, x1, [sp, 16]; ldp x29, x30, [sp], 32; br x16\n"
        ".balign " TEXT(THUNK_BYTES) "\npz_thunks:\n.set number, 0\n.rept " TEXT(THUNKS) "\n"
        "       hint 34; mov x3, #number; b pz_through_thunk\n"
        ".balign " TEXT(THUNK_BYTES) "\n.set number, number + 1\n.endr\n.popsection");
#endif
/* clang-format on */

/* Returns a thunk for the target or, if all are in use, the target's own function. */
static void *thunk_for(struct target target)
{
    size_t number = __atomic_fetch_add(&targets_used, 1, __ATOMIC_RELAXED);
    if (number >= THUNKS) {
        pz_private_warn(
            "IREE has loaded over " TEXT(THUNKS) " functions; the rest are not recorded");
        return target.function;
    }
    targets[number] = target;
    return pz_thunks + number * THUNK_BYTES;
}

/* Returns a copy of the library's table with thunks for its functions. The copy is never freed, as
 * nothing tells when IREE has done with it. */
static const struct pz_iree_library *wrapped(const struct pz_iree_library *library)
{
    size_t bytes = pz_iree_layout_of(library).bytes;
    if (library && !bytes)
        pz_private_warn("an IREE module of an unknown version is not recorded; upgrade perfzone");
    struct pz_iree_library *copy =
        bytes ? malloc(bytes + library->export_count * sizeof(void *)) : NULL;
    if (!copy)
        return library;
    void **functions = mempcpy(copy, library, bytes);
    copy->functions = functions;
    for (size_t ordinal = 0; ordinal < library->export_count; ordinal++)
        functions[ordinal] = thunk_for((struct target){library->functions[ordinal], copy, ordinal});
    return copy;
}

uintptr_t pz_through_thunk(uintptr_t first, uintptr_t second, uintptr_t third, size_t number)
{
    const struct target *target = &targets[number];
    const struct pz_iree_library *library = target->library;
    if (!library) {
        const struct pz_iree_library *(*query)(uintptr_t, uintptr_t) = target->function;
        return (uintptr_t)wrapped(query(first, second));
    }
    int (*workgroup)(uintptr_t, uintptr_t, uintptr_t) = target->function;
    const char *name = library->header->name;
    struct pz_text identifier = {name, name ? strlen(name) : 0};
    iree_hal_executable_library_call_hook_begin(identifier, library, target->ordinal);
    int result = workgroup(first, second, third);
    iree_hal_executable_library_call_hook_end(identifier, library, target->ordinal);
    return (uintptr_t)result;
}

static void *look_up_query(void *handle, const char *name)
{
    void *query = real_dlsym(handle, name);
    return query ? thunk_for((struct target){query, NULL, 0}) : NULL;
}

void *pz_choose_dlsym(void *handle, const char *name)
{
    (void)handle;
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"};
    for (size_t at = 0; !pz_load(&real_dlsym) && at < pz_length(versions); at++)
        pz_store(&real_dlsym, dlvsym(RTLD_NEXT, "dlsym", versions[at]));
    return name && !strcmp(name, QUERY) ? look_up_query : real_dlsym;
}

__attribute__((constructor)) static void on_load(void) { pz_private_iree_list_events(); }
