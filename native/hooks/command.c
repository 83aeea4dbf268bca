#include "hooks/command.h"

#include <dirent.h>
#include <errno.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/text.h"
#include "support/vector.h"

bool pz_run_command(const char *subcommand, const char *argument)
{
    size_t count = 0, kept = 0;
    while (environ && environ[count])
        count++;
    char **environment = calloc(count + 1, sizeof *environment);
    if (!environment)
        return false;
    for (size_t at = 0; at < count; at++)
        if (!pz_after(environ[at], "LD_PRELOAD=")) /* or the command would have the hook too */
            environment[kept++] = environ[at];

    const char *arguments[] = {"perfzone", subcommand, argument ? "--" : NULL, argument, NULL};
    pid_t pid;
    int status = 0;
    bool started =
        !posix_spawnp(&pid, *arguments, NULL, NULL, (char *const *)(void *)arguments, environment);
    while (started && waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    free(environment);
    return started && !status;
}

void pz_remove_recording(const char *directory)
{
    DIR *listing = opendir(directory);
    for (struct dirent *entry; listing && (entry = readdir(listing));)
        unlinkat(dirfd(listing), entry->d_name, 0);
    if (listing)
        closedir(listing);
    rmdir(directory);
}
