/* Describes the processor, the kernel and the version of Python. */

#include "support/machine.h"

#include <sched.h>
#include <sys/utsname.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "support/text.h"

/* The address of this weak symbol is NULL in a process that does not have CPython. */
extern const unsigned long Py_Version __attribute__((weak, visibility("default")));

/* Reading /proc/cpuinfo would interrupt every CPU, and on some kernels sleep for 10 ms. */
static void name_processor(struct pz_machine *machine)
{
    union {
        unsigned words[13];
        char text[52];
    } name = {0};
#ifdef __x86_64__
    /* CPUID gives the brand string in three leaves of four words each. */
    const unsigned first_brand_leaf = 0x80000002;
    for (unsigned part = 0; part < 3; part++) {
        unsigned *words = name.words + 4 * part;
        __get_cpuid(first_brand_leaf + part, &words[0], &words[1], &words[2], &words[3]);
    }
#else
    pz_read_text(name.text, sizeof name.text,
                 "/sys/devices/system/cpu/cpu0/regs/identification/midr_el1");
#endif
    cpu_set_t allowed;
    pz_set_text(machine->processor, "%s", name.text);
    if (!sched_getaffinity(0, sizeof allowed, &allowed))
        pz_add_text(machine->processor, " x%d", CPU_COUNT(&allowed));
}

struct pz_machine pz_find_machine(void)
{
    struct pz_machine machine = {0};
    struct utsname system;
    name_processor(&machine);
    if (!uname(&system))
        pz_set_text(machine.kernel, "%s %s", system.release, system.machine);
    if (&Py_Version)
        pz_set_text(machine.python, "%lu.%lu.%lu", Py_Version >> 24, Py_Version >> 16 & 0xff,
                    Py_Version >> 8 & 0xff);
    return machine;
}
