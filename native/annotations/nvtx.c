/* Receives NVIDIA's NVTX. Each copy of its headers in the process loads this library, and has
 * InitializeInjectionNvtx2 fill in its tables. The handle of a domain or a string is a pz_name. */

#include "support/nvtx.h"

#include <stdlib.h>
#include <wchar.h>

#include "allocations/own.h"
#include "annotations/categories.h"
#include "annotations/ranges.h"
#include "annotations/thread_names.h"
#include "support/text.h"

/* ---- Wide strings ---- */

/* A short string is converted in place, as a range's may be on every call. */
struct narrowed {
    char *text;
    char room[256];
};

static void free_narrowed(struct narrowed *narrowed)
{
    PZ_OWN_ALLOCATIONS;
    if (narrowed->text != narrowed->room)
        free(narrowed->text);
}

static const char *narrow(const wchar_t *wide, struct narrowed *into)
{
    enum { LAST_CHARACTER = 0x10ffff, REPLACEMENT_CHARACTER = 0xfffd };
    PZ_OWN_ALLOCATIONS;
    size_t length = wide ? wcsnlen(wide, PZ_MAX_NAME_BYTES + 1) : 0;
    size_t bytes = length * PZ_MAX_UTF8_BYTES + 1;
    into->text = bytes <= sizeof into->room ? into->room : malloc(bytes);
    if (!into->text)
        return NULL;
    char *end = into->text;
    for (size_t at = 0; at < length; at++) {
        uint32_t character = (uint32_t)wide[at];
        end = pz_append_utf8(end, character <= LAST_CHARACTER ? character : REPLACEMENT_CHARACTER);
    }
    *end = '\0';
    return into->text;
}

