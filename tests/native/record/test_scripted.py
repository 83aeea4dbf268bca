"""The recorder, with its clocks replaced by ones that misbehave."""

import pytest
from helpers import rows, run, with_recorder

import perfzone as pz

# It builds the whole recorder afresh, and no Python runs in it.
pytestmark = [pytest.mark.extras, pytest.mark.unsanitized]

PROGRAM = """
    #include <perfzone.h>
    #include <stdbool.h>
    #include <stdlib.h>

    static int64_t now_ns = 1000000000, tick_offset = INT64_C(1) << 50, clock_offset;

    uint64_t pz_system_ticks(void) { return (uint64_t)((now_ns += 5) * 3 + tick_offset); }
    int64_t __wrap_pz_system_monotonic_ns(void) { return (now_ns += 5) + clock_offset; }
    bool __wrap_pz_system_trusts_ticks(void) { return atoi(getenv("TRUSTED")); }

    int main(void)
    {
        for (int at = 0; at < 3000; at++) {
            PZ_ZONE("call");
            now_ns += 10000;
            if (at % 500 == 250) {
                tick_offset += atoll(getenv("TICK_JUMP"));
                clock_offset += atoll(getenv("CLOCK_JUMP"));
            }
        }
    }
"""


def test_no_clock_gives_a_negative_or_absurd_duration():
    wrapped = (f"-Wl,--wrap=pz_system_{name}" for name in ("monotonic_ns", "trusts_ticks"))
    program = with_recorder(PROGRAM, "-DPZ_SCRIPTED_TICKS", *wrapped)
    cases = [(1, jump, 0) for jump in (0, -(10**12), 10**13, -20_000)] + [(0, 10**13, 0)]
    for number, (trusted, tick_jump, clock_jump) in enumerate([*cases, (0, 0, -(10**5))]):
        script = {"TRUSTED": trusted, "TICK_JUMP": tick_jump, "CLOCK_JUMP": clock_jump}
        options = {"PERFZONE_OUTPUT": f"rec{number}", "PERFZONE_EVENTS": "none", **script}
        run([program], env={key: str(value) for key, value in options.items()})
        rec = pz.load(f"rec{number}")
        clock = rec.report().as_dict()["processes"][0]["clock"]
        assert (clock == "clock_gettime") == (not trusted)

        durations = [call["duration_ns"] for call in rows(rec)]
        assert len(durations) == 3000
        assert all(0 <= duration < 20_000 for duration in durations), script
        wrong = sum(abs(duration - 10_000) > 200 for duration in durations)
        if clock_jump:
            assert wrong <= 70, script
        else:
            assert wrong <= (12 if tick_jump == -20_000 else 0), script


STOLEN = """
    #include <perfzone.h>
    #include <stdbool.h>

    static int64_t now_ns = 1000000000, stolen_ns;

    int64_t __wrap_pz_system_monotonic_ns(void) { return now_ns += 5; }
    int64_t __wrap_pz_system_thread_cpu_ns(void) { return now_ns - stolen_ns; }
    bool __wrap_pz_system_trusts_ticks(void) { return true; }
    uint64_t pz_system_ticks(void) { return (uint64_t)(now_ns += 5) * 3; }

    static void steal(int64_t ns)
    {
        now_ns += ns;
        stolen_ns += ns;
    }

    int main(void)
    {
        for (int at = 0; at < 300; at++) {
            steal(20000);
            PZ_ZONE("call");
            steal(2000000);
        }
    }
"""


def test_time_stolen_just_before_a_call_does_not_hide_what_is_stolen_in_it():
    clocks = ("monotonic_ns", "thread_cpu_ns", "trusts_ticks")
    wrapped = (f"-Wl,--wrap=pz_system_{name}" for name in clocks)
    run([with_recorder(STOLEN, "-DPZ_SCRIPTED_TICKS", *wrapped)], env={"PERFZONE_OUTPUT": "rec"})
    calls = rows(pz.load("rec"))
    assert len(calls) == 300
    assert max(call["task-clock"] for call in calls) < 20_000
