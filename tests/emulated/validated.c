/* Counts loops of two instructions a round, with two validation events. For each argument it prints
 * the rounds, the three counts, and how many events the kernel says are in the leader's group. */
#include <perfzone.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void loop(void *argument)
{
    unsigned long rounds = *(unsigned long *)argument;
    __asm__ volatile("1: subs %0, %0, #1\n b.ne 1b" : "+r"(rounds)::"cc");
}

static uint64_t size_of_kernel_group(pz_counter_group *group)
{
    uint64_t reading[16] = {0};
    pz_counter_group_start(group);
    return read(pz_counter_group_share(group), reading, sizeof reading) > 0 ? reading[0] : 0;
}

int main(int count, char **arguments)
{
    for (int at = 1; at < count; at++) {
        pz_counter_group *group = pz_counter_group_create(
            "instructions", "instructions-retired,cycles", 0, -1, PZ_DEFAULT_SCOPE);
        unsigned long rounds = strtoul(arguments[at], NULL, 10);
        pz_counter_group_repeat(group, loop, &rounds, 5, PZ_MINIMUM);
        printf("%lu", rounds);
        for (size_t event = 0; event < 3; event++)
            printf(" %ld", (long)pz_counter_group_read(group, event).value);
        printf(" %lu\n", (unsigned long)size_of_kernel_group(group));
        pz_counter_group_close(group);
    }
}