/* Declares `text` as the UTF-8 of a wide string, until the end of the block. */
#define NARROW(text, wide)                                                                         \
    __attribute__((cleanup(free_narrowed))) struct narrowed text##_narrowed;                       \
    const char *text = narrow(wide, &text##_narrowed)

/* ---- Names and tags ---- */

/* What a message says. */
struct message {
    struct pz_name *name;
    struct pz_text sizes;
};

/* PyTorch's emit_nvtx() makes a new message for each call of an operator, such as
 * "aten::mm, seq = 3, op_id = 7, sizes = [[8, 4], [4, 2]], input_op_ids = [(5,0), (6,0)]". */
static PZ_NOINLINE struct message parse_operator(const char *text)
{
    static const char SIZES[] = ", sizes = ";
    const char *end = strstr(text, ", op_id = ");
    if (!end)
        return (struct message){pz_name_of_string(text), {NULL, 0}};
    const char *sequence = strstr(text, ", seq = "), *sizes = strstr(end, SIZES);
    if (sequence && sequence < end)
        end = sequence;
    struct message message = {pz_name_of((struct pz_text){text, (size_t)(end - text)}), {NULL, 0}};
    if (sizes) {
        sizes += strlen(SIZES);
        const char *inputs = strstr(sizes, ", input_op_ids = ");
        message.sizes = (struct pz_text){sizes, inputs ? (size_t)(inputs - sizes) : strlen(sizes)};
    }
    return message;
}

PZ_INLINE struct message message_of_string(const char *text)
{
    if (pz_unlikely(!text))
        text = "";
    const char *end = strchrnul(text, '=');
    if (pz_unlikely(*end))
        return parse_operator(text);
    return (struct message){pz_name_of((struct pz_text){text, (size_t)(end - text)}), {NULL, 0}};
}

static PZ_NOINLINE struct pz_name *name_of_wide(const wchar_t *wide)
{
    NARROW(text, wide);
    return pz_name_of_string(text);
}

PZ_INLINE struct message message_of(const struct pz_nvtx_event *event)
{
    int type = event && event->message ? event->message_type : 0;
    if (type == PZ_NVTX_REGISTERED_STRING)
        return (struct message){.name = (struct pz_name *)event->message};
    if (type == PZ_NVTX_WIDE_STRING)
        return (struct message){.name = name_of_wide(event->message)};
    return message_of_string(type == PZ_NVTX_STRING ? event->message : NULL);
}

static void tag_with_payload(const struct pz_nvtx_event *event)
{
    static const enum pz_number_type types[] = {
        [PZ_NVTX_UINT64] = PZ_UINT64, [PZ_NVTX_INT64] = PZ_INT64, [PZ_NVTX_DOUBLE] = PZ_FLOAT64,
        [PZ_NVTX_UINT32] = PZ_UINT32, [PZ_NVTX_INT32] = PZ_INT32, [PZ_NVTX_FLOAT] = PZ_FLOAT32,
    };
    if (event->payload_type >= PZ_NVTX_UINT64 && event->payload_type <= PZ_NVTX_FLOAT)
        pz_tag_range(PZ_TAG_PAYLOAD, pz_value_at(&event->payload, types[event->payload_type]));
}

/* `event` is NULL for the functions that take only a message. */
PZ_INLINE void tag(const struct pz_name *domain, const struct pz_nvtx_event *event,
                   struct message message)
{
    if (domain)
        pz_tag_range_with_text(PZ_TAG_DOMAIN, domain->text);
    if (message.sizes.size)
        pz_tag_range_with_text(PZ_TAG_SIZES, message.sizes);
    if (event && event->category)
        pz_tag_with_category(domain, event->category);
    if (event && event->payload_type)
        tag_with_payload(event);
}

static struct pz_nvtx_event wide_event(const wchar_t *wide)
{
    return (struct pz_nvtx_event){.message_type = PZ_NVTX_WIDE_STRING, .message = wide};
}

static struct pz_nvtx_event plain_event(const char *text)
{
    return (struct pz_nvtx_event){.message_type = PZ_NVTX_STRING, .message = text};
}

/* ---- Pushed ranges. The default domain is NULL. ---- */

PZ_INLINE int push(const struct pz_name *domain, const struct pz_nvtx_event *event,
                   struct message message)
{
    struct pz_pushed pushed = pz_push_range(domain, message.name, 0);
    if (pushed.is_begun)
        tag(domain, event, message);
    return pushed.level;
}

static int push_in(const struct pz_name *domain, const struct pz_nvtx_event *event)
{
    return push(domain, event, message_of(event));
}

static int push_ex(const struct pz_nvtx_event *event) { return push_in(NULL, event); }
static int push_a(const char *text) { return push(NULL, NULL, message_of_string(text)); }

static int push_w(const wchar_t *wide)
{
    return push(NULL, NULL, (struct message){.name = name_of_wide(wide)});
}

static int pop(void) { return pz_pop_range(NULL); }

/* ---- Started ranges ---- */

static uint64_t start_in(const struct pz_name *domain, const struct pz_nvtx_event *event)
{
    static uint64_t last_id;
    uint64_t id = __atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED);
    struct message message = message_of(event);
    if (pz_start_range(id, message.name))
        tag(domain, event, message);
    return id;
}

static uint64_t start_ex(const struct pz_nvtx_event *event) { return start_in(NULL, event); }

static uint64_t start_a(const char *text)
{
    struct pz_nvtx_event event = plain_event(text);
    return start_ex(&event);
}

static uint64_t start_w(const wchar_t *wide)
{
    struct pz_nvtx_event event = wide_event(wide);
    return start_ex(&event);
}

/* NVTX's C++ classes end the id 0 for a range that they have never started. */
static void end(uint64_t id)
{
    if (id)
        pz_end_range(id);
}

static void end_in(const struct pz_name *domain, uint64_t id)
{
    (void)domain;
    end(id);
}

/* ---- Marks ---- */

static void mark_in(const struct pz_name *domain, const struct pz_nvtx_event *event)
{
    struct message message = message_of(event);
    if (pz_begin_mark(message.name))
        tag(domain, event, message);
    pz_end_mark();
}

static void mark_ex(const struct pz_nvtx_event *event) { mark_in(NULL, event); }

static void mark_a(const char *text)
{
    struct pz_nvtx_event event = plain_event(text);
    mark_ex(&event);
}

static void mark_w(const wchar_t *wide)
{
    struct pz_nvtx_event event = wide_event(wide);
    mark_ex(&event);
}

/* ---- Naming ---- */

static struct pz_name *create_domain_w(const wchar_t *wide)
{
    NARROW(text, wide);
    return pz_name_of_group(text);
}

