/* The sending of requests to the stack sampler. Enrolling is safe in a newly forked child. */
#include "support/enrolment.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "support/compiler.h"
#include "support/system.h"

/* What this copy has said. Threads may enrol at once, so each field is read and written whole. */
static struct {
    uint64_t mark;
    uint64_t python_layout;
    uint64_t task_table;
    uint32_t attempt;
    bool permits;
} said;

socklen_t pz_sampler_address(const char *sampler, struct sockaddr_un *address)
{
    static const char prefix[] = "\0perfzone-";
    size_t prefix_bytes = sizeof prefix - 1;
    if (!sampler || strlen(sampler) < 2 * PZ_SAMPLER_NAME_BYTES)
        return 0;
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, prefix, prefix_bytes);
    memcpy(address->sun_path + prefix_bytes, sampler, PZ_SAMPLER_NAME_BYTES);
    size_t path_bytes = prefix_bytes + PZ_SAMPLER_NAME_BYTES;
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + path_bytes);
}

static int connect_to(const char *sampler)
{
    struct sockaddr_un address;
    socklen_t length = pz_sampler_address(sampler, &address);
    if (!length)
        return -1;
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, length) != 0) {
        close(fd);
        return -1;
    }
    return fd;
}

static bool send_request(int fd, const char *sampler, enum pz_request_kind kind)
{
    struct pz_request request = {
        .kind = kind,
        .pid = (uint32_t)getpid(),
        .mark_address = (uintptr_t)&said.mark,
        .mark = pz_load(&said.mark),
        .python_layout = pz_load(&said.python_layout),
        .task_table = pz_load(&said.task_table),
        .attempt = pz_load(&said.attempt),
    };
    gethostname(request.host, sizeof request.host - 1);
    memcpy(request.version, PZ_VERSION, pz_min(sizeof PZ_VERSION, sizeof request.version));
    memcpy(request.token, sampler + PZ_SAMPLER_NAME_BYTES, sizeof request.token);
    return send(fd, &request, sizeof request, MSG_NOSIGNAL) == sizeof request;
}

bool pz_has_yama(void) { return access("/proc/sys/kernel/yama", F_OK) == 0; }

/* A sandbox may kill a process for a prctl() that it does not expect, so this is only for Yama. */
static void permit_peer(int fd)
{
    if (!pz_has_yama())
        return;
    struct ucred peer;
    socklen_t length = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.pid > 0)
        prctl(PR_SET_PTRACER, (unsigned long)peer.pid, 0UL, 0UL, 0UL);
}

static void enrol_with(const char *sampler)
{
    int saved_errno = errno;
    int fd = connect_to(sampler);
    if (fd >= 0) {
        if (pz_load(&said.permits))
            permit_peer(fd);
        pz_store(&said.permits, false);
        send_request(fd, sampler, PZ_REQUEST_ENROL);
        close(fd);
    }
    errno = saved_errno;
}

/* No other process that has this id, before or after, can have made its mark at this instant. */
static void make_mark(void) { pz_store(&said.mark, (uint64_t)pz_system_monotonic_ns()); }

/* A child inherits nothing that its parent has told Yama, so it has nothing to undo. */
static void in_forked_child(void)
{
    make_mark();
    pz_enrol_permit();
    enrol_with(secure_getenv(PZ_SAMPLER_VARIABLE));
}

static void prepare(void)
{
    make_mark();
    pthread_atfork(NULL, NULL, in_forked_child);
}

static void prepare_once(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
}

void pz_enrol(void)
{
    const char *sampler = secure_getenv(PZ_SAMPLER_VARIABLE);
    if (!sampler || !*sampler)
        return;
    prepare_once();
    enrol_with(sampler);
}

void pz_enrol_python(const void *layout)
{
    pz_store(&said.python_layout, (uintptr_t)layout);
    pz_enrol();
}

void pz_enrol_tasks(const void *table)
{
    pz_store(&said.task_table, (uintptr_t)table);
    pz_enrol();
}

void pz_enrol_attempt(uint32_t attempt)
{
    pz_store(&said.attempt, attempt);
    pz_enrol();
}

void pz_enrol_permit(void) { pz_store(&said.permits, true); }

static int await_answer(int fd, int timeout_ms)
{
    int64_t deadline_ns = pz_system_monotonic_ns() + timeout_ms * INT64_C(1000000);
    struct pollfd awaited = {.fd = fd, .events = POLLIN};
    while (poll(&awaited, 1, timeout_ms) < 0 && errno == EINTR)
        timeout_ms = (int)pz_max((deadline_ns - pz_system_monotonic_ns()) / 1000000, 0);
    int32_t answer;
    return recv(fd, &answer, sizeof answer, 0) == sizeof answer ? answer : -1;
}

int pz_ask_sampler(const char *sampler, enum pz_request_kind kind, int timeout_ms)
{
    if (kind == PZ_REQUEST_CHECK)
        prepare_once();
    int fd = connect_to(sampler);
    if (fd < 0)
        return -1;
    int answer = send_request(fd, sampler, kind) ? await_answer(fd, timeout_ms) : -1;
    close(fd);
    return answer;
}
