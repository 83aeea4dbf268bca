/* Receives Intel's ITT. Each copy of its static loader in the process loads the library that
 * INTEL_LIBITTNOTIFY64 names, and has __itt_api_init fill in its pointers to functions. */

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>

#include "annotations/ranges.h"
#include "support/text.h"

/* ITT's null id is all zero. */
struct id {
    uint64_t words[3];
};

/* ---- Handles ---- */

/* The loader makes handles of its own until it has loaded the tool. */
PZ_INLINE struct pz_name *name_behind(struct pz_itt_string *string,
                                      struct pz_name *(*name_of_text)(const char *))
{
    struct pz_name *name = string ? pz_acquire(&string->name) : name_of_text(NULL);
    if (pz_unlikely(!name)) {
        name = name_of_text(string->text);
        pz_release(&string->name, name);
    }
    return name;
}

static struct pz_name *name_of(struct pz_itt_string *string)
{
    return name_behind(string, pz_name_of_string);
}

static struct pz_name *name_of_domain(struct pz_itt_domain *domain)
{
    return name_behind(domain ? &domain->string : NULL, pz_name_of_group);
}

/* One of the domains of ranges.h. NVTX uses the address of the name itself. */
static const void *stack_of(struct pz_itt_domain *domain) { return &name_of_domain(domain)->itt; }

static struct pz_itt_domain *domain_create(const char *text)
{
    return text ? &pz_name_of_group(text)->itt : NULL;
}

static struct pz_itt_string *string_handle_create(const char *text)
{
    return text ? &pz_name_of_string(text)->itt.string : NULL;
}

/* Ids of different kinds are not the same, and none is one of the small numbers of NVTX's. */
enum id_kind { OF_TASK, OF_REGION, OF_FRAME };

static uint64_t hash_of(struct pz_itt_domain *domain, struct id id, enum id_kind kind)
{
    uint64_t hash = name_of_domain(domain)->hash + kind;
    for (size_t at = 0; at < pz_length(id.words); at++) {
        hash = (hash ^ id.words[at]) * 0x9e3779b97f4a7c15u;
        hash ^= hash >> 32;
    }
    return hash | UINT64_C(1) << 63;
}

static bool is_null(struct id id) { return !(id.words[0] | id.words[1] | id.words[2]); }

static void tag_with_domain(struct pz_itt_domain *domain)
{
    pz_tag_range_with_text(PZ_TAG_DOMAIN, name_of_domain(domain)->text);
}

/* ---- Tasks. One's parent is the range that it is inside, whichever id it gives. ---- */

static void push(struct pz_itt_domain *domain, struct id id, struct pz_name *name)
{
    uint64_t hash = is_null(id) ? 0 : hash_of(domain, id, OF_TASK);
    if (pz_push_range(stack_of(domain), name, hash).is_begun)
        tag_with_domain(domain);
}

static void task_begin(struct pz_itt_domain *domain, struct id id, struct id parent,
                       struct pz_itt_string *name)
{
    (void)parent;
    push(domain, id, name_of(name));
}

/* Looking a symbol up is slow, so the thread remembers the last. */
static struct pz_name *name_of_function(void *function)
{
    static _Thread_local struct {
        void *function;
        struct pz_name *name;
    } last;
    if (last.name && last.function == function)
        return last.name;
    struct pz_overhead overhead = pz_private_overhead_begin();
    Dl_info found;
    char text[512];
    if (!dladdr(function, &found)) {
        pz_set_text(text, "%p", function);
    } else if (found.dli_sname && found.dli_saddr == function) {
        pz_set_text(text, "%s", found.dli_sname);
    } else {
        const char *slash = strrchr(found.dli_fname, '/');
        pz_set_text(text, "%s+0x%tx", slash ? slash + 1 : found.dli_fname,
                    (char *)function - (char *)found.dli_fbase);
    }
    pz_private_overhead_end(overhead);
    last.function = function;
    last.name = pz_name_of_string(text);
    return last.name;
}

static void task_begin_fn(struct pz_itt_domain *domain, struct id id, struct id parent,
                          void *function)
{
    (void)parent;
    push(domain, id, name_of_function(function));
}

/* These two have more parameters. A plain task_end may end such a task, so it needs a place. */
static void task_begin_with_timestamp(struct pz_itt_domain *domain)
{
    if (pz_is_receiving())
        pz_private_warn("ITT's tasks that bring their own timestamps are not recorded");
    pz_push_range(stack_of(domain), NULL, 0);
}

static void task_end(struct pz_itt_domain *domain) { pz_pop_range(stack_of(domain)); }

