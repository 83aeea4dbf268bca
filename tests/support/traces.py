"""Exports a recording as a timeline, and reads that back as slices, checking that they nest."""

import collections
from pathlib import Path
from typing import NamedTuple

from helpers import perfzone, strict_json


class Slice(NamedTuple):
    track: str
    name: str
    start_ns: int
    end_ns: int
    args: dict


def exported(rec, format, *options, **how):
    perfzone("export", rec.path, "--format", format, "-o", "exported", *options, **how)
    return Path("exported").read_bytes()


def chrome_slices(rec, *options, **how):
    events = strict_json(exported(rec, "trace", *options, **how))["traceEvents"]
    named = [event for event in events if event["ph"] == "M" and event["name"] == "thread_name"]
    names = {(event["pid"], event["tid"]): event["args"]["name"] for event in named}
    assert len(names) == len(named)
    tracks = collections.defaultdict(list)
    for event in (event for event in events if event["ph"] == "X"):
        track, start = (event["pid"], event["tid"]), round(event["ts"] * 1000)
        end, args = start + round(event["dur"] * 1000), event.get("args", {})
        tracks[track].append(Slice(names[track], event["name"], start, end, args))
    for slices in tracks.values():
        ends = []
        for each in sorted(slices, key=lambda each: (each.start_ns, -each.end_ns)):
            while ends and ends[-1] <= each.start_ns:
                ends.pop()
            assert each.start_ns >= 0
            assert not ends or each.end_ns <= ends[-1], each
            ends.append(each.end_ns)
    return sorted(
        (each for slices in tracks.values() for each in slices), key=lambda each: each[2:4]
    )


def speedscope_slices(rec, *options, **how):
    file, slices = strict_json(exported(rec, "speedscope", *options, **how)), []
    for profile in file["profiles"]:
        if profile["type"] == "sampled":
            continue
        times, stack = [event["at"] for event in profile["events"]], []
        assert times == sorted(times)
        assert (profile["startValue"], profile["endValue"]) == (times[0], times[-1])
        for event in profile["events"]:
            if event["type"] == "O":
                stack.append(event)
                continue
            opened = stack.pop()
            assert opened["frame"] == event["frame"]
            name = file["shared"]["frames"][event["frame"]]["name"]
            slices.append(Slice(profile["name"], name, opened["at"], event["at"], {}))
        assert not stack
    return slices
