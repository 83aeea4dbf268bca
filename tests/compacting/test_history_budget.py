"""The history stays within any budget, and only its age limit ever removes a count."""

import collections
import json

import pytest
from handmade_history import MINUTE, Store, fold_at, shop
from handmade_service import WALL_NS

from perfzone._base.wall_times import Span
from perfzone.compacting.history import Segment, describe_segment, update_history
from perfzone.recording.history import MAX_VALUES, StoredSegment, merge_periods
from perfzone.recording.history_rows import as_routes
from perfzone.recording.period_totals import LOSSES, Numbering, add_up

HOUR, DAY = 60, 24 * 60


class Keeper:
    """Adds the same minute again and again, at later times, as a compactor would."""

    def __init__(self, budget, keep_minutes=None, routes="ab"):
        [self._minute, _], _ = fold_at(shop(1, routes=routes).contents("one/0.pzr"), [None])
        self.store, self.segments = Store(), []
        self.budget, self._keep_ns = budget, keep_minutes and keep_minutes * MINUTE
        self.now = 0
        self.most_written = 0  # by one update

    def minute(self, number):
        from_ns = WALL_NS + number * MINUTE
        return self._minute._replace(span=Span(from_ns, from_ns + MINUTE))

    def run(self, minutes, at_a_time=10):
        for _ in range(minutes // at_a_time):
            self.now += at_a_time
            self.add([self.minute(number) for number in range(self.now - at_a_time, self.now)])

    def add(self, periods):
        while True:
            limits = {"budget": self.budget, "keep_ns": self._keep_ns}
            now_ns = WALL_NS + self.now * MINUTE
            updated = update_history(self.segments, periods, self.store, now_ns=now_ns, **limits)
            written = sum(each.size for each in updated if each not in self.segments)
            self.most_written = max(self.most_written, written)
            is_same = updated == self.segments
            self.segments = [Segment(*row) for row in json.loads(json.dumps(updated))]
            self.store.files = {each.name: self.store.files[each.name] for each in updated}
            periods = []
            if is_same or self.size <= self.budget:
                return

    @property
    def size(self):
        return sum(map(len, self.store.files.values()))

    def periods(self):
        stored = (StoredSegment(self.store.open(name)) for name in self.store.files)
        return sorted((each for one in stored for each in one.periods()), key=lambda it: it.span)

    def calls_by_route(self):
        rows = add_up(self.periods(), Numbering(lambda _: ())).rows()
        routes = as_routes(rows, "request")
        return {route["name"]: sum(route["durations"][3].values()) for route in routes}


def test_with_room_every_minute_stays_a_minute_in_few_segments():
    keeper = Keeper(budget=1 << 24)
    keeper.run(5 * HOUR, at_a_time=2)
    assert [period.minutes for period in keeper.periods()] == [1] * 5 * HOUR
    assert len(keeper.segments) <= 10
    assert keeper.segments == [
        describe_segment(each.name, keeper.store.open(each.name)) for each in keeper.segments
    ]


def test_older_periods_grow_longer_and_no_count_is_lost():
    keeper = Keeper(budget=12_000)
    keeper.run(3 * DAY, at_a_time=HOUR)
    assert keeper.budget / 2 < keeper.size <= keeper.budget
    assert keeper.calls_by_route() == {b"/a": 15 * 3 * DAY, b"/b": 15 * 3 * DAY}
    lengths = [period.minutes for period in keeper.periods()]
    assert lengths[0] > lengths[-1] == 1
    assert lengths[-HOUR // 2 :] == [1] * (HOUR // 2)


def test_a_budget_too_small_for_anything_still_keeps_the_counts():
    keeper = Keeper(budget=100, routes="abcdefghij")
    keeper.run(HOUR)
    assert keeper.calls_by_route() == {b"": 30 * HOUR}
    assert len(keeper.periods()) == 1
    assert keeper.size < 1000


def test_calls_that_are_folded_late_join_their_period():
    keeper = Keeper(budget=6000)
    keeper.run(DAY, at_a_time=HOUR)
    keeper.add([keeper.minute(number) for number in range(0, DAY, 100)])
    keeper.run(DAY, at_a_time=HOUR)
    assert keeper.size <= keeper.budget
    assert keeper.calls_by_route()[b"/a"] == 15 * (2 * DAY + 15)


def test_periods_expire_once_all_of_them_is_too_old():
    keeper = Keeper(budget=1 << 24, keep_minutes=HOUR)
    keeper.run(3 * HOUR)
    assert keeper.periods()[0].span.from_ns == WALL_NS + 2 * HOUR * MINUTE
    keeper.add([keeper.minute(5)])
    assert keeper.calls_by_route()[b"/a"] == 15 * HOUR
    keeper.now += HOUR
    keeper.add([])
    assert keeper.segments == []


@pytest.mark.parametrize("place", [20, -20])
def test_a_damaged_segment_leaves_the_fact_that_calls_were_lost(place):
    keeper = Keeper(budget=1 << 24)
    keeper.run(10)
    [name] = keeper.store.files
    damaged = bytearray(keeper.store.files[name])
    damaged[place] ^= 1
    keeper.store.files[name] = bytes(damaged)
    keeper.run(2 * HOUR)
    [lost] = [period for period in keeper.periods() if period.facts.get(LOSSES)]
    assert lost.span == (WALL_NS, WALL_NS + 10 * MINUTE)
    assert keeper.calls_by_route()[b"/a"] == 15 * 2 * HOUR


def test_a_period_keeps_its_costliest_values():
    routes = [str(number) for number in range(30)]
    periods, _ = fold_at(shop(1, routes=routes).contents("one/0.pzr"), [None])
    [whole], [bounded] = merge_periods(periods, MAX_VALUES), merge_periods(periods, 5)
    assert len(whole.tags) == 30
    calls = collections.Counter()
    for row in add_up([bounded.period]).rows():
        if getattr(row.subject, "zone", None) == "request":
            calls[dict(row.tags)["route"], row.subject.name] += sum(row.durations[3].values())
    kept = {(f"/{number}", f"/{number}"): 1 for number in range(25, 30)}
    assert calls == {**kept, ("(other values)", None): 25}
