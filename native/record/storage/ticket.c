/* Issues tickets, and reads and writes them as text. See ticket.h. */
#include "record/storage/ticket.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "format/checksum.h"
#include "record/private.h"
#include "support/system.h"
#include "support/text.h"

/* Guarded by the lock. */
static struct {
    struct pz_ticket own; /* Its issuer is 0 if there is none. */
    struct pz_ticket inherited;
    char text[128];
} tickets;

static uint64_t hash_text(const char *text, uint64_t hash)
{
    for (size_t at = 0, size = strlen(text); at <= size; at++)
        hash = pz_checksum(&(uint64_t){(unsigned char)text[at]}, 1, hash);
    return hash;
}

static uint64_t hash_recording(const char *directory, const char *run_id)
{
    return hash_text(run_id, hash_text(directory, 0));
}

static bool read_inherited(struct pz_ticket *ticket)
{
    const char *text = secure_getenv(PZ_TICKET_VARIABLE);
    return text &&
           sscanf(text, "%16" SCNx64 ":%9d:%1d:%16[0-9a-f]:%32[0-9a-f-]", &ticket->recording,
                  &ticket->issuer, &ticket->is_claimed, ticket->name, ticket->key) == 5;
}

const struct pz_ticket *pz_ticket_held(const char *directory, const char *run_id)
{
    uint64_t recording = hash_recording(directory, run_id);
    if (tickets.own.issuer && tickets.own.recording == recording)
        return &tickets.own;
    if (read_inherited(&tickets.inherited) && tickets.inherited.recording == recording)
        return &tickets.inherited;
    return NULL;
}

static void issue(struct pz_ticket *ticket, uint64_t recording)
{
    *ticket = (struct pz_ticket){.recording = recording, .issuer = getpid(), .key = "-"};
    uint64_t random[3] = {(uint64_t)pz_system_wall_ns()};
    if (getrandom(random, sizeof random, GRND_NONBLOCK) == sizeof random)
        pz_set_text(ticket->key, "%016" PRIx64 "%016" PRIx64, random[1], random[2]);
    pz_set_text(ticket->name, "%016" PRIx64, random[0]);
}

struct pz_ticket *pz_ticket_for(const char *directory, const char *run_id)
{
    const struct pz_ticket *held = pz_ticket_held(directory, run_id);
    if (held)
        tickets.own = *held;
    else
        issue(&tickets.own, hash_recording(directory, run_id));
    return &tickets.own;
}

const char *pz_ticket_text(void)
{
    const struct pz_ticket *ticket = &tickets.own;
    if (!ticket->issuer)
        return "";
    pz_set_text(tickets.text, "%" PRIx64 ":%d:%d:%s:%s", ticket->recording, ticket->issuer,
                ticket->is_claimed, ticket->name, ticket->key);
    return tickets.text;
}

void pz_ticket_export(const char *directory, const char *run_id)
{
    bool is_inherited = pz_ticket_held(directory, run_id) != NULL;
    pz_ticket_for(directory, run_id);
    if (!is_inherited)
        setenv(PZ_TICKET_VARIABLE, pz_ticket_text(), true);
}

void pz_ticket_forget(void) { tickets.own = (struct pz_ticket){0}; }
