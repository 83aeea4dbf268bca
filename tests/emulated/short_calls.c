/* Makes calls of 2 µs with no pause. A few of them take two faults, and a few a quick switch. */
#include <perfzone.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CALLS = 5000, PAGES = 100 };

static int there[2], back[2];

static void *answer(void *unused)
{
    char byte;
    while (read(there[0], &byte, 1) == 1)
        if (write(back[1], &byte, 1) != 1)
            abort();
    return unused;
}

int main(void)
{
    pthread_t thread;
    size_t page_bytes = (size_t)getpagesize();
    volatile char *fresh =
        mmap(NULL, PAGES * page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* A huge page that began in the thread's stack beside this could leave nothing to fault. */
    if (madvise((void *)fresh, PAGES * page_bytes, MADV_NOHUGEPAGE))
        return 1;
    if (pipe(there) || pipe(back) || pthread_create(&thread, NULL, answer, NULL))
        return 1;
    for (int call = 0; call < CALLS; call++) {
        if (call % 1000 == 0) {
            PZ_ZONE("switch");
            char byte = 0;
            if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
                return 1;
        } else if (call % 1000 == 900) {
            PZ_ZONE("faults");
            fresh[0] = fresh[page_bytes] = 1;
            fresh += 2 * page_bytes;
        } else {
            PZ_ZONE("plain");
            int64_t until_ns = pz_now_ns() + 2000;
            while (pz_now_ns() < until_ns) {
            }
        }
    }
}
