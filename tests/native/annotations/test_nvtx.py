"""NVTX's ranges, from programs that are built on NVIDIA's header and package alone."""

import os
import textwrap

from annotated import (
    annotated,
    annotated_script,
    has_only_wall_time,
    needs_nvtx_header,
    place_of,
    tags_of,
    with_nvtx_header,
)
from helpers import MS, needs, outline, python, row, rows, warnings_of

import perfzone as pz

START = """
#include <assert.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SIZE NVTX_EVENT_ATTRIB_STRUCT_SIZE
#define EVENT(...) &(nvtxEventAttributes_t){NVTX_VERSION, SIZE, __VA_ARGS__}
#define ASCII(text) .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = text
"""


def c_program(source, *flags):
    return with_nvtx_header(START + textwrap.dedent(source), *flags, link=False)


@needs_nvtx_header
def test_every_kind_of_message_payload_and_category():
    source = r"""
    #define PAYLOAD(type, field, value) nvtxRangePushEx(EVENT(ASCII("payload"), \
        .payloadType = NVTX_PAYLOAD_TYPE_##type, .payload.field = value)), nvtxRangePop()
    int main(void)
    {
        char reused[] = "first";
        assert(nvtxRangePushA(reused) == 0);
        reused[0] = 'F';
        assert(nvtxRangePushA(reused) == 1);
        assert(nvtxRangePushW(L"w\u00efde \U0001F600") == 2);
        usleep(20000);
        assert(nvtxRangePop() == 2 && nvtxRangePop() == 1 && nvtxRangePop() == 0);

        nvtxDomainHandle_t io = nvtxDomainCreateW(L"io");
        nvtxNameCategoryA(1, "default's"), nvtxDomainNameCategoryW(io, 1, L"io's");
        nvtxStringHandle_t name = nvtxDomainRegisterStringA(io, "read");
        nvtxDomainRangePushEx(io, EVENT(.category = 1, .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                        .message.registered = name));
        nvtxDomainMarkEx(io, EVENT(ASCII("mark")));
        nvtxDomainRangePop(nvtxDomainCreateA("io"));
        nvtxDomainDestroy(io);
        nvtxRangeEnd(nvtxRangeStartEx(EVENT(.category = 1, ASCII("started"))));
        nvtxRangeEnd(nvtxRangeStartW(L"wide start")), nvtxMarkW(L"wide mark");
        nvtxRangePushEx(NULL), nvtxRangePop();

        PAYLOAD(UNSIGNED_INT64, ullValue, 1ull << 40), PAYLOAD(INT64, llValue, -2);
        PAYLOAD(UNSIGNED_INT32, uiValue, ~0u), PAYLOAD(INT32, iValue, -4);
        PAYLOAD(DOUBLE, dValue, 0.5), PAYLOAD(FLOAT, fValue, 1.5f);
    }
    """
    rec = annotated(c_program(source))
    assert outline(rec)[2:9] == [
        "first/First/wïde 😀",
        *("read", "read/mark", "started", "wide start", "wide mark", "(unnamed)"),
    ]
    assert row(rec, "wïde 😀")["duration_ns"] >= 20 * MS
    assert tags_of(row(rec, "read")) == {"domain": "io", "category": "io's"}
    assert tags_of(row(rec, "mark")) == {"domain": "io", "mark": True}
    assert tags_of(row(rec, "started")) == {"category": "default's"}
    payloads = [tags_of(call)["payload"] for call in rows(rec, "payload")]
    assert payloads == [2**40, -2, 2**32 - 1, -4, 0.5, 1.5]
    assert warnings_of(rec) == []


@needs_nvtx_header
def test_each_domain_has_its_own_stack():
    source = """
    int main(void)
    {
        nvtxDomainHandle_t other = nvtxDomainCreateA("other");
        assert(nvtxDomainRangePushEx(other, EVENT(.category = 7, ASCII("outer"))) == 0);
        assert(nvtxRangePushA("default") == 0);
        assert(nvtxDomainRangePushEx(other, EVENT(ASCII("straddles"))) == 1);
        assert(nvtxRangePop() == 0 && nvtxRangePop() < 0);
        usleep(20000);
        assert(nvtxDomainRangePop(other) == 1);
        nvtxMarkA("still in outer");
        assert(nvtxDomainRangePop(other) == 0);
    }
    """
    rec = annotated(c_program(source))
    assert outline(rec)[2:] == ["outer/default/straddles", "outer/still in outer"]
    assert has_only_wall_time(row(rec, "straddles"))
    assert row(rec, "straddles")["duration_ns"] >= 20 * MS
    assert tags_of(row(rec, "outer")) == {"domain": "other", "category": 7}
    (warning,) = warnings_of(rec)
    assert "a pop found no range" in warning


