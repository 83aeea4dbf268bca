/* Numbers in as few bytes as they need: LEB128, which Protocol Buffers calls a varint. */
#ifndef PZ_VARINT_H
#define PZ_VARINT_H

#include "support/bytes.h"

enum { PZ_MAX_VARINT_BYTES = 10 };

/* Returns how many bytes it wrote. */
static inline size_t pz_encode_varint(uint8_t *into, uint64_t number)
{
    size_t size = 0;
    for (; number >= 0x80; number >>= 7)
        into[size++] = (uint8_t)(number | 0x80);
    into[size++] = (uint8_t)number;
    return size;
}

static inline void pz_add_varint(struct pz_bytes *bytes, uint64_t number)
{
    uint8_t *into = pz_vector_extend(&bytes->held, 1, PZ_MAX_VARINT_BYTES);
    if (into)
        bytes->held.count -= PZ_MAX_VARINT_BYTES - pz_encode_varint(into, number);
    else
        bytes->failed = true;
}

/* A cursor over bytes that may be damaged. Once it is, it is at its end, and gives only zeros. */
struct pz_varints {
    const uint8_t *at, *end;
    bool is_damaged;
};

static inline void pz_varints_fail(struct pz_varints *from)
{
    from->at = from->end;
    from->is_damaged = true;
}

static inline uint64_t pz_take_varint(struct pz_varints *from)
{
    uint64_t number = 0;
    for (unsigned shift = 0; from->at < from->end && shift < 64; shift += 7) {
        uint8_t byte = *from->at++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (pz_likely(byte < 0x80))
            return number;
    }
    pz_varints_fail(from);
    return 0;
}

/* A *field* is a size and then so many bytes. */
static inline void pz_add_field(struct pz_bytes *bytes, const void *from, size_t size)
{
    pz_add_varint(bytes, size);
    pz_add_bytes(bytes, from, size);
}

static inline struct pz_varints pz_take_field(struct pz_varints *from)
{
    uint64_t size = pz_take_varint(from);
    if (size > (size_t)(from->end - from->at)) {
        pz_varints_fail(from);
        size = 0;
    }
    from->at += size;
    return (struct pz_varints){from->at - size, from->at, from->is_damaged};
}

#endif
