/* For each "PID TID" on its input, prints what the sampler says that thread waits for. */
#include <stdio.h>

#include "sampler/waits.h"

int main(void)
{
    struct pz_waiter *waiter = NULL;
    for (int pid, tid, last_tid = 0; scanf("%d %d", &pid, &tid) == 2; last_tid = tid) {
        if (tid != last_tid) {
            pz_waiter_close(waiter);
            waiter = pz_waiter_open(pid, tid);
        }
        struct pz_wait wait;
        if (waiter && pz_wait_of(waiter, &wait))
            printf("%d\t%d\t%lu\t%s\n", wait.waiting, wait.is_pending, wait.futex_address, wait.on);
        else
            puts("gone");
        fflush(stdout);
    }
    pz_waiter_close(waiter);
    return 0;
}
