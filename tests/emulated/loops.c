/* Calls of known length. Each argument is a zone: a number of rounds of two instructions. */
#include <perfzone.h>
#include <stdlib.h>

static __attribute__((noinline)) void call(const char *name, unsigned long rounds)
{
    pz_call open = pz_begin(name);
    __asm__ volatile("1: subs %0, %0, #1\n b.ne 1b" : "+r"(rounds)::"cc");
    pz_end(open);
}

int main(int count, char **arguments)
{
    call("warm-up", 1);
    for (int at = 1; at < count; at++)
        for (int repeat = 0; repeat < 3; repeat++)
            call(arguments[at], strtoul(arguments[at], NULL, 10));
}
