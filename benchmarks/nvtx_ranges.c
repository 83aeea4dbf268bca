/* Times PZ_ZONE and several kinds of NVTX range in turn. It prints the label of each, its best
 * batch in nanoseconds a call, and how many calls it has made. */
#include <nvtx3/nvToolsExt.h>
#include <perfzone.h>
#include <stdio.h>

/* A batch fills several blocks of the file, so even the best includes its growth. */
enum { CALLS = 16384, BATCHES = 40 };

static nvtxDomainHandle_t domain;
static nvtxEventAttributes_t registered, in_domain;

static void zones(void)
{
    for (int call = 0; call < CALLS; call++) {
        PZ_ZONE("PZ_ZONE");
    }
}

static void plain_ranges(void)
{
    for (int call = 0; call < CALLS; call++) {
        nvtxRangePushA("a plain string");
        nvtxRangePop();
    }
}

#define LONG_NAME "a string of 64 bytes, as a C++ function's name often is, or more"

static void long_ranges(void)
{
    for (int call = 0; call < CALLS; call++) {
        nvtxRangePushA(LONG_NAME);
        nvtxRangePop();
    }
}

static void registered_ranges(void)
{
    for (int call = 0; call < CALLS; call++) {
        nvtxRangePushEx(&registered);
        nvtxRangePop();
    }
}

static void ranges_in_domain(void)
{
    for (int call = 0; call < CALLS; call++) {
        nvtxDomainRangePushEx(domain, &in_domain);
        nvtxDomainRangePop(domain);
    }
}

static void started_ranges(void)
{
    for (int call = 0; call < CALLS; call++)
        nvtxRangeEnd(nvtxRangeStartA("start and end"));
}

static struct {
    const char *label;
    void (*batch)(void);
    double best_ns;
} cases[] = {
    {"PZ_ZONE", zones, 1e9},
    {"a plain string", plain_ranges, 1e9},
    {LONG_NAME, long_ranges, 1e9},
    {"a registered string", registered_ranges, 1e9},
    {"the same in a domain", ranges_in_domain, 1e9},
    {"start and end", started_ranges, 1e9},
};

static nvtxEventAttributes_t with_string(nvtxDomainHandle_t in, const char *text)
{
    return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                   .message.registered = nvtxDomainRegisterStringA(in, text)};
}

int main(void)
{
    domain = nvtxDomainCreateA("library");
    registered = with_string(NULL, "a registered string");
    in_domain = with_string(domain, "the same in a domain");
    size_t count = sizeof cases / sizeof *cases;
    for (int batch = 0; batch < BATCHES; batch++) {
        for (size_t at = 0; at < count; at++) {
            int64_t start_ns = pz_now_ns();
            cases[at].batch();
            double ns = (double)(pz_now_ns() - start_ns) / CALLS;
            if (ns < cases[at].best_ns)
                cases[at].best_ns = ns;
        }
    }
    for (size_t at = 0; at < count; at++)
        printf("%s\t%f\t%d\n", cases[at].label, cases[at].best_ns, CALLS * BATCHES);
}
