/* Names the other end of another process's socket, without touching the socket. */
#ifndef PZ_SAMPLER_PEERS_H
#define PZ_SAMPLER_PEERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

/* Writes an address as "127.0.0.1:5432", "[::1]:80", "/run/db.sock" or "@abstract", or else "". */
void pz_format_address(const struct sockaddr_storage *address, size_t bytes, char *text,
                       size_t size);

/* Writes the peer of the socket with this inode, or "" if it has none with a name. `protocol` is
 * the kernel's name for it, such as "TCPv6". A client's port means nothing and is never the same
 * twice, so a server's peers are "a client of ADDRESS" and "a new client of ADDRESS".
 *
 * Returns false if the answer is not known yet, but may be at a later call. */
bool pz_peer_of(uint64_t inode, const char *protocol, char *text, size_t size);

#endif
