#include "support/machine.h"

#include <sched.h>
#include <sys/utsname.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "support/text.h"

/* There only in a process that has CPython. */
extern const unsigned long Py_Version __attribute__((weak, visibility("default")));

/* Reading /proc/cpuinfo would interrupt every CPU, and on some kernels sleep for 10 ms. */
static void name_processor(struct pz_machine *machine)
{
    union {
        unsigned words[13];
        char text[52];
    } name = {0};
#ifdef __x86_64__
    for (unsigned *word = name.words, leaf = 0x80000002; word < name.words + 12; word += 4, leaf++)
        __get_cpuid(leaf, word, word + 1, word + 2, word + 3);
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
