"""What a recording keeps when its process ends without stopping it."""

import signal

import pytest
from helpers import flat, perfzone, recorded, rows, script, warnings_of

import perfzone as pz

ENDINGS = {
    "os._exit(7)": 7,
    "os.kill(os.getpid(), 9)": -signal.SIGKILL,
    "os.abort()": -signal.SIGABRT,
    "__import__('ctypes').string_at(8)": -signal.SIGSEGV,
    "os.execv('/bin/true', ['true'])": 0,
}


@pytest.mark.parametrize(("ending", "status"), ENDINGS.items())
def test_a_sudden_end_loses_no_call_and_shows_where_it_came(ending, status):
    program = script(f"""
        import resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with pz.zone("main"):
            for number in range(1000):
                with pz.zone("step", number=number):
                    pass
            with pz.zone("last", number=1000):
                {ending}
    """)
    report = perfzone("run", "-o", "rec", program, status=status).stderr
    assert "ended inside main > last" in report
    main, *steps, last = rows(pz.load("rec"))
    assert [(call["status"], call["tag.number"]) for call in steps] == [
        ("ok", number) for number in range(1000)
    ]
    for call in (main, last):
        assert call["status"] == "unfinished"
        assert call["duration_ns"] is call["page-faults"] is call["self_ns"] is None
    assert last["tag.number"] == 1000


def test_finished_calls_under_an_unfinished_one_of_their_name_keep_their_total():
    rec = recorded("""
        with pz.zone("visit"):
            with pz.zone("visit"):
                time.sleep(0.01)
            os._exit(0)
    """)
    visit = flat(rec)["visit"]
    assert (visit["calls"], visit["unfinished"], visit["share"]) == (1, 1, 1)
    assert visit["total_ns"] == rows(rec)[1]["duration_ns"]
    (outer,) = rec.report().as_dict()["zones"]
    assert outer["total_ns"] is outer["p50_ns"] is None
    assert outer["counters"]["page-faults"]["status"] == "missing"


def test_a_crash_with_buffered_writes_says_that_calls_may_be_missing():
    rec = recorded(
        """
        for _ in range(10_000):
            with pz.zone("x"):
                pass
        os._exit(0)
        """,
        env={"PERFZONE_WRITE": "buffered"},
    )
    assert 0 < len(rec.calls()) <= 10_000
    assert "its last calls may be missing" in warnings_of(rec)[0]
