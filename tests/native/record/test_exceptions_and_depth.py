"""The stack of open zones under exceptions, interrupts and deep recursion."""

import time

import pytest
from helpers import MS, flat, outline, perfzone, recorded, rows, script, warnings_of

import perfzone as pz


@pytest.mark.parametrize("kind", [ValueError, KeyboardInterrupt, SystemExit])
def test_an_exception_closes_every_zone_it_crosses(kind):
    error = kind("why")

    @pz.zone("decorated")
    def fail():
        with pz.zone("inner"):
            raise error

    with pz.record() as rec, pz.zone("catcher"):
        with pytest.raises(kind) as raised, pz.zone("outer"):
            fail()
        with pz.zone("next"):
            pass
    assert raised.value is error
    assert error.__context__ is None
    assert outline(rec)[-2:] == ["catcher/outer/decorated/inner", "catcher/next"]
    failed = ("error", kind.__name__)
    outcomes = [(call["status"], call["error"]) for call in rows(rec)]
    assert outcomes == [("ok", None), failed, failed, failed, ("ok", None)]


def test_interrupts_at_any_moment_leave_no_zone_open():
    rec = recorded("""
        import signal
        @pz.zone
        def work():
            time.monotonic()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for at in range(2000):
            try:
                signal.setitimer(signal.ITIMER_REAL, 2e-5 + at * 1e-8)
                while True:
                    work()
            except KeyboardInterrupt:
                pass
    """)
    (work,) = rec.report().as_dict()["zones"]
    assert (work["unfinished"], work["children"]) == (0, [])
    assert work["errors"] > 0
    assert not warnings_of(rec)


@pytest.mark.parametrize("depth", [11, 200])
def test_recursion_is_counted_once_in_flat_totals(depth):
    @pz.zone("even")
    def even(left):
        with pz.zone("odd"):
            even(left - 1) if left > 1 else time.sleep(0.05)

    with pz.record() as rec:
        even(depth)
    for name in ("even", "odd"):
        node, outermost = flat(rec)[name], rows(rec, name)[0]
        assert node["calls"] == depth
        assert node["total_ns"] == outermost["duration_ns"] >= 50 * MS
        assert node["share"] <= 1
        for event, counter in node["counters"].items():
            assert counter["value"] == outermost[event]
    assert sum(node["self_ns"] for node in flat(rec).values()) == flat(rec)["even"]["total_ns"]


@pytest.mark.parametrize("name", ['"down"', 'f"down {left % 5000}"'])
def test_a_depth_of_fifty_thousand_is_harmless(name):
    program = script(f"""
        sys.setrecursionlimit(200_000)
        @pz.zone("call")
        def down(left):
            with pz.zone({name}):
                if left > 1:
                    down(left - 1)
        down(50_000)
    """)
    report = perfzone("run", "-o", "rec", program).stderr
    assert "100,000 calls" in report
    assert max(map(len, report.splitlines())) <= 100
    rec = pz.load("rec")
    calls = rec.calls("call")
    assert calls["depth"].to_pylist() == list(range(0, 100_000, 2))
    assert flat(rec)["call"]["total_ns"] == calls["duration_ns"][0].as_py()
