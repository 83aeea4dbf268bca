/* Reads strings, bytes and the names of types from a Python process. */
#include "sampler/python_objects.h"

#include <stdlib.h>

#include "sampler/memory.h"
#include "support/compiler.h"
#include "support/text.h"

enum {
    MAX_CHARACTERS = 4096,
    MAX_BYTES = 1 << 24,
    MAX_KINDS = 1 << 14,
    MAX_NAME = 32,
    MIN_PAGE_BYTES = 4096,
};

uint64_t pz_python_word(const struct pz_python *python, uint64_t address)
{
    uint64_t word;
    return pz_read_memory(python->pid, address, &word, sizeof word) ? word : 0;
}

char *pz_python_string(const struct pz_python *python, uint64_t address, uint64_t *data)
{
    const struct pz_python_layout *layout = &python->layout;
    const struct pz_python_offsets *at = &layout->offsets;
    pz_object_bytes head = {0};
    if (!pz_read_memory(python->pid, address, head, at->string.ascii_data))
        return NULL;

    uint32_t state = pz_int_at(head, at->string.state);
    size_t width = state / layout->kind_unit & 7;
    if (width != 1 && width != 2 && width != 4)
        return NULL;
    if (!(state & layout->is_compact)) /* This is an instance of a subclass. */
        *data = pz_python_word(python, address + at->string.compact_data);
    else if (pz_word_at(head, at->object.type) != layout->string_type)
        return NULL;
    else if (state & layout->is_ascii)
        *data = address + at->string.ascii_data;
    else
        *data = address + at->string.compact_data;

    size_t length = pz_min(pz_word_at(head, at->string.length), (size_t)MAX_CHARACTERS);
    uint8_t characters[MAX_CHARACTERS * 4];
    if (!pz_read_memory(python->pid, *data, characters, length * width))
        return NULL;
    char *text = malloc(length * pz_min(width + 1, 4u) + 1);
    if (!text)
        return NULL;
    char *end = text;
    for (size_t i = 0; i < length; i++) {
        uint32_t character = 0;
        memcpy(&character, characters + i * width, width);
        end = pz_append_utf8(end, character);
    }
    *end = '\0';
    return text;
}

uint8_t *pz_python_bytes(const struct pz_python *python, uint64_t address, size_t *size)
{
    const struct pz_python_offsets *at = &python->layout.offsets;
    if (!pz_read_memory(python->pid, address + at->object.length, size, sizeof *size) ||
        *size > MAX_BYTES)
        return NULL;
    uint8_t *bytes = malloc(*size + 1);
    if (bytes && pz_read_memory(python->pid, address + at->bytes.data, bytes, *size))
        return bytes;
    free(bytes);
    return NULL;
}

static enum pz_object_kind kind_named(const char *name)
{
    static const struct {
        const char *name;
        enum pz_object_kind kind;
    } known[] = {
        {"generator", PZ_GENERATOR},
        {"coroutine", PZ_GENERATOR},
        {"async_generator", PZ_GENERATOR},
        {"coroutine_wrapper", PZ_GENERATOR_WRAPPER},
        {"async_generator_asend", PZ_GENERATOR_WRAPPER},
        {"async_generator_athrow", PZ_GENERATOR_WRAPPER},
        {"anext_awaitable", PZ_GENERATOR_WRAPPER},
        {"perfzone._marks.Delegate", PZ_GENERATOR_WRAPPER},
        {"_asyncio.FutureIter", PZ_FUTURE_ITERATOR},
        {"builtin_function_or_method", PZ_BUILTIN_METHOD},
        {"builtin_method", PZ_BUILTIN_METHOD},
        {"method_descriptor", PZ_METHOD_DESCRIPTOR},
        {"method", PZ_BOUND_METHOD},
        {"function", PZ_FUNCTION},
        {"_thread.lock", PZ_LOCK},
        {"_thread.RLock", PZ_RLOCK},
        {"__exit__", PZ_EXIT_DEFINITION},
    };
    for (size_t i = 0; i < pz_length(known); i++) {
        if (strcmp(name, known[i].name) == 0)
            return known[i].kind;
    }
    return PZ_OTHER_OBJECT;
}

/* `name_field` is the address of a pointer to a C string. */
static enum pz_object_kind kind_by_name(struct pz_python *python, uint64_t name_field)
{
    void *known = pz_map_get(&python->kinds, name_field);
    if (known)
        return (enum pz_object_kind)(uintptr_t)known;

    /* The string may end just before a page that is not mapped. */
    uint64_t address = pz_python_word(python, name_field);
    size_t in_page = pz_min(MIN_PAGE_BYTES - address % MIN_PAGE_BYTES, (size_t)MAX_NAME);
    char name[MAX_NAME + 1] = {0};
    if (!pz_read_memory(python->pid, address, name, MAX_NAME) &&
        !pz_read_memory(python->pid, address, name, in_page))
        return PZ_OTHER_OBJECT;

    enum pz_object_kind kind = kind_named(name);
    if (python->kinds.count >= MAX_KINDS) {
        pz_map_free(&python->kinds);
        python->kinds = (struct pz_map){0};
    }
    pz_map_put(&python->kinds, name_field, (void *)(uintptr_t)kind);
    return kind;
}

enum pz_object_kind pz_python_kind_of_type(struct pz_python *python, uint64_t type)
{
    return type ? kind_by_name(python, type + python->layout.offsets.type.name) : PZ_OTHER_OBJECT;
}

enum pz_object_kind pz_python_kind_of(struct pz_python *python, uint64_t object)
{
    if (!object)
        return PZ_OTHER_OBJECT;
    uint64_t type = pz_python_word(python, object + python->layout.offsets.object.type);
    return pz_python_kind_of_type(python, type);
}

bool pz_python_defines_exit(struct pz_python *python, uint64_t definition)
{
    return kind_by_name(python, definition) == PZ_EXIT_DEFINITION;
}