static void start(struct pz_itt_domain *domain, uint64_t id, struct pz_name *name)
{
    if (pz_start_range(id, name))
        tag_with_domain(domain);
}

static void task_begin_overlapped(struct pz_itt_domain *domain, struct id id, struct id parent,
                                  struct pz_itt_string *name)
{
    (void)parent;
    start(domain, hash_of(domain, id, OF_TASK), name_of(name));
}

static void task_end_overlapped(struct pz_itt_domain *domain, struct id id)
{
    pz_end_range(hash_of(domain, id, OF_TASK));
}

static void region_begin(struct pz_itt_domain *domain, struct id id, struct id parent,
                         struct pz_itt_string *name)
{
    (void)parent;
    start(domain, hash_of(domain, id, OF_REGION), name_of(name));
}

static void region_end(struct pz_itt_domain *domain, struct id id)
{
    pz_end_range(hash_of(domain, id, OF_REGION));
}

static void marker(struct pz_itt_domain *domain, struct id id, struct pz_itt_string *name)
{
    (void)id;
    if (pz_begin_mark(name_of(name)))
        tag_with_domain(domain);
    pz_end_mark();
}

/* ---- Events. Each is a domain of its own, as an end names its event. ---- */

static int event_create(const char *text, int size)
{
    size_t length = text && size > 0 ? strnlen(text, (size_t)size) : 0;
    return (int)pz_name_of((struct pz_text){text, length})->number;
}

static int event_start(int event)
{
    struct pz_name *name = pz_name_by_number((uint32_t)event);
    if (name)
        pz_push_range(&name->itt.string, name, 0);
    return 0;
}

static int event_end(int event)
{
    struct pz_name *name = pz_name_by_number((uint32_t)event);
    if (name)
        pz_pop_range(&name->itt.string);
    return 0;
}

/* ---- Frames ---- */

/* Every frame is a range. Those of the first domain to have any also end the recording's frames,
 * unless the program marks those itself. The fields are read and written whole. */
static struct {
    const struct pz_name *domain;
    int64_t index; /* of the last that was marked here */
} frames = {.index = -1};

static void mark_frame(void)
{
    if (pz_private_frame_index() == pz_load(&frames.index))
        pz_store(&frames.index, pz_private_frame());
}

