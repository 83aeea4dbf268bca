/* Accepts connections, and reads one request from each. No sender can make the sampler wait. */
#include "sampler/requests.h"

#include <errno.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "support/compiler.h"

enum { MAX_CONNECTIONS = 256, BACKLOG = 4096 };

static char name_and_token[2 * PZ_SAMPLER_NAME_BYTES + 1];

/* The first is the listening socket. The others have connected and not yet sent, oldest first. */
static struct pollfd sockets[1 + MAX_CONNECTIONS];
static size_t socket_count;

const char *pz_requests_listen(void)
{
    unsigned char random[PZ_SAMPLER_NAME_BYTES];
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return NULL;
    for (size_t i = 0; i < sizeof random; i++)
        snprintf(name_and_token + 2 * i, 3, "%02x", random[i]);

    struct sockaddr_un address;
    socklen_t length = pz_sampler_address(name_and_token, &address);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, length) != 0 || listen(fd, BACKLOG) != 0)
        return NULL;
    sockets[socket_count++] = (struct pollfd){.fd = fd, .events = POLLIN};
    return name_and_token;
}

static void hang_up(size_t index)
{
    close(sockets[index].fd);
    socket_count--;
    memmove(&sockets[index], &sockets[index + 1], (socket_count - index) * sizeof *sockets);
}

/* Another version may lay its request out otherwise, and its Python layout too. */
static bool is_ours(const struct pz_request *request)
{
    return !strncmp(request->version, PZ_VERSION, sizeof request->version) &&
           !memcmp(request->token, name_and_token + PZ_SAMPLER_NAME_BYTES, sizeof request->token);
}

/* gVisor says that the peer is ourselves, so there the sender's own word is taken. */
static pid_t sender_of(int fd, const struct pz_request *request)
{
    struct ucred peer;
    socklen_t length = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0 || peer.pid == getpid())
        return (pid_t)request->pid;
    return peer.pid;
}

/* Returns false if the request has not come yet. */
static bool receive(int fd, pz_request_handler *handle)
{
    struct pz_request request;
    ssize_t size = recv(fd, &request, sizeof request, 0);
    if (size < 0 && errno == EAGAIN)
        return false;
    if (size == sizeof request && is_ours(&request)) {
        request.host[sizeof request.host - 1] = '\0';
        int32_t answer = handle(&request, sender_of(fd, &request));
        if (request.kind != PZ_REQUEST_ENROL)
            send(fd, &answer, sizeof answer, MSG_NOSIGNAL);
    }
    return true;
}

/* The number is bounded so that a program which forks without rest cannot put off the ticks. */
static void accept_connections(pz_request_handler *handle)
{
    for (int accepted = 0; accepted < MAX_CONNECTIONS; accepted++) {
        int fd = accept4(sockets[0].fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0) {
            /* Without a descriptor to spare, the socket stays readable, and we must not spin. */
            if (errno != EAGAIN)
                usleep(1000);
            return;
        }
        if (receive(fd, handle)) {
            close(fd);
            continue;
        }
        if (socket_count == pz_length(sockets))
            hang_up(1);
        sockets[socket_count++] = (struct pollfd){.fd = fd, .events = POLLIN};
    }
}

void pz_requests_serve(int64_t timeout_ns, pz_request_handler *handle)
{
    timeout_ns = pz_max(timeout_ns, 0);
    struct timespec timeout = {timeout_ns / 1000000000, timeout_ns % 1000000000};
    if (ppoll(sockets, socket_count, &timeout, NULL) <= 0)
        return;
    for (size_t i = 1; i < socket_count;) {
        if (sockets[i].revents && receive(sockets[i].fd, handle))
            hang_up(i);
        else
            i++;
    }
    if (sockets[0].revents)
        accept_connections(handle);
}
