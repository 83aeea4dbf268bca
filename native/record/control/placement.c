/* Moves a process that `perfzone compare` started to the CPU of its pair. */
#include "record/control/placement.h"

#include <sched.h>
#include <stdlib.h>

void pz_move_to_first_cpu(void)
{
    const char *text = secure_getenv("_PERFZONE_FIRST_CPU");
    if (!text)
        return;
    char *end;
    unsigned long cpu = strtoul(text, &end, 10);
    if (end == text || *end || cpu >= CPU_SETSIZE)
        return;

    cpu_set_t allowed, first;
    if (sched_getaffinity(0, sizeof allowed, &allowed) || !CPU_ISSET(cpu, &allowed))
        return;
    CPU_ZERO(&first);
    CPU_SET(cpu, &first);
    if (sched_setaffinity(0, sizeof first, &first) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}
