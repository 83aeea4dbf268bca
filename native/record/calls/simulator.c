/* Chooses the simulator, and sends it its markers as regions open and close. */
#include "record/calls/simulator.h"

#include <limits.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "record/base/generation.h"
#include "record/base/simulator_config.h"
#include "record/base/simulator_markers.h"
#include "record/calls/callgrind.h"
#include "record/storage/warnings.h"

/* Whether some thread has a region open. It is atomic, and whoever sets it owns the region. */
static bool region_is_taken;

/* The calling thread's region. */
static _Thread_local struct {
    const char *name; /* NULL unless the thread has one open */
    uint64_t key;
    size_t depth; /* how many recursive calls of it are open */
} region;

/* Pin has no marker; its tools look routines up by name. The bodies are long enough for a tool to
 * patch, and differ so that the two are not merged into one. */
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

/* It is used only as the library is loaded. */
static sigjmp_buf after_test;

static void on_illegal_instruction(int number)
{
    (void)number;
    siglongjmp(after_test, 1);
}

/* Asks gem5 for the simulated time, which changes nothing. Anywhere else, that raises SIGILL. */
static bool is_in_gem5(void)
{
    struct sigaction action_before;
    sigset_t illegal_only, mask_before;
    volatile bool answered = false;
    sigemptyset(&illegal_only);
    sigaddset(&illegal_only, SIGILL);
    sigaction(SIGILL, &(struct sigaction){.sa_handler = on_illegal_instruction}, &action_before);
    pthread_sigmask(SIG_UNBLOCK, &illegal_only, &mask_before);
    if (!sigsetjmp(after_test, 0)) {
        pz_m5(PZ_M5_TIME);
        answered = true;
    }
    pthread_sigmask(SIG_SETMASK, &mask_before, NULL);
    sigaction(SIGILL, &action_before, NULL);
    return answered;
}

void pz_simulator_choose(void)
{
    /* These are in the order of enum pz_simulator. */
    static const char *const names[] = {"", "gem5", "sniper", "sde", "pin", "callgrind"};
    const char *name = secure_getenv("PERFZONE_SIMULATOR");
    const char *roi = secure_getenv("PERFZONE_ROI");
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
    if (pz_simulator)
        pz_bump_generation(PZ_GENERATION_SIMULATING, 0);
}

void pz_simulator_enter(const char *name, uint64_t key)
{
    if (region.name) {
        if (region.key == key)
            region.depth++;
        return;
    }
    bool was_taken = __atomic_exchange_n(&region_is_taken, true, __ATOMIC_ACQUIRE);
    if (was_taken)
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
        pz_simulator_set_counting(true);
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
        pz_simulator_set_counting(false);
        pz_callgrind_record(call_key);
    }
    pz_roi_end(region.name);
    region.name = NULL;
    pz_release(&region_is_taken, false);
}
