/* Finds peers with sock_diag(7), as `ss` does.
 *
 * A copy of the descriptor, from pidfd_getfd(), would be quicker. But the copy keeps the socket
 * open for as long as the sampler is preempted, and the kernel moves the socket to the sampler's
 * traffic class.
 *
 * The kernel finds an internet socket at once by its addresses, but by its inode only in a dump of
 * the whole table. So a socket is searched for once, and afterwards only checked. A dump takes
 * 0.4 ms even if the table is empty, so dumps are read a piece at a time, within a budget.
 */
#include "sampler/peers.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>

#include "support/map.h"
#include "support/system.h"
#include "support/text.h"

enum {
    BUDGET_DIVISOR = 50,      /* Searches may take one part in so many of the time. */
    MAX_CREDIT_NS = 20000000, /* They may save up this much, */
    MAX_CALL_NS = 1000000,    /* and one call starts nothing new after this long. */
    MAX_SOCKETS = 16384,      /* When more have been asked for, all are forgotten. */
    DUMPS_PER_SEARCH = 2,     /* One dump can miss a socket, if others are closed meanwhile. */
    NAME_BYTES = 144,
};

struct table {
    const char *name;
    uint8_t family, protocol;
};

static const struct table tables[] = {
    {"TCP", AF_INET, IPPROTO_TCP},
    {"TCPv6", AF_INET6, IPPROTO_TCP},
    {"UDP", AF_INET, IPPROTO_UDP},
    {"UDPv6", AF_INET6, IPPROTO_UDP},
};

/* A socket that has been asked for. */
struct known_socket {
    bool was_asked_before, is_found;
    bool has_peer; /* It is a connected internet socket, which can be connected anew. */
    struct inet_diag_sockid id;
    uint64_t last_dump; /* the latest that was started for its sake */
    unsigned dumps;     /* how many were */
    char name[NAME_BYTES];
};

static struct {
    struct pz_map sockets;   /* by inode */
    struct pz_map listeners; /* those that the latest dump has shown, by listener_key() */
    int64_t credit_ns, credited_at_ns;
    int query_fd, dump_fd;
    uint64_t dump; /* the number of the latest dump */
    bool is_dumping;
} peers = {.query_fd = -1, .dump_fd = -1};

static void format_internet(int family, const void *address, in_port_t port, char *text,
                            size_t size)
{
    if (family == AF_INET6 && IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)address)) {
        family = AF_INET;
        address = (const char *)address + 12;
    }
    char host[INET6_ADDRSTRLEN] = "";
    inet_ntop(family, address, host, sizeof host);
    pz_append(text, size, family == AF_INET6 ? "[%s]:%u" : "%s:%u", host, ntohs(port));
}

static void format_unix(const char *path, size_t bytes, char *text, size_t size)
{
    if (bytes && path[0])
        pz_append(text, size, "%.*s", (int)bytes, path);
    else if (bytes)
        pz_append(text, size, "@%.*s", (int)bytes - 1, path + 1);
}

void pz_format_address(const struct sockaddr_storage *address, size_t bytes, char *text,
                       size_t size)
{
    const struct sockaddr_in *v4 = (const void *)address;
    const struct sockaddr_in6 *v6 = (const void *)address;
    const struct sockaddr_un *local = (const void *)address;
    text[0] = '\0';
    if (address->ss_family == AF_INET && bytes >= sizeof *v4)
        format_internet(AF_INET, &v4->sin_addr, v4->sin_port, text, size);
    else if (address->ss_family == AF_INET6 && bytes >= sizeof *v6)
        format_internet(AF_INET6, &v6->sin6_addr, v6->sin6_port, text, size);
    else if (address->ss_family == AF_UNIX && bytes >= sizeof local->sun_family)
        format_unix(local->sun_path, bytes - sizeof local->sun_family, text, size);
}

/* Sends a request on `*fd`, which is opened the first time. */
static bool send_request(int *fd, uint16_t flags, const void *request, size_t bytes)
{
    if (*fd < 0)
        *fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
    struct {
        struct nlmsghdr header;
        char request[sizeof(struct inet_diag_req_v2)];
    } message = {.header = {.nlmsg_len = (uint32_t)(sizeof message.header + bytes),
                            .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                            .nlmsg_flags = NLM_F_REQUEST | flags}};
    memcpy(message.request, request, bytes);
    return *fd >= 0 && send(*fd, &message, message.header.nlmsg_len, 0) > 0;
}

