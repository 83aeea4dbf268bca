/* An empty zone, many times, inside one that counts what they add. */
#include <perfzone.h>

int main(void)
{
    for (int batch = 0; batch < 20; batch++) {
        {
            PZ_ZONE("zones");
            for (volatile int call = 0; call < 1000; call++) {
                PZ_ZONE("empty");
            }
        }
        PZ_ZONE("loop");
        for (volatile int call = 0; call < 1000; call++)
            continue;
    }
}