static struct pz_name *register_a(const struct pz_name *domain, const char *text)
{
    (void)domain;
    return pz_name_of_string(text);
}

static struct pz_name *register_w(const struct pz_name *domain, const wchar_t *wide)
{
    (void)domain;
    return name_of_wide(wide);
}

static void name_category_w_in(const struct pz_name *domain, uint32_t category, const wchar_t *wide)
{
    NARROW(text, wide);
    pz_name_category(domain, category, text);
}

static void name_category_a(uint32_t category, const char *text)
{
    pz_name_category(NULL, category, text);
}

static void name_category_w(uint32_t category, const wchar_t *wide)
{
    name_category_w_in(NULL, category, wide);
}

static void name_thread_w(uint32_t tid, const wchar_t *wide)
{
    NARROW(text, wide);
    pz_name_thread(tid, text);
}

/* ---- Loading ---- */

static void *const CORE[PZ_NVTX_PLACES] = {
    [PZ_NVTX_MARK_EX] = mark_ex,
    [PZ_NVTX_MARK_A] = mark_a,
    [PZ_NVTX_MARK_W] = mark_w,
    [PZ_NVTX_START_EX] = start_ex,
    [PZ_NVTX_START_A] = start_a,
    [PZ_NVTX_START_W] = start_w,
    [PZ_NVTX_END] = end,
    [PZ_NVTX_PUSH_EX] = push_ex,
    [PZ_NVTX_PUSH_A] = push_a,
    [PZ_NVTX_PUSH_W] = push_w,
    [PZ_NVTX_POP] = pop,
    [PZ_NVTX_NAME_CATEGORY_A] = name_category_a,
    [PZ_NVTX_NAME_CATEGORY_W] = name_category_w,
    [PZ_NVTX_NAME_THREAD_A] = pz_name_thread,
    [PZ_NVTX_NAME_THREAD_W] = name_thread_w,
};

static void *const CORE2[PZ_NVTX_PLACES] = {
    [PZ_NVTX_DOMAIN_MARK] = mark_in,
    [PZ_NVTX_DOMAIN_START] = start_in,
    [PZ_NVTX_DOMAIN_END] = end_in,
    [PZ_NVTX_DOMAIN_PUSH] = push_in,
    [PZ_NVTX_DOMAIN_POP] = pz_pop_range,
    [PZ_NVTX_DOMAIN_NAME_CATEGORY_A] = pz_name_category,
    [PZ_NVTX_DOMAIN_NAME_CATEGORY_W] = name_category_w_in,
    [PZ_NVTX_DOMAIN_REGISTER_A] = register_a,
    [PZ_NVTX_DOMAIN_REGISTER_W] = register_w,
    [PZ_NVTX_DOMAIN_CREATE_A] = pz_name_of_group,
    [PZ_NVTX_DOMAIN_CREATE_W] = create_domain_w,
};

/* The client makes each place that is left alone do nothing. Returns false if it lacks the module.
 */
static bool fill_table(const struct pz_nvtx_callbacks *callbacks, int module,
                       void *const *functions)
{
    void ***table = NULL;
    unsigned count = 0;
    if (!callbacks->get_table(module, &table, &count) || !table)
        return false;
    for (unsigned place = 0; place < pz_min(count, PZ_NVTX_PLACES); place++)
        if (table[place] && functions[place])
            *table[place] = functions[place];
    return true;
}

PZ_EXPORT const bool pz_private_receives_nvtx = true; /* PZ_NVTX_OWN_SYMBOL */

PZ_EXPORT pz_nvtx_entry_point InitializeInjectionNvtx2;
int InitializeInjectionNvtx2(pz_nvtx_get_interface *get_interface)
{
    const struct pz_nvtx_callbacks *callbacks = get_interface(PZ_NVTX_CALLBACKS);
    if (!callbacks || !fill_table(callbacks, PZ_NVTX_CORE, CORE))
        return 0;
    fill_table(callbacks, PZ_NVTX_CORE2, CORE2);
    const struct pz_nvtx_version_info *info = get_interface(PZ_NVTX_VERSION_INFO);
    if (info && info->size >= sizeof *info && info->set_tool_version)
        info->set_tool_version(PZ_NVTX_VERSION);
    return 1;
}
