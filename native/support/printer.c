/* Writes a printer's text. See printer.h. */

#include "support/printer.h"

#include <errno.h>
#include <poll.h>

#include "support/system.h"

void pz_printer_flush(struct pz_printer *printer)
{
    if (printer->text.failed && !printer->failure)
        printer->failure = ENOMEM;
    if (printer->fd < 0)
        return;
    struct pz_vector *held = &printer->text.held;
    for (size_t done = 0; done < held->count && !printer->failure;) {
        ssize_t written =
            pz_system_write(printer->fd, (char *)held->items + done, held->count - done);
        if (written > 0)
            done += (size_t)written;
        else if (written < 0 && errno == EAGAIN) /* The program has made it non-blocking. */
            poll(&(struct pollfd){printer->fd, .events = POLLOUT}, 1, -1);
        else
            printer->failure = written < 0 ? errno : EIO;
    }
    held->count = 0;
}