@needs_nvtx_header
def test_a_thread_is_named_by_itself_or_by_another():
    source = """
    static pthread_barrier_t turn;
    static long worker;
    static void *work(void *unused)
    {
        nvtxMarkA("before"), worker = syscall(SYS_gettid);
        pthread_barrier_wait(&turn), pthread_barrier_wait(&turn);
        nvtxMarkA("worker");
        return unused;
    }
    int main(void)
    {
        pthread_t thread;
        nvtxNameOsThreadW(syscall(SYS_gettid), L"chief"), nvtxMarkA("main");
        pthread_barrier_init(&turn, NULL, 2), pthread_create(&thread, NULL, work, NULL);
        pthread_barrier_wait(&turn);
        nvtxNameOsThreadA(worker, "helper");
        pthread_barrier_wait(&turn), pthread_join(thread, NULL);
    }
    """
    rec = annotated(c_program(source))
    assert [row(rec, name)["thread"] for name in ("main", "worker")] == ["chief", "helper"]


@needs_nvtx_header
def test_a_plugin_with_its_own_loader_may_be_unloaded_while_its_range_is_open():
    plugin = 'int enter(void) { return nvtxRangePushA("plugin"); }'
    os.rename(c_program(plugin, "-shared", "-fPIC"), "plugin.so")
    source = """
    int main(void)
    {
        for (int level = 0; level < 2; level++) {
            void *plugin = dlopen("./plugin.so", RTLD_NOW);
            assert(((int (*)(void))dlsym(plugin, "enter"))() == level);
            dlclose(plugin);
        }
        assert(nvtxRangePop() == 1 && nvtxRangePop() == 0);
    }
    """
    rec = annotated(c_program(source))
    assert outline(rec) == ["plugin", "plugin/plugin"]
    assert {call["status"] for call in rows(rec)} == {"ok"}


@needs_nvtx_header
def test_the_cpp_classes_nest_with_the_programs_own_zones():
    source = """
    #include <nvtx3/nvtx3.hpp>
    #include <perfzone.h>
    struct solver { static constexpr char const *name = "solver"; };
    void solve()
    {
        NVTX3_FUNC_RANGE_IN(solver);
        PZ_ZONE("zone");
        nvtx3::scoped_range scoped{"scoped", nvtx3::payload{3}};
        nvtx3::unique_range first{"unique"}, moved{std::move(first)};
    }
    int main() { solve(); }
    """
    rec = annotated(with_nvtx_header(source, name="program.cpp"))
    assert outline(rec)[-1] == "solve/zone/scoped/unique"
    assert list(map(tags_of, rows(rec))) == [{"domain": "solver"}, {}, {"payload": 3}, {}]
    assert warnings_of(rec) == []


@needs("nvtx")
def test_the_nvtx_package():
    rec = annotated_script("""\
    import asyncio, nvtx
    @nvtx.annotate(domain="library", category="math")
    def solve():
        nvtx.mark("mark", payload=[1, 2])
    async def serve(name, turns):
        with nvtx.annotate(name):
            for _ in range(turns):
                await asyncio.sleep(0)
    async def main():
        await asyncio.gather(serve("short", 1), serve("long", 3))
    with nvtx.annotate("outer", color="red", payload=2.5):
        solve()
        nvtx.end_range(nvtx.start_range("started"))
    asyncio.run(main())
    """)
    paths = ["outer", "outer/solve", "outer/solve/mark", "outer/started", "short", "long"]
    assert outline(rec) == paths
    assert tags_of(row(rec, "outer")) == {"payload": 2.5}
    assert tags_of(row(rec, "solve")) == {"domain": "library", "category": "math"}
    short, long = (call["start_ns"] + call["duration_ns"] for call in rows(rec)[-2:])
    assert short < long
    assert (place_of(rec, "outer"), place_of(rec, "long")) == ("program.py:11", "program.py:6")
    assert warnings_of(rec) == []


@needs("nvtx")
def test_a_block_is_in_time_unless_the_package_has_been_used():
    source = """
    import nvtx
    {before}
    with pz.record("{name}", annotations=True), nvtx.annotate("range"):
        pass
    """
    python(source.format(before="", name="early"))
    assert (outline(pz.load("early")), warnings_of(pz.load("early"))) == (["range"], [])
    assert "used before" in python(source.format(before="nvtx.mark()", name="late")).stderr
    assert any("recorded nothing" in warning for warning in warnings_of(pz.load("late")))
