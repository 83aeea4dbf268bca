/* Starts the `perfzone` command from C, and removes a temporary recording after it. */
#include "hooks/command.h"

#include <dirent.h>
#include <errno.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/text.h"
#include "support/vector.h"

/* With LD_PRELOAD, the command would load the hook too. The caller frees the array. */
static char **environment_without_preload(void)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    char **environment = calloc(count + 1, sizeof *environment);
    if (!environment)
        return NULL;
    size_t kept = 0;
    for (size_t at = 0; at < count; at++)
        if (!pz_skip_prefix(environ[at], "LD_PRELOAD="))
            environment[kept++] = environ[at];
    return environment;
}

bool pz_run_command(const char *subcommand, const char *argument)
{
    char **environment = environment_without_preload();
    if (!environment)
        return false;
    const char *arguments[] = {"perfzone", subcommand, argument ? "--" : NULL, argument, NULL};
    pid_t pid;
    int failure =
        posix_spawnp(&pid, *arguments, NULL, NULL, (char *const *)(void *)arguments, environment);
    free(environment);
    if (failure)
        return false;
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    return status == 0;
}

void pz_remove_directory(const char *directory)
{
    DIR *listing = opendir(directory);
    if (listing) {
        for (struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
            unlinkat(dirfd(listing), entry->d_name, 0);
        closedir(listing);
    }
    rmdir(directory);
}
