"""The public classes for reading a recording, and the functions that give one.

`import perfzone` loads this module, so each method imports what it needs when it is called, and the
annotations are strings.
"""

from perfzone._base.errors import NamingMissingPackages, RecordingError

TYPE_CHECKING = False  # Type checkers take this as true, and it saves importing `typing`.
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from os import PathLike
    from pathlib import Path
    from typing import Any

    import pyarrow
    from rich.text import Text

    from perfzone.analysis.choice import When, Where
    from perfzone.analysis.explain.model import Explained
    from perfzone.analysis.frames.findings import Findings
    from perfzone.analysis.frames.rows import FrameRow, RowSelection
    from perfzone.analysis.lines.profile import LineProfile
    from perfzone.analysis.model import Profile
    from perfzone.analysis.selection import Selection
    from perfzone.recording.directory import Source
    from perfzone.recording.frames import FrameTotals, History


class Report:
    """Where the time went. Print it for the text, or call `as_dict()` for the JSON form."""

    __module__ = "perfzone"

    def __init__(
        self, profile: "Profile", lines: "LineProfile | None", flat: bool, selection: "Selection"
    ) -> None:
        self._profile = selection.apply(profile)
        self._costliest_lines = lines
        self._flat = flat
        self._selection = selection

    def as_dict(self) -> "dict[str, Any]":
        """What `perfzone report --format json` prints."""
        with NamingMissingPackages():
            from perfzone.render.json.report import report_as_dict

        if not self._costliest_lines:
            return report_as_dict(self._profile)
        from perfzone.render.json.line_profile import line_report_as_dict

        return line_report_as_dict(self._profile, self._costliest_lines, self._selection.min_ns)

    def _lines(self, recording: "Sequence[Path] | None" = None) -> "Iterable[Text]":
        """The text with its styles. With a path, its hints are commands rather than Python."""
        with NamingMissingPackages():
            from perfzone.render.text import report_lines

        if not self._costliest_lines:
            return report_lines(
                self._profile,
                flat=self._flat,
                most_rows=self._selection.most_rows,
                recording=recording,
            )
        from perfzone.render.lines import line_report

        return line_report(self._profile, self._costliest_lines, self._selection.min_ns)

    def __repr__(self) -> str:
        return "\n".join(line.plain for line in self._lines())

    def _repr_html_(self) -> "str | None":
        if self._costliest_lines:
            return None  # A notebook then shows the text.
        with NamingMissingPackages():
            from perfzone.render.html.inline import inline_report

            return inline_report(self._profile, self._flat)


class Explanation:
    """Why a zone's slow calls were slow. Print it, or call `as_dict()` for the JSON form."""

    __module__ = "perfzone"

    def __init__(self, explained: "Explained", brief: bool, statistics: bool) -> None:
        self._explained = explained
        self._statistics = statistics
        self._brief = brief

    def as_dict(self) -> "dict[str, Any]":
        """What `perfzone explain --format json` prints."""
        with NamingMissingPackages():
            from perfzone.render.json.explanation import explanation_as_dict

        return explanation_as_dict(self._explained)

    def __repr__(self) -> str:
        with NamingMissingPackages():
            from perfzone.render.explanation import explanation_lines

            lines = explanation_lines(
                self._explained, brief=self._brief, statistics=self._statistics
            )
            return "\n".join(line.plain for line in lines)

    def _repr_html_(self) -> str:
        with NamingMissingPackages():
            from perfzone.render.html.inline import inline_explanation

            return inline_explanation(self._explained, self._brief, self._statistics)


