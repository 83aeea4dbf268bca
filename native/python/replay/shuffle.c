/* Transposes the bytes of 64-bit words. See shuffle.h. */

#include "python/replay/shuffle.h"

enum { WORD_BYTES = 8 };

typedef void transposer(char *restrict to, const char *restrict from, size_t words);

static void shuffle(char *restrict to, const char *restrict from, size_t words)
{
    for (size_t byte = 0; byte < WORD_BYTES; byte++)
        for (size_t word = 0; word < words; word++)
            to[byte * words + word] = from[word * WORD_BYTES + byte];
}

static void unshuffle(char *restrict to, const char *restrict from, size_t words)
{
    for (size_t word = 0; word < words; word++)
        for (size_t byte = 0; byte < WORD_BYTES; byte++)
            to[word * WORD_BYTES + byte] = from[byte * words + word];
}

/* Any bytes after the last whole word stay where they are. */
static PyObject *transposed(PyObject *given, transposer *transpose)
{
    Py_buffer from;
    if (PyObject_GetBuffer(given, &from, PyBUF_SIMPLE) < 0)
        return NULL;
    PyObject *result = PyBytes_FromStringAndSize(NULL, from.len);
    if (result && from.len) {
        char *to = PyBytes_AS_STRING(result);
        size_t words = (size_t)from.len / WORD_BYTES;
        size_t done = words * WORD_BYTES;
        transpose(to, from.buf, words);
        memcpy(to + done, (const char *)from.buf + done, (size_t)from.len - done);
    }
    PyBuffer_Release(&from);
    return result;
}

PyObject *pz_py_shuffle(PyObject *Py_UNUSED(module), PyObject *words)
{
    return transposed(words, shuffle);
}

PyObject *pz_py_unshuffle(PyObject *Py_UNUSED(module), PyObject *shuffled)
{
    return transposed(shuffled, unshuffle);
}
