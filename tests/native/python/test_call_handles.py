"""Calls that are begun and ended through a handle, as requests and spans are."""

import asyncio
import threading

from helpers import MS, outline, row, warnings_of

import perfzone as pz
from perfzone import _marks


def begin(name, **tags):
    return _marks.begin(_marks.zone_at(name, "", 0), **tags)


def end_of(call):
    return call["start_ns"] + call["duration_ns"]


def test_a_handle_s_call_nests_and_keeps_the_last_value_of_each_tag():
    with pz.record() as rec:
        handle = begin("outer", first=1, absent=None)
        with pz.zone("inner"):
            handle.tag(first=2, late="inside")
        handle.tag(late="after")
        handle.end(KeyError, last=True)
        handle.end(None, last=False)
    assert outline(rec) == ["outer", "outer/inner"]
    outer = row(rec, "outer")
    tags = {key: value for key, value in outer.items() if key.startswith("tag.")}
    assert tags == {"tag.first": 2, "tag.late": "after", "tag.last": True}
    assert (outer["status"], outer["error"]) == ("error", "KeyError")
    assert "tag.late" not in row(rec, "inner")
    assert not warnings_of(rec)


def test_a_call_may_end_before_those_inside_it_and_all_keep_their_counters():
    with pz.record() as rec:
        handle = begin("outer")
        with pz.zone("inner"):
            handle.end(None, code=200)
            with pz.zone("innermost"):
                pass
        with pz.zone("next"):
            pass
    assert outline(rec) == ["outer", "outer/inner", "outer/inner/innermost", "next"]
    outer, inner = row(rec, "outer"), row(rec, "inner")
    assert outer["tag.code"] == 200
    assert end_of(outer) <= row(rec, "innermost")["start_ns"] <= end_of(inner)
    assert None not in (outer["active_ns"], inner["active_ns"])
    assert not warnings_of(rec)


def test_a_call_may_outlive_the_zone_around_it():
    with pz.record() as rec:
        with pz.zone("around"):
            handle = begin("span")
        handle.end(None, code=1)
    assert (row(rec, "span")["tag.code"], row(rec, "span")["status"]) == (1, "ok")
    assert not warnings_of(rec)


def test_another_task_may_end_a_call():
    async def finish(handle):
        await asyncio.sleep(0.002)
        handle.end(None, code=200)

    async def main():
        await asyncio.create_task(finish(begin("request")))
        with pz.zone("afterwards"):
            pass

    with pz.record() as rec:
        asyncio.run(main())
    assert outline(rec) == ["request", "afterwards"]
    request = row(rec, "request")
    assert request["status"] == "ok"
    if not _marks.PUBLIC_API_ONLY:  # That build does not see the steps of tasks.
        assert request["tag.code"] == 200
        assert request["duration_ns"] - request["active_ns"] >= 1 * MS
    assert not warnings_of(rec)


def test_another_thread_may_tag_a_call_or_end_it():
    def in_thread(function, **tags):
        thread = threading.Thread(target=function, kwargs=tags)
        thread.start()
        thread.join()

    with pz.record() as rec:
        tagged = begin("tagged")
        in_thread(tagged.tag, user="ann")
        tagged.end()
        in_thread(begin("ended", user="bo").end)
        with pz.zone("next"):
            pass
    assert outline(rec) == ["tagged", "ended", "next"]
    assert row(rec, "tagged")["tag.user"] == "ann"
    ended = row(rec, "ended")
    assert (ended["tag.user"], ended["status"], ended["task-clock"]) == ("bo", "ok", None)
    assert not warnings_of(rec)


def test_a_handle_that_is_dropped_cancels_its_call():
    with pz.record() as rec:
        begin("dropped")
        with pz.zone("next"):
            pass
    assert outline(rec) == ["dropped", "next"]
    assert row(rec, "dropped")["status"] == "cancelled"


def test_a_handle_from_before_the_recording_is_harmless():
    handle = begin("early", size=1)
    with pz.record() as rec, pz.zone("zone"):
        handle.end(None, size=2)
    assert outline(rec) == ["zone"]
    assert "tag.size" not in row(rec, "zone")
    assert not warnings_of(rec)
