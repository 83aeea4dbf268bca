/* Each fact about an attempt is a small file, which the first rank to come creates. The others
 * compare it with what they know. No rank waits for another, and O_EXCL is atomic on NFS too. */

#include "support/seats.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "support/launcher.h"
#include "support/system.h"
#include "support/text.h"

enum {
    READ_TRIES = 100, /* how often to look at a file that is still empty */
    READ_WAIT_NS = 5000000,
    FACT_BYTES = PZ_TASK_BYTES + 64,
};

static void write_fact(int seats_fd, const char *name, int fd, const char *fact)
{
    if (pz_system_write(fd, fact, strlen(fact)) != (ssize_t)strlen(fact))
        unlinkat(seats_fd, name, 0);
    close(fd);
}

/* Whether another process has written a different fact. It may still be about to write it. */
static bool differs(int seats_fd, const char *name, const char *fact)
{
    for (int tries = 0; tries < READ_TRIES; tries++) {
        char found[FACT_BYTES] = "";
        /* NFS looks for new contents only when a file is opened. */
        int fd = openat(seats_fd, name, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            return false;
        ssize_t size = read(fd, found, sizeof found - 1);
        close(fd);
        if (size)
            return size > 0 && strcmp(found, fact);
        nanosleep(&(struct timespec){.tv_nsec = READ_WAIT_NS}, NULL);
    }
    return true; /* Its writer was killed, and so was of an earlier attempt. */
}

/* Writes the fact if nobody has, and returns whether the file agrees. An empty fact is unknown. */
static bool agree(int seats_fd, const char *name, const char *fact)
{
    if (!*fact)
        return true;
    int fd = openat(seats_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return errno != EEXIST || !differs(seats_fd, name, fact);
    write_fact(seats_fd, name, fd, fact);
    return true;
}

/* The seat alone is not enough, as a rank may have been killed before it came to take it. So what
 * the launcher says of the attempt is compared first. */
static bool agree_on_all(int seats_fd, const struct pz_launcher *launcher)
{
    struct pz_attempt attempt = pz_find_attempt(launcher);
    if (!agree(seats_fd, "requeues", attempt.requeues))
        return false;
    char name[sizeof launcher->job + 32];
    pz_set_text(name, "%s.all", launcher->job);
    if (!agree(seats_fd, name, attempt.of_job))
        return false;
    pz_set_text(name, "%s.node-%" PRId64, launcher->job, attempt.node);
    if (!agree(seats_fd, name, attempt.of_node))
        return false;
    pz_set_text(name, "%s.%" PRId64, launcher->job, launcher->rank);
    return agree(seats_fd, name, attempt.task);
}

bool pz_take_seat(const char *directory)
{
    struct pz_launcher launcher = pz_find_launcher();
    if (!*launcher.job)
        return true;
    int directory_fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory_fd < 0)
        return true;
    mkdirat(directory_fd, PZ_SEATS_NAME, 0777);
    int seats_fd = openat(directory_fd, PZ_SEATS_NAME, O_PATH | O_DIRECTORY | O_CLOEXEC);
    close(directory_fd);
    if (seats_fd < 0)
        return true;
    bool is_seated = agree_on_all(seats_fd, &launcher);
    close(seats_fd);
    return is_seated;
}
