"""Searches a recording, a batch at a time, for the calls that go with the one that is shown."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from perfzone._base.service_names import ID, PUBLISHED_ID, REQUEST, TASK, TRACE_ID
from perfzone.analysis.show.calls import FEWEST_TYPICAL_CALLS, Mask, detail_keys, elapsed_in
from perfzone.analysis.show.model import Call, Typical
from perfzone.recording import call_sets
from perfzone.recording.parts import Part
from perfzone.recording.sampling import draws
from perfzone.recording.subjects import recent_from_ns
from perfzone.recording.walking import Leaders, is_of, own_tags

MOST_ALIKE = 100_000  # Of any more, the percentiles are those of a uniform sample.

_MOST_LISTED = 1000  # The rest are only counted.
_SHARE_OF_LONG_COLLECTION = 0.05
_GOES_FIRST = 2**62

_Tags = Mapping[str, "pa.Array[Any]"]


class Shown(NamedTuple):
    call: Call
    file: Path
    start_ns: int  # on its own clock
    relatives: bytes  # its family and its ancestors, as `call_sets` packs them
    published_ids: Sequence[object]  # of the tasks that its family published


class Others:
    """`ends_ns` is as CallReader takes it."""

    def __init__(self, shown: Shown, ends_ns: Mapping[Path, int], *, in_full: bool) -> None:
        self._shown = shown
        self._ends_ns = ends_ns
        self._slower_calls = 0
        self.alike = Leaders(MOST_ALIKE)
        self.meanwhile = Leaders(None if in_full else _MOST_LISTED)
        # These are the calls that may be in its trace, and those that may have published it.
        self.linked = Leaders(None if in_full else _MOST_LISTED)

        tags = shown.call.tags
        self._links: dict[str, Sequence[object]] = {}  # by key, the values that make a link
        if TRACE_ID in tags:
            self._links[TRACE_ID] = [tags[TRACE_ID]]
        if ID in tags:
            self._links[PUBLISHED_ID] = [tags[ID]]
        if shown.published_ids:
            self._links[ID] = shown.published_ids
        self.keys = {*self._links, *detail_keys(shown.call.zone)}  # of the tags that it looks at

    def search(self, parts: Iterable[Part]) -> None:
        for part in parts:
            tags = own_tags(part, self.keys)
            self._add_alike(part, tags)
            self._add_linked(part, tags)
            if part.process.file == self._shown.file:
                self._add_meanwhile(part)

    def typical(self, *, are_newest: bool) -> Typical | None:
        durations_ns, calls = self.alike.kept()["duration_ns"], self.alike.counts.total()
        if calls < FEWEST_TYPICAL_CALLS:
            return None
        p50_ns, p99_ns = np.percentile(durations_ns, [50, 99], method="inverted_cdf").tolist()
        is_estimate = len(durations_ns) < calls
        return Typical(calls, self._slower_calls, int(p50_ns), int(p99_ns), are_newest, is_estimate)

    def _add_alike(self, part: Part, tags: _Tags) -> None:
        """The finished calls of its sort, less the old ones that a size limit kept."""
        call, rows = self._shown.call, part.rows
        is_alike = is_of(part, call.zone) & (rows["duration_ns"] >= 0)
        if part.process.snapshot:
            is_alike &= rows["start_ns"].astype(np.uint64) >= recent_from_ns(part.process)
        for key in detail_keys(call.zone):
            if key in call.tags:
                is_alike &= _is_any_of(part, tags.get(key), [call.tags[key]])
            elif key in tags:
                is_alike &= tags[key].is_null().to_numpy(zero_copy_only=False)
        at = np.flatnonzero(is_alike)
        self._slower_calls += int(np.count_nonzero(rows["duration_ns"][at] > call.elapsed_ns))
        chances = draws(rows["call_id"][at], rows["start_ns"][at])
        self.alike.add(part, at, (chances * 2**53).astype(np.int64))

    def _add_linked(self, part: Part, tags: _Tags) -> None:
        is_linked = np.zeros(len(part.rows), bool)
        for key, values in self._links.items():
            if key in tags:
                has_value = _is_any_of(part, tags[key], values)
                is_linked |= (
                    has_value if key == PUBLISHED_ID else has_value & is_of(part, REQUEST, TASK)
                )
        at = np.flatnonzero(is_linked)
        self.linked.add(part, at, np.zeros(len(at), np.int64))

    def _add_meanwhile(self, part: Part) -> None:
        """The requests, tasks, collections, outermost calls and calls of its own zone that overlap
        it in its process.

        A long collection comes first, since it stops every thread. The others go by how long they
        can have run during the call, since one that only waited tells least.
        """
        shown, rows = self._shown, part.rows
        from_ns, length_ns = shown.start_ns, shown.call.elapsed_ns
        ends_ns = rows["start_ns"] + elapsed_in(part, self._ends_ns)
        overlaps_ns = ends_ns.clip(max=from_ns + length_ns) - rows["start_ns"].clip(from_ns)
        if overlaps_ns.max() <= 0:
            return
        automatic = [number for number, zone in part.process.zones.items() if zone.automatic]
        is_collection = np.isin(rows["zone"], automatic)
        is_outermost = (rows["depth"] == 0) & (part.spawner_ids() < 0)
        is_listed = is_outermost | is_collection | is_of(part, shown.call.zone, REQUEST, TASK)
        at = np.flatnonzero(is_listed & (overlaps_ns > 0))
        at = at[~call_sets.contains(shown.relatives, rows["call_id"][at])]

        overlaps_ns, active_ns = overlaps_ns[at], rows["active_ns"][at]
        running_ns = np.where(active_ns >= 0, np.minimum(active_ns, overlaps_ns), overlaps_ns)
        goes_first = is_collection[at] & (overlaps_ns >= _SHARE_OF_LONG_COLLECTION * length_ns)
        self.meanwhile.add(part, at, -running_ns - np.where(goes_first, _GOES_FIRST, 0))


def _is_any_of(part: Part, tag: pa.Array[Any] | None, values: Sequence[Any]) -> Mask:
    """A tag's type can differ from one batch to the next, so it is compared as text."""
    if tag is None:
        return np.zeros(len(part.rows), bool)
    text = pa.large_string()
    texts = [*map(str, values), *pa.array(values).cast(text).to_pylist()]
    found: NDArray[np.bool_] = pc.is_in(tag.cast(text), pa.array(texts, text)).to_numpy(
        zero_copy_only=False
    )
    return found