/* ITT ignores a begin of a frame that is open, and an end of one that is not. */
static void frame_begin(struct pz_itt_domain *domain, const struct id *id)
{
    struct pz_name *name = name_of_domain(domain);
    uint64_t frame = hash_of(domain, id ? *id : (struct id){0}, OF_FRAME);
    if (pz_is_started(frame))
        return;
    pz_store(&name->frame, frame);
    const struct pz_name *none = NULL;
    if (pz_is_receiving() && __atomic_compare_exchange_n(&frames.domain, &none, name, false,
                                                         __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        mark_frame();
    pz_start_range(frame, name);
}

static void frame_end(struct pz_itt_domain *domain, const struct id *id)
{
    const struct pz_name *name = name_of_domain(domain);
    uint64_t frame = id ? hash_of(domain, *id, OF_FRAME) : pz_load(&name->frame);
    if (!pz_is_started(frame))
        return;
    pz_end_range(frame);
    if (pz_is_receiving() && pz_load(&frames.domain) == name)
        mark_frame();
}

/* ---- Metadata ---- */

/* Only the innermost call can be tagged. With a null id, the target is the present task. */
static bool is_innermost(struct pz_itt_domain *domain, struct id id)
{
    if (!pz_is_receiving())
        return false;
    if (is_null(id))
        return pz_is_pushed_innermost(stack_of(domain), 0);
    uint64_t task = hash_of(domain, id, OF_TASK);
    return pz_is_pushed_innermost(stack_of(domain), task) || pz_is_started_innermost(task) ||
           pz_is_started_innermost(hash_of(domain, id, OF_REGION));
}

static void tag(struct pz_itt_string *key, struct pz_value value)
{
    value.key = pz_private_string(key ? name_of(key)->text : (struct pz_text){"metadata", 8});
    pz_private_annotate(PZ_TAG, &value);
}

static void tag_with_text(struct pz_itt_string *key, const char *text, size_t size)
{
    tag(key, (struct pz_value){.type = PZ_TEXT, .bits = size, .text = text});
}

/* Several numbers become one text, which ends in dots if they do not all fit. */
static PZ_NOINLINE void tag_with_array(struct pz_itt_string *key, enum pz_number_type type,
                                       size_t count, const char *data)
{
    enum { MAX_NUMBERS = 16 };
    char text[MAX_NUMBERS * 32] = "[";
    for (size_t at = 0; at < pz_min(count, MAX_NUMBERS); at++) {
        struct pz_value value = pz_value_at(data + at * pz_size_of_number(type), type);
        double real;
        memcpy(&real, &value.bits, sizeof real);
        if (at)
            pz_add_text(text, ", ");
        if (value.type == PZ_FLOAT)
            pz_add_text(text, "%.9g", real);
        else if (value.type == PZ_UINT)
            pz_add_text(text, "%" PRIu64, value.bits);
        else
            pz_add_text(text, "%" PRId64, (int64_t)value.bits);
    }
    pz_add_text(text, "%s]", count > MAX_NUMBERS ? ", ..." : "");
    tag_with_text(key, text, strlen(text));
}

static void metadata_add(struct pz_itt_domain *domain, struct id id, struct pz_itt_string *key,
                         enum pz_number_type type, size_t count, const void *data)
{
    if (type < PZ_UINT64 || type > PZ_FLOAT64 || !count || !data || !is_innermost(domain, id))
        return;
    if (count == 1)
        tag(key, pz_value_at(data, type));
    else
        tag_with_array(key, type, count, data);
}

/* A length of 0 or -1 means that the text ends in a NUL. */
static void metadata_str_add(struct pz_itt_domain *domain, struct id id, struct pz_itt_string *key,
                             const char *text, size_t length)
{
    size_t most = PZ_MAX_TAG_BYTES + 1;
    if (text && is_innermost(domain, id))
        tag_with_text(key, text, strnlen(text, length ? pz_min(length, most) : most));
}

enum { SCOPE_OF_TASK = 4 };

static void metadata_add_with_scope(struct pz_itt_domain *domain, int scope,
                                    struct pz_itt_string *key, enum pz_number_type type,
                                    size_t count, const void *data)
{
    if (scope == SCOPE_OF_TASK)
        metadata_add(domain, (struct id){0}, key, type, count, data);
}

static void metadata_str_add_with_scope(struct pz_itt_domain *domain, int scope,
                                        struct pz_itt_string *key, const char *text, size_t length)
{
    if (scope == SCOPE_OF_TASK)
        metadata_str_add(domain, (struct id){0}, key, text, length);
}

/* ---- The rest ---- */

static void thread_set_name(const char *name)
{
    if (name && *name)
        pz_private_name_thread((struct pz_text){name, strlen(name)});
}

static void pause_collection(void)
{
    if (pz_is_receiving() && pz_private_is_enabled()) {
        pz_store(&pz_reception->has_paused, true);
        pz_private_set_enabled(false);
    }
}

/* This does not undo the program's own pz_set_enabled. */
static void resume_collection(void)
{
    if (__atomic_exchange_n(&pz_reception->has_paused, false, __ATOMIC_RELAXED))
        pz_private_set_enabled(true);
}

/* Some libraries mark nothing unless this gives a text. */
static const char *api_version(void) { return "perfzone " PZ_VERSION; }

/* ---- Loading ---- */

static const struct {
    const char *name;
    void *function;
} functions[] = {
    {"__itt_api_version", api_version},
    {"__itt_domain_create", domain_create},
    {"__itt_string_handle_create", string_handle_create},
    {"__itt_task_begin", task_begin},
    {"__itt_task_begin_fn", task_begin_fn},
    {"__itt_task_begin_ex", task_begin_with_timestamp},
    {"__itt_task_begin_fn_ex", task_begin_with_timestamp},
    {"__itt_task_end", task_end},
    {"__itt_task_end_ex", task_end},
    {"__itt_task_begin_overlapped", task_begin_overlapped},
    {"__itt_task_end_overlapped", task_end_overlapped},
    {"__itt_region_begin", region_begin},
    {"__itt_region_end", region_end},
    {"__itt_marker", marker},
    {"__itt_event_create", event_create},
    {"__itt_event_start", event_start},
    {"__itt_event_end", event_end},
    {"__itt_frame_begin_v3", frame_begin},
    {"__itt_frame_end_v3", frame_end},
    {"__itt_metadata_add", metadata_add},
    {"__itt_metadata_str_add", metadata_str_add},
    {"__itt_metadata_add_with_scope", metadata_add_with_scope},
    {"__itt_metadata_str_add_with_scope", metadata_str_add_with_scope},
    {"__itt_thread_set_name", thread_set_name},
    {"__itt_pause", pause_collection},
    {"__itt_detach", pause_collection},
    {"__itt_resume", resume_collection},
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
