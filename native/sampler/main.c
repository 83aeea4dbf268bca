/* The stack sampler, a program that `perfzone run` and pz.record() start. */
#include <stdio.h>

int main(void)
{
    fputs("perfzone-sampler is started by `perfzone run` and pz.record()\n", stderr);
    return 2;
}
