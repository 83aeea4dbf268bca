/* Formats the message of an error. */

#include "support/error.h"

#include <stdarg.h>
#include <stdio.h>

bool pz_refuse(struct pz_error *error, int number, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->number = number;
    return false;
}
