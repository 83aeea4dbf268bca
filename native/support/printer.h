/* Text on its way to a descriptor. It is written without stdio, whose buffers are the program's,
 * and neither a closed pipe nor `ulimit -f` raises a signal. */
#ifndef PZ_PRINTER_H
#define PZ_PRINTER_H

#include "support/bytes.h"

/* Set `fd`, and leave the rest zero. At the end, flush it and free `text.held`. */
struct pz_printer {
    int fd; /* or -1, to keep all the text */
    struct pz_bytes text;
    int failure; /* the errno that ended writing, or 0 */
};

void pz_printer_flush(struct pz_printer *printer);

/* Flushes if there is enough text to be worth a system call. */
static inline void pz_printer_drain(struct pz_printer *printer)
{
    if (printer->text.held.count >= 1 << 16)
        pz_printer_flush(printer);
}

#endif
