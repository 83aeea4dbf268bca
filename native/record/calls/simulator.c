#include "record/calls/simulator.h"

#include <limits.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "record/base/simulator_config.h"
#include "record/base/simulator_markers.h"
#include "record/calls/callgrind.h"
#include "record/storage/warnings.h"

static bool is_open; /* some thread's region */

static _Thread_local struct {
    const char *name; /* NULL unless it is this thread's */
    uint64_t key;
    size_t depth; /* of recursion */
} region;

/* Pin has no marker; its tools look routines up by name. */
PZ_EXPORT void pz_roi_begin(const char *name);
PZ_EXPORT void pz_roi_end(const char *name);
PZ_NOINLINE void pz_roi_begin(const char *name)
{
    __asm__ volatile("nop; nop; nop; nop; nop" ::"r"(name));
}
PZ_NOINLINE void pz_roi_end(const char *name)
{
    __asm__ volatile("nop; nop; nop; nop; nop; nop" ::"r"(name));
}

static sigjmp_buf after_probe;

static void on_illegal_instruction(int number)
{
    (void)number;
    siglongjmp(after_probe, 1);
}

/* Asks for the simulated time, which changes nothing. */
static bool is_in_gem5(void)
{
    struct sigaction before;
    sigset_t only, mask;
    volatile bool answered = false;
    sigemptyset(&only);
    sigaddset(&only, SIGILL);
    sigaction(SIGILL, &(struct sigaction){.sa_handler = on_illegal_instruction}, &before);
    pthread_sigmask(SIG_UNBLOCK, &only, &mask);
    if (!sigsetjmp(after_probe, 0)) {
        pz_m5(PZ_M5_TIME);
        answered = true;
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    sigaction(SIGILL, &before, NULL);
    return answered;
}

void pz_simulator_choose(void)
{
    static const char *const names[] = {"", "gem5", "sniper", "sde", "pin", "callgrind"};
    const char *name = secure_getenv("PERFZONE_SIMULATOR"), *roi = secure_getenv("PERFZONE_ROI");
    size_t found = 0;
    while (name && found < pz_length(names) && strcasecmp(name, names[found]))
        found++;
    if (found == pz_length(names))
        pz_warn("PERFZONE_SIMULATOR is gem5, sniper, sde, pin or callgrind, not '%.100s'", name);
    else if (roi && strlen(roi) >= PATH_MAX)
        pz_warn("PERFZONE_ROI is too long; it has under %d bytes", PATH_MAX);
    else if (found == PZ_SDE && !PZ_HAS_SSC_MARKS)
        pz_warn("SDE has no markers on arm64, so there will be none");
    else if (found == PZ_GEM5 && !is_in_gem5())
        pz_warn("gem5's markers are left out, as they are illegal instructions here; run the "
                "program inside gem5, on a CPU model other than KVM");
    else if (found)
        pz_simulator_configure((enum pz_simulator)found, roi ? roi : "");
}

bool pz_simulator_is_counting(void) { return region.name && pz_simulator == PZ_CALLGRIND; }

void pz_simulator_enter(const char *name, uint64_t key)
{
    region.depth += region.name && region.key == key;
    if (region.name || __atomic_exchange_n(&is_open, true, __ATOMIC_ACQUIRE))
        return;
    region.name = name;
    region.key = key;
    pz_roi_begin(name);
    if (pz_simulator == PZ_GEM5) {
        pz_m5(PZ_M5_RESET);
    } else if (pz_simulator == PZ_SNIPER) {
        pz_sniper(PZ_SNIPER_START);
    } else if (pz_simulator == PZ_SDE) {
        pz_ssc_mark(PZ_SSC_START);
    } else if (pz_simulator == PZ_CALLGRIND) {
        pz_valgrind(PZ_CALLGRIND_START, NULL);
        pz_valgrind(PZ_CALLGRIND_ZERO, NULL);
    }
}

void pz_simulator_leave(uint64_t key, uint64_t call_key)
{
    if (!region.name || region.key != key)
        return;
    if (region.depth) {
        region.depth--;
        return;
    }
    if (pz_simulator == PZ_GEM5) {
        pz_m5(PZ_M5_DUMP_AND_RESET);
    } else if (pz_simulator == PZ_SNIPER) {
        pz_sniper(PZ_SNIPER_END);
    } else if (pz_simulator == PZ_SDE) {
        pz_ssc_mark(PZ_SSC_STOP);
    } else if (pz_simulator == PZ_CALLGRIND) {
        pz_valgrind(PZ_CALLGRIND_DUMP_AS, region.name);
        pz_valgrind(PZ_CALLGRIND_STOP, NULL);
        pz_callgrind_record(call_key);
    }
    pz_roi_end(region.name);
    region.name = NULL;
    pz_release(&is_open, false);
}