class Frames:
    """The average frame. Print it, or take its rows or its JSON form."""

    __module__ = "perfzone"

    def __init__(
        self,
        source: "Source",
        totals: "FrameTotals",
        selection: "RowSelection",
        budget_ns: "int | None",
        brief: bool,
    ) -> None:
        self._source = source
        self._totals = totals
        self._selection = selection
        self._budget_ns = budget_ns
        self._brief = brief

    def rows(self, *, gpu: bool = False) -> "list[FrameRow]":
        """The CPU's tree or the GPU's, as tuples named name, depth, ms, calls, percent, parent."""
        return self._selection.rows(self._totals, gpu)

    def times_ms(self) -> "dict[int, float]":
        """Each frame's duration, by its index."""
        return {span.number: span.duration_ns / 1e6 for span in self._totals.spans()}

    def as_dict(self) -> "dict[str, Any]":
        """What `perfzone frames --format json` prints."""
        from perfzone.render.json.frames import frames_as_dict, trees_as_dict

        return trees_as_dict(self._totals) if self._brief else frames_as_dict(self._findings())

    def _findings(self) -> "Findings":
        with NamingMissingPackages():
            from perfzone.analysis.frames.findings import build_findings
            from perfzone.queries.frames import study_frames

            if self._brief:  # The trees alone need no samples.
                return build_findings(self._totals, self._budget_ns)
            return study_frames(self._source, self._totals, self._budget_ns)

    def _lines(self) -> "Iterable[Text]":
        """The text with its styles, which `perfzone frames` prints in colour."""
        with NamingMissingPackages():
            from perfzone.render.frames import frames_lines

            return frames_lines(self._findings(), self.rows(), self.rows(gpu=True), self._brief)

    def __repr__(self) -> str:
        return "\n".join(line.plain for line in self._lines())


