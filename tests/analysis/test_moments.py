"""The times that --since and --until take, as people type and paste them."""

import time
from datetime import UTC, date, datetime, timedelta

import pytest

from perfzone._base.wall_times import Span, as_ns, iso_time, wall_time
from perfzone.analysis.moments import find_span, parse_moment


@pytest.fixture(autouse=True)
def berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def utc(text):
    return as_ns(datetime.fromisoformat(f"{text}Z"))


AFTERNOON = Span(utc("2026-12-31 12:00"), utc("2026-12-31 14:00"))
NIGHT = Span(utc("2026-12-31 22:30"), utc("2026-12-31 23:30"))  # Midnight is in its middle.


def found(since, until, recorded):
    moments = (None if each is None else parse_moment(each) for each in (since, until))
    return find_span(*moments, recorded)


@pytest.mark.parametrize(
    "given",
    [
        *("14:05", " 14:05:00 ", "2:05pm", "2:05 PM", "13:05Z", "13:05 UTC", "8:05-05:00"),
        *("2026-12-31 14:05", "2026-12-31T14:05:00", "2026-12-31 14:05:00,000", "20261231T1405"),
        *("2026-12-31T13:05:00Z", "2026-12-31t13:05:00z", "2026-12-31T13:05:00.000000000Z"),
        *("2026-12-31 18:35+05:30", "[2026-12-31 14:05:00 +0100]", "2026-12-31 14:05:00 CET"),
        *("2026-12-31 13:05:00 +0000 UTC", "2026-12-31 13:05:00+00", "2026-12-31\u00a014:05"),
        *("31/Dec/2026:13:05:00 +0000", "[31/Dec/2026 14:05:00]", "2026/12/31 14:05:00"),
        *("Thu, 31 Dec 2026 13:05:00 GMT", "Thu Dec 31 13:05:00 UTC 2026"),
        *("1798722300", "@1798722300.0", "1798722300000", "1798722300000000000"),
        *("55m", "55min", "-55m", "55 minutes ago", "3300s", "0h55m", "0.5h 25m", "3300000ms"),
        datetime(2026, 12, 31, 14, 5),
        datetime(2026, 12, 31, 13, 5, tzinfo=UTC),
        timedelta(minutes=55),
    ],
)
def test_every_spelling_is_the_same_time(given):
    assert found(given, None, AFTERNOON) == (utc("2026-12-31 13:05"), AFTERNOON.to_ns)


def test_what_is_printed_can_be_pasted_and_is_not_after_the_call():
    ns = utc("2026-12-31 13:05:30.123999") + 999
    assert (wall_time(ns), iso_time(ns)) == (
        "2026-12-31 14:05:30.123",
        "2026-12-31T13:05:30.123999Z",
    )
    assert found(wall_time(ns), None, AFTERNOON).from_ns == utc("2026-12-31 13:05:30.123")
    assert found(iso_time(ns), None, AFTERNOON).from_ns == ns - 999
    assert found("14:05:30.2", None, AFTERNOON).from_ns == utc("2026-12-31 13:05:30.2")


@pytest.mark.parametrize(
    ("since", "until", "recorded", "span"),
    [
        ("23:50", "00:10", NIGHT, ("2026-12-31 22:50", "2026-12-31 23:10")),
        ("0:10", None, NIGHT, ("2026-12-31 23:10", "2026-12-31 23:30")),
        ("22:00", "02:00", NIGHT, ("2026-12-31 22:30", "2026-12-31 23:30")),
        (date(2027, 1, 1), None, NIGHT, ("2026-12-31 23:00", "2026-12-31 23:30")),
        ("00:30", "23:59", AFTERNOON, ("2026-12-31 12:00", "2026-12-31 14:00")),
        ("2d", "1h", AFTERNOON, ("2026-12-31 12:00", "2026-12-31 13:00")),
        (None, "now", AFTERNOON, ("2026-12-31 12:00", "2026-12-31 14:00")),
    ],
)
def test_a_time_of_day_is_on_the_recordings_day(since, until, recorded, span):
    assert found(since, until, recorded) == tuple(map(utc, span))


def test_a_time_that_a_recording_has_twice_is_the_last():
    days = Span(utc("2026-12-28 00:00"), utc("2026-12-31 13:07"))
    assert found("14:05", "14:10", days) == (utc("2026-12-31 13:05"), days.to_ns)
    assert found("15:00", "15:10", days) == (utc("2026-12-30 14:00"), utc("2026-12-30 14:10"))
    assert found("15:00", "2026-12-29 16:00", days).from_ns == utc("2026-12-29 14:00")
    clocks_go_back = Span(utc("2026-10-25 00:00"), utc("2026-10-25 02:00"))
    assert found("02:30", None, clocks_go_back).from_ns == utc("2026-10-25 01:30")


@pytest.mark.parametrize(
    ("since", "until", "words"),
    [
        (
            "16:00",
            None,
            r"16:00:00.000\) is after .* covers 2026-12-31 13:00:00.000 to 15:00:00.000",
        ),
        (None, "2026-12-30", "is before the recording, which covers"),
        ("14:10", "14:05", "is not before --until"),
        ("5m", "10m", "is not before --until"),
        ("0001-01-01", None, "too far from any recording"),
        *((text, None, "is not a time") for text in ("", "10", "1405", "25:00", "2026-02-30")),
        *((text, None, "is not a time") for text in ("01/02/2026 14:05", "14:05 XYZ", "10x")),
        *((text, None, "is not a time") for text in ("1.2.3m", "9" * 30 + "d", "soon")),
    ],
)
def test_a_mistake_is_named(since, until, words):
    with pytest.raises(ValueError, match=words):
        found(since, until, AFTERNOON)


def test_a_number_is_no_time():
    with pytest.raises(TypeError, match="a str, a datetime or a timedelta, not int"):
        parse_moment(600)


def test_a_day_can_be_given_by_its_name(monkeypatch):
    class Thursday(date):
        @classmethod
        def today(cls):
            return date(2026, 12, 31)

    monkeypatch.setattr("perfzone.analysis.moments.date", Thursday)
    days = {
        **dict.fromkeys(("03:12 last Tuesday", "last tuesday at 3:12am", "Tue, 03:12"), 29),
        "yesterday 03:12": 30,
        "today 03:12": 31,
        "thursday 03:12": 31,
        "last thu 03:12": 24,
    }
    for given, day in days.items():
        assert parse_moment(given) == datetime(2026, 12, day, 3, 12)
    assert parse_moment("yesterday") == datetime(2026, 12, 30)
    with pytest.raises(ValueError, match="is not a time"):
        parse_moment("tuesday 10m")
