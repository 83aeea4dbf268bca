/* Loads the NVTX tool as NVTX's own headers would, and calls it. */
#include "record/threads/nvtx_client.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

#include "allocations/own.h"
#include "record/base/lock.h"
#include "record/buffer/names.h"
#include "record/meters/overhead.h"
#include "record/storage/warnings.h"
#include "support/nvtx.h"

/* load_tool fills this in once. A tool leaves NULL in the places that it has no use for. */
static struct {
    void *functions[PZ_NVTX_LAST_MODULE + 1][PZ_NVTX_PLACES];
    void **tables[PZ_NVTX_LAST_MODULE + 1][PZ_NVTX_PLACES + 1];
    bool is_usable;
    bool has_domains;
    void
        *domain; /* Ours has its own stack, so the program's ranges cannot be confused with ours. */
} tool;

/* For each zone that has been sent, the string that the tool has registered, or else its name. */
static const void *messages[PZ_MAX_ZONES];

/* ---- Loading ---- */

static int get_table(int module, void ****table, unsigned *count)
{
    if (module < PZ_NVTX_CORE || module > PZ_NVTX_LAST_MODULE)
        return 0;
    for (size_t place = 1; place < PZ_NVTX_PLACES; place++)
        tool.tables[module][place] = &tool.functions[module][place];
    if (table)
        *table = tool.tables[module];
    if (count)
        *count = PZ_NVTX_PLACES;
    return 1;
}

static void set_tool_version(uint32_t version) { (void)version; }

static const void *get_interface(uint32_t number)
{
    static const struct pz_nvtx_callbacks callbacks = {sizeof callbacks, get_table};
    static const struct pz_nvtx_version_info info = {sizeof info, PZ_NVTX_VERSION, 0,
                                                     set_tool_version};
    if (number == PZ_NVTX_CALLBACKS)
        return &callbacks;
    return number == PZ_NVTX_VERSION_INFO ? &info : NULL;
}

/* Returns what is wrong, or NULL if the tool has started. */
static const char *start_tool(void)
{
    const char *path = secure_getenv(PZ_NVTX_VARIABLE);
    if (!path || !*path)
        return PZ_NVTX_VARIABLE " names no tool. Run the program under one, such as `nsys profile`";
    void *library = dlopen(path, RTLD_LAZY);
    if (!library)
        return dlerror();
    if (dlsym(library, PZ_NVTX_OWN_SYMBOL))
        return "the only tool is perfzone's own, for --annotations";
    pz_nvtx_entry_point *entry_point = dlsym(library, PZ_NVTX_ENTRY_POINT);
    if (!entry_point)
        return "the library that " PZ_NVTX_VARIABLE " names is no NVTX tool";
    return entry_point(get_interface) ? NULL : "the tool has refused to start";
}

/* Returns false if the tool takes no pushed ranges at all. */
static bool choose_functions(void)
{
    void *const *core = tool.functions[PZ_NVTX_CORE], *const *core2 = tool.functions[PZ_NVTX_CORE2];
    void *(*create_domain)(const char *) = core2[PZ_NVTX_DOMAIN_CREATE_A];
    tool.has_domains = create_domain && core2[PZ_NVTX_DOMAIN_REGISTER_A] &&
                       core2[PZ_NVTX_DOMAIN_PUSH] && core2[PZ_NVTX_DOMAIN_POP];
    if (tool.has_domains)
        tool.domain = create_domain("perfzone");
    return tool.has_domains || (core[PZ_NVTX_PUSH_A] && core[PZ_NVTX_POP]);
}

static void load_tool(void)
{
    const char *problem = start_tool();
    if (!problem && !choose_functions())
        problem = "the tool takes no ranges";
    tool.is_usable = !problem;
    if (problem) {
        pz_lock();
        pz_warn("no zone is sent as an NVTX range: %.800s", problem);
        pz_unlock();
    }
}

/* ---- Sending ---- */

static const void *message_of(uint32_t zone)
{
    const void *message = pz_acquire(&messages[zone]);
    if (message)
        return message;
    pz_lock();
    message = pz_zone_name(zone);
    pz_unlock();
    void *(*register_string)(void *, const char *) =
        tool.functions[PZ_NVTX_CORE2][PZ_NVTX_DOMAIN_REGISTER_A];
    if (tool.has_domains)
        message = register_string(tool.domain, message);
    pz_release(&messages[zone], message);
    return message;
}

static void push(uint32_t zone)
{
    int (*push_plainly)(const char *) = tool.functions[PZ_NVTX_CORE][PZ_NVTX_PUSH_A];
    int (*push_in_domain)(void *, const struct pz_nvtx_event *) =
        tool.functions[PZ_NVTX_CORE2][PZ_NVTX_DOMAIN_PUSH];
    struct pz_nvtx_event event = {.version = PZ_NVTX_VERSION,
                                  .size = sizeof event,
                                  .message_type = PZ_NVTX_REGISTERED_STRING,
                                  .message = message_of(zone)};
    if (tool.has_domains)
        push_in_domain(tool.domain, &event);
    else
        push_plainly(event.message);
}

static void pop(void)
{
    int (*pop_plainly)(void) = tool.functions[PZ_NVTX_CORE][PZ_NVTX_POP];
    int (*pop_in_domain)(void *) = tool.functions[PZ_NVTX_CORE2][PZ_NVTX_DOMAIN_POP];
    if (tool.has_domains)
        pop_in_domain(tool.domain);
    else
        pop_plainly();
}

void pz_nvtx_push(struct pz_thread *thread, uint32_t zone)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (pz_is_task_call_zone(zone))
        return;
    PZ_OWN_ALLOCATIONS;
    int saved_errno = errno;
    struct pz_overhead overhead = pz_overhead_begin(thread);
    pthread_once(&once, load_tool);
    if (tool.is_usable) {
        push(zone);
        thread->stack.sent++;
    }
    pz_overhead_end(thread, overhead);
    errno = saved_errno;
}

void pz_nvtx_pop(struct pz_thread *thread, uint32_t zone)
{
    if (!thread->stack.sent || pz_is_task_call_zone(zone))
        return;
    PZ_OWN_ALLOCATIONS;
    int saved_errno = errno;
    struct pz_overhead overhead = pz_overhead_begin(thread);
    pop();
    thread->stack.sent--;
    pz_overhead_end(thread, overhead);
    errno = saved_errno;
}

void pz_nvtx_pop_all(struct pz_thread *thread)
{
    for (; thread->stack.sent; thread->stack.sent--)
        pop();
}
