/* Identifies the CPU by its vendor, family and model. */

#include "events/cpu.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "support/text.h"

/* The models of each generation, as the kernel's arch/x86/kernel/cpu/amd.c has them. A family can
 * span generations, so a model that is not here is not guessed at. */
static const struct {
    uint8_t family, first_model, last_model, zen;
} zen_models[] = {
    {0x17, 0x00, 0x2f, 1}, {0x17, 0x50, 0x5f, 1}, {0x17, 0x30, 0x4f, 2}, {0x17, 0x60, 0x7f, 2},
    {0x17, 0x90, 0x91, 2}, {0x17, 0xa0, 0xaf, 2}, {0x19, 0x00, 0x0f, 3}, {0x19, 0x20, 0x5f, 3},
    {0x19, 0x10, 0x1f, 4}, {0x19, 0x60, 0xaf, 4}, {0x1a, 0x00, 0x2f, 5}, {0x1a, 0x40, 0x4f, 5},
    {0x1a, 0x60, 0x7f, 5}, {0x1a, 0xd0, 0xd7, 5},
};

static int zen_of(unsigned long family, unsigned long model)
{
    for (size_t at = 0; at < pz_length(zen_models); at++)
        if (family == zen_models[at].family && model >= zen_models[at].first_model &&
            model <= zen_models[at].last_model)
            return zen_models[at].zen;
    return 0;
}

/* This is in the form of PERF_CPUID. It is found only once, as CPUID is slow in a virtual machine.
 */
static char real_id[48];

static void find_real_id(void)
{
#if defined(__x86_64__)
    unsigned vendor[4] = {0}, signature = 0, unused;
    __get_cpuid(0, &unused, &vendor[0], &vendor[2], &vendor[1]);
    __get_cpuid(1, &signature, &unused, &unused, &unused);
    unsigned family = signature >> 8 & 0xf;
    unsigned model = signature >> 4 & 0xf;
    if (family == 0xf)
        family += signature >> 20 & 0xff;
    if (family >= 6)
        model |= signature >> 12 & 0xf0;
    pz_set_text(real_id, "%s-%u-%X", (const char *)vendor, family, model);
#elif defined(__aarch64__)
    pz_set_text(real_id, "0x");
#endif
}

struct pz_cpu pz_this_cpu(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_real_id);
    const char *id = secure_getenv("PERF_CPUID");
    if (!id || !*id)
        id = real_id;
    /* An Arm's id is the value of a register, whose digits do not matter here. */
    if (pz_skip_prefix(id, "0x"))
        return (struct pz_cpu){PZ_ARM, .name = "Arm"};

    struct pz_cpu cpu = {PZ_OTHER_VENDOR, .name = "of another vendor"};
    const char *numbers = strchr(id, '-');
    if (!numbers)
        return cpu;
    char *end;
    unsigned long family = strtoul(numbers + 1, &end, 10);
    unsigned long model = *end ? strtoul(end + 1, NULL, 16) : 0;
    if (pz_skip_prefix(id, "GenuineIntel-")) {
        cpu.vendor = PZ_INTEL;
        pz_set_text(cpu.name, "Intel family %lu, model %#lx", family, model);
    } else if (pz_skip_prefix(id, "AuthenticAMD-")) {
        cpu.vendor = PZ_AMD;
        cpu.zen = zen_of(family, model);
        if (cpu.zen)
            pz_set_text(cpu.name, "AMD Zen %d", cpu.zen);
        else
            pz_set_text(cpu.name, "AMD family %#lx, model %#lx", family, model);
    }
    return cpu;
}
