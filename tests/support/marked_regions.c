/* For marker_tracer.c: says where it is, so that the markers can be seen to come in their places.
 */

#include <hooks_c.h>
#include <perfzone.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static void say(const char *line)
{
    if (write(1, line, strlen(line)) < 0)
        _exit(1);
}

static void solve(int depth)
{
    PZ_ZONE("solve");
    if (depth)
        solve(depth - 1);
    else
        say("solving\n");
}

int main(int count, char **arguments)
{
    signal(SIGUSR1, SIG_IGN);
    /* The first region sets the hooks up, which is slow to step through. */
    if (count > 1) {
        hooks_region_begin(arguments[1]);
        hooks_region_end();
    }
    {
        PZ_ZONE("main");
        raise(SIGUSR1);
        say("before\n");
        solve(1);
        hooks_region_begin("region");
        say("in the region\n");
        hooks_region_end();
        say("after\n");
        raise(SIGUSR1);
    }
    return 0;
}
