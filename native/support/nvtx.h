/* The part of NVTX's binary interface, version 3, that perfzone uses as a tool and as a client.
 *
 * A client loads the library that NVTX_INJECTION64_PATH names, and calls its entry point. The tool
 * then asks for the client's tables, each a list of places, and stores its functions there.
 */
#ifndef PZ_NVTX_H
#define PZ_NVTX_H

#include <stddef.h>
#include <stdint.h>

#define PZ_NVTX_VARIABLE "NVTX_INJECTION64_PATH"
#define PZ_NVTX_ENTRY_POINT "InitializeInjectionNvtx2"

/* Only perfzone's own tool exports this. */
#define PZ_NVTX_OWN_SYMBOL "pz_private_receives_nvtx"

enum { PZ_NVTX_VERSION = 3 };

/* The entry point returns 0 if it fails. Its argument gives an interface by its number, or NULL. */
typedef const void *pz_nvtx_get_interface(uint32_t number);
typedef int pz_nvtx_entry_point(pz_nvtx_get_interface *get_interface);

enum { PZ_NVTX_CALLBACKS = 1, PZ_NVTX_VERSION_INFO = 3 };

struct pz_nvtx_callbacks {
    size_t size;
    /* Returns 0 for an unknown module. The table has `count` places, of which any may be NULL. */
    int (*get_table)(int module, void ****table, unsigned *count);
};

struct pz_nvtx_version_info {
    size_t size;
    uint32_t version;
    uint32_t reserved;
    void (*set_tool_version)(uint32_t version);
};

/* The second has the functions that take a domain. The others name devices and the like. */
enum { PZ_NVTX_CORE = 1, PZ_NVTX_CORE2 = 5, PZ_NVTX_LAST_MODULE = 6 };

/* A function's place in its table. A takes a string, W a wide one, and EX a pz_nvtx_event. */
enum {
    PZ_NVTX_MARK_EX = 1,
    PZ_NVTX_MARK_A,
    PZ_NVTX_MARK_W,
    PZ_NVTX_START_EX,
    PZ_NVTX_START_A,
    PZ_NVTX_START_W,
    PZ_NVTX_END,
    PZ_NVTX_PUSH_EX,
    PZ_NVTX_PUSH_A,
    PZ_NVTX_PUSH_W,
    PZ_NVTX_POP,
    PZ_NVTX_NAME_CATEGORY_A,
    PZ_NVTX_NAME_CATEGORY_W,
    PZ_NVTX_NAME_THREAD_A,
    PZ_NVTX_NAME_THREAD_W,
};

enum {
    PZ_NVTX_DOMAIN_MARK = 1,
    PZ_NVTX_DOMAIN_START,
    PZ_NVTX_DOMAIN_END,
    PZ_NVTX_DOMAIN_PUSH,
    PZ_NVTX_DOMAIN_POP,
    PZ_NVTX_DOMAIN_NAME_CATEGORY_A = 8,
    PZ_NVTX_DOMAIN_NAME_CATEGORY_W,
    PZ_NVTX_DOMAIN_REGISTER_A,
    PZ_NVTX_DOMAIN_REGISTER_W,
    PZ_NVTX_DOMAIN_CREATE_A,
    PZ_NVTX_DOMAIN_CREATE_W,
};

/* No module has more places than this. */
enum { PZ_NVTX_PLACES = 16 };

enum { PZ_NVTX_STRING = 1, PZ_NVTX_WIDE_STRING, PZ_NVTX_REGISTERED_STRING };

enum {
    PZ_NVTX_UINT64 = 1,
    PZ_NVTX_INT64,
    PZ_NVTX_DOUBLE,
    PZ_NVTX_UINT32,
    PZ_NVTX_INT32,
    PZ_NVTX_FLOAT,
};

/* NVTX's nvtxEventAttributes_t. */
struct pz_nvtx_event {
    uint16_t version;
    uint16_t size;
    uint32_t category; /* 0 for none */
    int32_t color_type;
    uint32_t color;
    int32_t payload_type;
    int32_t reserved;
    uint64_t payload; /* A value of 32 bits is in the low half. */
    int32_t message_type;
    const void *message;
};

#endif
