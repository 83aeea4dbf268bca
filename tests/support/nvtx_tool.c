/* An NVTX tool on NVIDIA's header, which prints each push and pop. */
#define NVTX_NO_IMPL
#include <assert.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local int depth;

static int push(const char *name)
{
    dprintf(1, "+%s\n", name);
    return depth++;
}

static int pop(void)
{
    dprintf(1, depth ? "-\n" : "unmatched\n");
    return --depth;
}

static void *create_domain(const char *name) { return strdup(name); }

static void *register_string(const char *domain, const char *text)
{
    assert(!strcmp(domain, "perfzone"));
    return strdup(text);
}

static int push_in(const char *domain, const nvtxEventAttributes_t *event)
{
    assert(!strcmp(domain, "perfzone") && event->size == NVTX_EVENT_ATTRIB_STRUCT_SIZE);
    assert(event->messageType == NVTX_MESSAGE_TYPE_REGISTERED);
    return push((const char *)event->message.registered);
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table)
{
    const NvtxExportTableVersionInfo *info = get_export_table(NVTX_ETID_VERSIONINFO);
    const NvtxExportTableCallbacks *callbacks = get_export_table(NVTX_ETID_CALLBACKS);
    assert(info->struct_size == sizeof *info && callbacks->struct_size == sizeof *callbacks);
    info->SetInjectionNvtxVersion(NVTX_VERSION);
    NvtxFunctionTable table;
    unsigned size;
    for (NvtxCallbackModule module = NVTX_CB_MODULE_CORE; module < NVTX_CB_MODULE_SIZE; module++)
        assert(callbacks->GetModuleFunctionTable(module, &table, &size));

    callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size);
    assert(size == NVTX_CBID_CORE_SIZE);
    *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
    if (getenv("TOOL_HAS_NO_DOMAINS"))
        return 1;
    callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
    *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create_domain;
    *table[NVTX_CBID_CORE2_DomainRegisterStringA] = (NvtxFunctionPointer)register_string;
    *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push_in;
    *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
    return 1;
}
