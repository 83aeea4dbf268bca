"""A time, a size, a share or a count is written in the same way wherever one is taken."""

import random
from fractions import Fraction

import handmade
import pytest
from helpers import MS, error_line, perfzone

import perfzone as pz
from perfzone._base.units import Dimension, parse_amount, parse_count, parse_share, parse_time
from perfzone.analysis.rules import parse_condition
from perfzone.queries.frames import parse_budget

EVERY_DIMENSION = ~Dimension(0)
TIMES = {
    **dict.fromkeys(["1.5ms", "1.5 MS", "1500us", "1,500\xb5s", "1_500\u03bcS"], 1_500_000),
    **dict.fromkeys(["1.5e6ns", "15E-4s", ".0015s", " 1.500000000000000000000ms "], 1_500_000),
    **dict.fromkeys(["90s", "90.s", "1.5m", "1.5min", "1.5Min", "0.025h"], 90 * 10**9),
}


def recorder_takes(**options):
    try:
        with pz.record(in_memory=True, **options):
            return True
    except ValueError:
        return False


@pytest.mark.parametrize(("text", "ns"), TIMES.items())
def test_every_option_takes_the_same_times(text, ns):
    assert parse_time(text, 1) == parse_budget(text) == parse_condition(f"max < {text}").bound == ns
    assert recorder_takes(skip_start=text)


@pytest.mark.parametrize(
    "text", ["ms", ".s", "-1s", "1,5s", "1,5000s", "1.2.3s", "1 2s", "1e", "1e9999s", "infs", "1y"]
)
def test_every_option_refuses_the_same_times(text):
    assert parse_time(text, 1) is None
    assert not recorder_takes(skip_start=text)
    with pytest.raises(ValueError, match="is not a budget"):
        parse_budget(text)
    with pytest.raises(ValueError, match=r"is not a rule|unknown unit"):
        parse_condition(f"max < {text}")


def test_the_recorder_gets_the_value_as_well_as_the_spelling():
    assert [recorder_takes(max_size=size) for size in ("1,048,576", "1024 kib", "1e0M")] == [
        True
    ] * 3
    assert not any(recorder_takes(max_size=size) for size in ("1048575", "1023K", "1e30G", "1s"))
    assert recorder_takes(counter_sample="1.5k")
    assert recorder_takes(counter_sample="0x10")
    assert not any(recorder_takes(counter_sample=count) for count in ("1.5", "5G", "1m", "0"))
    for skip, calls in {"1ns": 1, "1e0h": 0}.items():
        with pz.record(skip_start=skip) as rec, pz.zone("z"):
            pass
        assert len(rec.calls()) == calls


def test_sizes_shares_rates_and_counts():
    assert parse_condition("tag.bytes <= 4KiB").bound == parse_condition("x < 4kb").bound == 4096
    assert (parse_count("2.5k"), parse_count("1M"), parse_count("1m")) == (2500, 10**6, None)
    assert parse_share("5%") == parse_share("+5 %") == parse_share("5e-2") == 0.05
    assert parse_budget("50FPS") == parse_budget("50 Hz") == parse_budget(20) == 20 * MS
    with pytest.raises(ValueError, match="is not a budget"):
        parse_budget("0fps")


def test_numbers_are_read_exactly_and_other_texts_do_no_harm():
    chance = random.Random(0)
    for _ in range(2000):
        text = f"{chance.randrange(10**10)}.{chance.randrange(10**9)}e{chance.randint(-99, 99)}"
        assert parse_amount(text + "k", EVERY_DIMENSION).value == Fraction(text) * 1000
        noise = "".join(chance.choices("019.,_e+- ms%\xb5\0\ud800", k=chance.randrange(9)))
        amount = parse_amount(noise, EVERY_DIMENSION)
        assert amount is None or (amount.value >= 0 and any(map(str.isdigit, noise)))


def test_flags_take_units_too():
    file = handmade.File()
    thread = file.thread()
    thread.call("long", 1 * MS, 3 * MS)
    thread.call("short", 4 * MS, 5 * MS)
    file.load()
    printed = perfzone("report", "handmade", "--min-ms", "1500us").stdout
    assert ("long" in printed, "short" in printed) == (True, False)
    assert (
        "long"
        in perfzone("export", "handmade", "--zone=long", "--slowest=1k", "--format=csv").stdout
    )
    refused = perfzone(
        "export", "handmade", "--zone=long", "--slowest=20M", "--format=csv", status=2
    )
    assert "not 20000000" in error_line(refused)
    assert "--last" in error_line(perfzone("frames", "handmade", "--last=some", status=2))
