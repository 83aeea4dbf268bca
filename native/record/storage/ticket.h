/* What the processes of one run know of their recording, and nobody else does. The process that
 * begins the run issues a ticket, and its descendants inherit it by fork or in the environment.
 * Every function needs the lock. */
#ifndef PZ_RECORD_TICKET_H
#define PZ_RECORD_TICKET_H

#include <stdbool.h>
#include <stdint.h>

struct pz_ticket {
    uint64_t recording; /* a hash of the directory's path and the run id */
    int issuer;         /* a process id */
    int is_claimed;     /* 1 once the directory has been made, so that its removal can be noticed */
    char name[17];      /* random, and may be seen in the names of files */
    char key[33];       /* random and secret; "-" if the system had no random bytes to give */
};

/* The ticket for that recording, which is issued now if this process has not inherited one. */
struct pz_ticket *pz_ticket_for(const char *directory, const char *run_id);

/* The same, but NULL rather than a new ticket. */
const struct pz_ticket *pz_ticket_held(const char *directory, const char *run_id);

/* The value of PZ_TICKET_VARIABLE that passes on the last result of pz_ticket_for. */
const char *pz_ticket_text(void);

/* Puts the ticket for that recording in the environment, which is safe only before threads run. */
void pz_ticket_export(const char *directory, const char *run_id);

void pz_ticket_forget(void);

#endif