/* Asks about one socket. The reply lasts until the next query, and is NULL if there is none. */
static const struct nlmsghdr *query(const void *request, size_t bytes)
{
    static struct nlmsghdr reply[64];
    if (!send_request(&peers.query_fd, 0, request, bytes) ||
        recv(peers.query_fd, reply, sizeof reply, 0) < (ssize_t)sizeof *reply)
        return NULL;
    return reply->nlmsg_type == SOCK_DIAG_BY_FAMILY ? reply : NULL;
}

/* What the kernel says of a unix socket. */
struct unix_socket {
    uint8_t type, state;
    bool is_connected;
    uint32_t peer; /* 0 until the connection has been accepted */
    char name[sizeof(struct sockaddr_un)];
};

static bool query_unix(uint64_t inode, struct unix_socket *found)
{
    struct unix_diag_req request = {.sdiag_family = AF_UNIX,
                                    .udiag_ino = (uint32_t)inode,
                                    .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER,
                                    .udiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    const struct nlmsghdr *reply = query(&request, sizeof request);
    if (!reply)
        return false;
    const struct unix_diag_msg *message = (const void *)(reply + 1);
    *found = (struct unix_socket){.type = message->udiag_type, .state = message->udiag_state};
    const char *end = (const char *)reply + reply->nlmsg_len;
    for (const char *at = (const char *)(message + 1); at < end;) {
        const struct rtattr *attribute = (const void *)at;
        const char *value = (const char *)(attribute + 1);
        if (attribute->rta_type == UNIX_DIAG_NAME) {
            format_unix(value, attribute->rta_len - sizeof *attribute, found->name,
                        sizeof found->name);
        } else if (attribute->rta_type == UNIX_DIAG_PEER) {
            found->is_connected = true;
            memcpy(&found->peer, value, sizeof found->peer);
        }
        at += RTA_ALIGN(attribute->rta_len);
    }
    return true;
}

/* Returns false if the peer is yet to accept the connection, as it has no inode until then. */
static bool search_unix(uint64_t inode, struct known_socket *known)
{
    struct unix_socket own, peer = {0};
    known->name[0] = '\0';
    if (!query_unix(inode, &own))
        return true;
    if (own.is_connected && !query_unix(own.peer, &peer) && !own.name[0])
        return false;
    if (peer.name[0])
        pz_set_text(known->name, "%s", peer.name);
    else if (own.state == TCP_LISTEN)
        pz_set_text(known->name, "a new client of %s", own.name);
    else if (own.name[0])
        pz_set_text(known->name, "a client of %s", own.name);
    /* Only a datagram socket can be connected anew. */
    known->is_found = own.type != SOCK_DGRAM && known->name[0];
    return true;
}

static uint64_t listener_key(const uint32_t address[4], in_port_t port)
{
    uint64_t key = port;
    for (int word = 0; word < 4; word++)
        key = key * 0x9e3779b97f4a7c15u + address[word];
    return key;
}

/* A dump shows the listening sockets before all others. */
static bool was_accepted(const struct inet_diag_sockid *id)
{
    static const uint32_t any[4];
    return pz_map_get(&peers.listeners, listener_key(id->idiag_src, id->idiag_sport)) ||
           pz_map_get(&peers.listeners, listener_key(any, id->idiag_sport));
}

static void take_dumped(const struct inet_diag_msg *message)
{
    const struct inet_diag_sockid *id = &message->id;
    bool is_listening = message->idiag_state == TCP_LISTEN;
    if (is_listening)
        pz_map_put(&peers.listeners, listener_key(id->idiag_src, id->idiag_sport), &peers);

    struct known_socket *known = pz_map_get(&peers.sockets, message->idiag_inode);
    if (!known || known->is_found)
        return;
    *known = (struct known_socket){.is_found = true, .has_peer = id->idiag_dport != 0, .id = *id};
    if (is_listening || was_accepted(id)) {
        pz_set_text(known->name, is_listening ? "a new client of " : "a client of ");
        format_internet(message->idiag_family, id->idiag_src, id->idiag_sport, known->name,
                        sizeof known->name);
    } else if (known->has_peer) {
        format_internet(message->idiag_family, id->idiag_dst, id->idiag_dport, known->name,
                        sizeof known->name);
    }
}

static void start_dump(const struct table *table)
{
    struct inet_diag_req_v2 request = {.sdiag_family = table->family,
                                       .sdiag_protocol = table->protocol,
                                       .idiag_states = 0xfffu & ~(1u << TCP_TIME_WAIT)};
    pz_map_free(&peers.listeners);
    peers.dump++;
    peers.is_dumping = send_request(&peers.dump_fd, NLM_F_DUMP, &request, sizeof request);
}

/* Reads the next few hundred sockets. */
static void continue_dump(void)
{
    static struct nlmsghdr replies[32768 / sizeof(struct nlmsghdr)];
    ssize_t bytes = recv(peers.dump_fd, replies, sizeof replies, 0);
    if (bytes <= 0) {
        close(peers.dump_fd);
        peers.dump_fd = -1;
        peers.is_dumping = false;
    }
    for (ssize_t at = 0; at < bytes;) {
        const struct nlmsghdr *reply = (const void *)((const char *)replies + at);
        if (reply->nlmsg_type == SOCK_DIAG_BY_FAMILY)
            take_dumped((const void *)(reply + 1));
        else
            peers.is_dumping = false;
        at += NLMSG_ALIGN(reply->nlmsg_len);
    }
}

/* Returns false if the time ran out first. */
static bool search_internet(const struct table *table, struct known_socket *known,
                            int64_t until_cpu_ns)
{
    while (!known->is_found) {
        bool is_own_dump = peers.is_dumping && known->last_dump == peers.dump;
        if (known->dumps == DUMPS_PER_SEARCH && !is_own_dump)
            return true;
        if (pz_system_thread_cpu_ns() > until_cpu_ns)
            return false;
        if (peers.is_dumping) {
            continue_dump();
        } else {
            start_dump(table);
            known->last_dump = peers.dump;
            known->dumps++;
        }
    }
    return true;
}

static bool has_same_peer(const struct table *table, const struct known_socket *known,
                          uint64_t inode)
{
    struct inet_diag_req_v2 request = {
        .sdiag_family = table->family, .sdiag_protocol = table->protocol, .id = known->id};
    if (table->protocol == IPPROTO_UDP) {
        /* For UDP the kernel wants the addresses of a packet that arrives at the socket. */
        request.id.idiag_sport = known->id.idiag_dport;
        request.id.idiag_dport = known->id.idiag_sport;
        memcpy(request.id.idiag_src, known->id.idiag_dst, sizeof request.id.idiag_src);
        memcpy(request.id.idiag_dst, known->id.idiag_src, sizeof request.id.idiag_dst);
    }
    const struct nlmsghdr *reply = query(&request, sizeof request);
    if (!reply)
        return false;
    const struct inet_diag_msg *message = (const void *)(reply + 1);
    return message->idiag_inode == inode && !memcmp(&message->id, &known->id, sizeof known->id);
}

static struct known_socket *remember(uint64_t inode)
{
    struct known_socket *known = pz_map_get(&peers.sockets, inode);
    if (known)
        return known;
    if (peers.sockets.count == MAX_SOCKETS) {
        for (size_t at = 0; at < peers.sockets.capacity; at++)
            free(peers.sockets.entries[at].value);
        pz_map_free(&peers.sockets);
    }
    known = calloc(1, sizeof *known);
    if (known && !pz_map_put(&peers.sockets, inode, known)) {
        free(known);
        return NULL;
    }
    return known;
}

/* Half of the credit is kept for sockets that are asked for again, so that a stream of brief waits
 * on new connections cannot leave the long waits without a name. */
static bool can_afford_search(const struct known_socket *known)
{
    int64_t now_ns = pz_system_monotonic_ns();
    int64_t earned_ns = peers.credited_at_ns ? (now_ns - peers.credited_at_ns) / BUDGET_DIVISOR
                                             : (int64_t)MAX_CREDIT_NS;
    peers.credit_ns = pz_min(peers.credit_ns + earned_ns, MAX_CREDIT_NS);
    peers.credited_at_ns = now_ns;
    return peers.credit_ns > (known->was_asked_before ? 0 : MAX_CREDIT_NS / 2);
}

bool pz_peer_of(uint64_t inode, const char *protocol, char *text, size_t size)
{
    text[0] = '\0';
    const struct table *table = NULL;
    for (size_t at = 0; at < pz_length(tables); at++)
        if (!strcmp(protocol, tables[at].name))
            table = &tables[at];
    if (!table && !pz_skip_prefix(protocol, "UNIX"))
        return true;
    struct known_socket *known = remember(inode);
    if (!known)
        return true;

    if (table && known->has_peer && !has_same_peer(table, known, inode))
        *known = (struct known_socket){0};
    bool is_settled = known->is_found;
    if (!is_settled && can_afford_search(known)) {
        int64_t start_ns = pz_system_thread_cpu_ns();
        is_settled = table ? search_internet(table, known, start_ns + MAX_CALL_NS)
                           : search_unix(inode, known);
        peers.credit_ns -= pz_system_thread_cpu_ns() - start_ns;
    }
    known->was_asked_before = true;
    if (is_settled)
        snprintf(text, size, "%s", known->name);
    return is_settled;
}