class Recording:
    """A recording, from `record()` or `load()`. Each method reads it as it then stands."""

    __module__ = "perfzone"

    def __init__(self, source: "Source") -> None:
        self._source = source
        self._history: History | None = None  # set while this process is making the recording

    @property
    def path(self) -> "Path":
        """The directory that holds it."""
        return self._source.path

    def calls(
        self,
        name: "str | None" = None,
        *,
        where: "Where" = None,
        since: "When" = None,
        until: "When" = None,
    ) -> "pyarrow.Table":
        """One row for each call of the named zone, or of all zones, in start order.

        `where`, `since` and `until` choose among them, as they do for `report`.

        Gives a RuntimeWarning if the recording has lost any, or has no such zone. A short name that
        fits several zones raises ValueError.
        """
        return self._read_batches(name, where, since, until).read_all()

    def batches(
        self,
        name: "str | None" = None,
        *,
        where: "Where" = None,
        since: "When" = None,
        until: "When" = None,
    ) -> "pyarrow.RecordBatchReader":
        """The rows of `calls()`, as Arrow record batches, in memory that does not grow with them.

        Iterate over the result, once. Its `schema` is that of every batch. The arguments, warnings
        and errors are those of `calls()`, and come at once.
        """
        return self._read_batches(name, where, since, until)

    def _read_batches(
        self, name: "str | None", where: "Where", since: "When", until: "When"
    ) -> "pyarrow.RecordBatchReader":
        with NamingMissingPackages():
            import warnings

            from perfzone.analysis.choice import Choice
            from perfzone.analysis.warnings import why_incomplete
            from perfzone.queries.calls import stream_named_calls

            if name is not None and not isinstance(name, str):
                raise TypeError(f"a zone's name must be a str, not {type(name).__name__}")
            calls, why_unknown = stream_named_calls(
                self._source.as_it_stands(), name, Choice.of(where, since, until)
            )
            if why_unknown:
                warnings.warn(why_unknown, RuntimeWarning, stacklevel=3)
            reason = why_incomplete(calls.processes, calls.warnings)
            if reason:
                warnings.warn(f"{reason}; report() has the details", RuntimeWarning, stacklevel=3)
            return calls.batches()

    def report(
        self,
        *,
        flat: bool = False,
        depth: "int | None" = None,
        min_ms: "float | str | None" = None,
        sort: str = "total",
        by_thread: bool = False,
        where: "Where" = None,
        since: "When" = None,
        until: "When" = None,
        by: "str | None" = None,
        per: "str | None" = None,
        lines: "bool | str" = False,
    ) -> Report:
        """Where the time went. The options are those of `perfzone report`."""
        with NamingMissingPackages():
            from perfzone.analysis.choice import Choice
            from perfzone.analysis.selection import Selection
            from perfzone.queries.reports import read_report

            selection = Selection(depth, min_ms, sort)
            choice = Choice.of(where, since, until)
            found = read_report(
                self._source.as_it_stands(),
                lines=lines,
                by_thread=by_thread,
                choice=choice,
                by=by,
                per=per,
            )
            return Report(*found, flat, selection)

    def explain(
        self,
        zone: "str | None" = None,
        *,
        tail: "float | str | None" = None,
        where: "Where" = None,
        since: "When" = None,
        until: "When" = None,
        by: "str | None" = None,
        per: "str | None" = None,
        brief: bool = False,
        statistics: bool = False,
        by_thread: bool = False,
        buckets: int = 16,
        tables: bool = True,
    ) -> Explanation:
        """Why the zone's slow calls were slow. The options are those of `perfzone explain`.

        With no zone, one is chosen. An unknown zone or tag raises ValueError.
        """
        with NamingMissingPackages():
            from perfzone.analysis.choice import Choice
            from perfzone.analysis.grouping import Slicing
            from perfzone.queries.explain import Request, explain, parse_tail

            slicing = Slicing.of(Choice.of(where, since, until), by, per)
            request = Request(zone, parse_tail(tail), buckets, tables, by_thread, slicing)
            explained = explain(self._source.as_it_stands(), request)
            return Explanation(explained, brief, statistics or request.shapes_statistics)

    def frames(
        self,
        *,
        last: "int | None" = None,
        where: "Where" = None,
        since: "When" = None,
        until: "When" = None,
        depth: int = 8,
        min_ms: "float | str" = 0,
        sort: str = "first",
        budget: "float | str | None" = None,
        pid: "int | None" = None,
        brief: bool = False,
    ) -> Frames:
        """The average frame. The options are those of `perfzone frames`.

        Inside the `with` block of `record()` it reads the live history, which takes microseconds.
        """
        from perfzone.analysis.choice import Choice
        from perfzone.analysis.frames.rows import RowSelection
        from perfzone.queries.frames import find_frames, parse_budget

        selection = RowSelection(depth, min_ms, sort)
        budget_ns = parse_budget(budget)
        choice = Choice.of(where, since, until)
        with NamingMissingPackages():
            source = self._source.as_it_stands()
            totals = find_frames(source, self._history, last, pid, choice=choice)
        return Frames(source, totals, selection, budget_ns, brief)

    def __repr__(self) -> str:
        return f"<perfzone.Recording {str(self.path)!r}>"

    def _repr_html_(self) -> str:
        with NamingMissingPackages():
            from perfzone.queries.overview import read_overview
            from perfzone.render.html.inline import inline_page

            return inline_page(read_overview(self._source.as_it_stands(), self.report()._profile))


def load(path: "str | PathLike[str]", *others: "str | PathLike[str]") -> Recording:
    """Open a recording's directory, a pack, or a directory of those. Several are read as one.

    Raises RecordingError if one cannot be read.
    """
    from perfzone.recording.opening import open_source

    return Recording(open_source(path, *others))


def save_frames(path: "str | PathLike[str]", *, last: "int | None" = None) -> Recording:
    """Write the running recording's last frames to a new or empty directory, and open that.

    By default they are all those of the history. The running recording goes on.

    Raises RecordingError if there is no frame to save, and OSError if they cannot be written. Gives
    a RuntimeWarning if the size limit has left only some of them.
    """
    import errno
    import os
    import warnings

    from perfzone import _marks
    from perfzone.recording.frames import frame_limit

    error, problem = _marks.save_frames(os.fsencode(path), frame_limit(last))
    if error == errno.ENODATA:
        raise RecordingError(problem)
    if error == errno.EINVAL:
        raise ValueError(problem)
    if error:
        raise OSError(error, problem)
    if problem:
        warnings.warn(f"only the newest frames were saved: {problem}", RuntimeWarning, stacklevel=2)
    return load(path)
