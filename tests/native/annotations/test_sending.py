"""Zones that go out as NVTX ranges, to a tool that prints them."""

import pytest
from annotated import include_flag, needs_nvtx_header
from helpers import (
    compiled,
    needs,
    outline,
    perfzone,
    python,
    row,
    run,
    script,
    support_program,
    warnings_of,
)

import perfzone as pz

SENDING = {"PERFZONE_OUTPUT": "rec", "PERFZONE_NVTX": "1"}
ZONE = "with pz.zone('zone'): pass"


def with_tool():
    tool = support_program("nvtx_tool.c", include_flag("nvidia.nvtx"), "-shared", "-fPIC")
    return {"NVTX_INJECTION64_PATH": str(tool)}


def sent_by(source):
    return python(source, env=SENDING | with_tool()).stdout.split()


@needs_nvtx_header
@pytest.mark.parametrize("kind", [{}, {"TOOL_HAS_NO_DOMAINS": "1"}], ids=["domains", "plain"])
def test_the_zones_of_a_c_program_are_sent_and_still_recorded(kind):
    source = """
    #include <perfzone.h>
    #include <pthread.h>
    static void *work(void *unused) { return pz_begin("never ends"), unused; }
    int main(void)
    {
        pthread_t thread;
        PZ_ZONE("main");
        { PZ_ZONE("inner"); }
        { PZ_ZONE("unchosen"); }
        pthread_create(&thread, NULL, work, NULL), pthread_join(thread, NULL);
    }
    """
    arguments = ("--nvtx", "--only", "*n*r*,main", "-o", "rec", "--", compiled(source))
    sent = perfzone("run", *arguments, env=with_tool() | kind).stdout.splitlines()
    assert sent == ["+main", "+inner", "-", "+never ends", "-", "-"]
    assert outline(pz.load("rec")) == ["main", "main/inner", "never ends"]
    assert row(pz.load("rec"), "inner")["task-clock"] is not None


@needs_nvtx_header
def test_each_step_of_a_suspended_call_is_a_range():
    sent = sent_by("""
    import asyncio
    @pz.zone("generator")
    def generate():
        yield
    async def work(name):
        with pz.zone(name):
            await asyncio.sleep(0)
    async def main():
        await asyncio.gather(work("a"), work("b"))
    with pz.zone("outer"):
        list(generate())
        asyncio.run(main())
    """)
    assert " ".join(sent) == "+outer +generator - +generator - +a - +b - +a - +b - -"


@needs_nvtx_header
def test_pushes_and_pops_balance_whatever_happens_to_the_calls():
    sent = sent_by("""
    def unmarked():
        with pz.zone("parked"):
            yield
    generator = unmarked()
    with pz.zone("outer"):
        next(generator)
    next(generator, None)
    with pz.zone("on"):
        pz.set_enabled(False)
        with pz.zone("off"):
            pz.set_enabled(True)
        if not os.fork():
            sys.exit()
        os.wait()
    with pz.zone("fails"):
        sys.exit()
    """)
    assert " ".join(sent) == "+outer +parked - - +on - +fails -"


@needs_nvtx_header
def test_only_the_recording_that_asks_sends():
    source = """
    with pz.record(nvtx=True):
        left_open = pz.zone("sent")
        left_open.__enter__()
    with pz.record(), pz.zone("unsent"):
        pass
    """
    assert python(source, env=with_tool()).stdout.split() == ["+sent", "-"]


@needs("ittapi")
@needs_nvtx_header
def test_itts_tasks_pass_through_to_the_tool():
    program = script("import ittapi\nwith ittapi.task('task'): pass")
    result = perfzone("run", "--annotations", "--nvtx", program, env=with_tool())
    assert result.stdout.split() == ["+task", "-"]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({}, "names no tool"),
        ({"NVTX_INJECTION64_PATH": "/missing.so"}, "/missing.so"),
        ({"PERFZONE_ANNOTATIONS": "1"}, "perfzone's own"),
    ],
)
def test_with_no_other_tool_there_is_one_warning_and_no_loop(variables, cause):
    python(f"{ZONE}\n{ZONE}", env=SENDING | variables)
    assert outline(pz.load("rec")) == ["zone", "zone"]
    (warning,) = (text for text in warnings_of(pz.load("rec")) if "no zone is sent" in text)
    assert cause in warning


def test_the_variable_alone_says_that_it_needs_a_recording():
    program = compiled('#include <perfzone.h>\nint main(void) { PZ_ZONE("zone"); }')
    under_tool = {"PERFZONE_NVTX": "1", "NVTX_INJECTION64_PATH": "/tool.so"}
    assert "set PERFZONE_OUTPUT" in run([program], env=under_tool).stderr
    assert "set PERFZONE_OUTPUT" in python(ZONE, env=under_tool).stderr
    assert "set PERFZONE_OUTPUT" not in perfzone("run", "--", program, env=under_tool).stderr
