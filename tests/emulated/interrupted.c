/* Many equal calls at uneven times, beside a process that keeps waking up and preempting them. */
#include <perfzone.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { CALLS = 20000, ROUNDS = 1000 };

static inline void spin(unsigned long rounds)
{
    __asm__ volatile("1: subs %0, %0, #1\n b.ne 1b" : "+r"(rounds)::"cc");
}

int main(void)
{
    pid_t neighbour = fork();
    if (neighbour < 0)
        return 1;
    while (neighbour == 0)
        usleep(700);
    for (int at = 0; at < CALLS; at++) {
        spin(1 + (unsigned long)rand() % (2 * ROUNDS));
        pz_call call = pz_begin("call");
        spin(ROUNDS);
        pz_end(call);
    }
    return kill(neighbour, SIGKILL);
}
