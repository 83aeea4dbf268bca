"""The flags that choose calls, which every command that reads a recording shares."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from perfzone.analysis.choice import Choice
from perfzone.cli.support.terminal import UsageError


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ChoiceFlags:
    """A command takes them as the keyword `choosing: ChoiceFlags = NO_FLAGS`.

    Parameters
    ----------
    where
        Only the calls with TAG=VALUE, and those inside them. Also !=, <, <=, >, >= and wildcards,
        in quotes: 'status>=500', 'route=/api/*', 'duration>100ms', 'allocated-bytes>2M', pid=41.
        Repeatable.
    since
        Only the calls from this time on: 14:05, 2026-12-31T14:05:30Z, or 10m for so long before
        the recording's end.
    until
        Only the calls before this time.
    """

    where: list[str] | None = None
    since: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    until: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None

    def choice(self) -> Choice:
        try:
            return Choice.of(self.where, self.since, self.until)
        except ValueError as error:
            raise UsageError(error) from None


NO_FLAGS = ChoiceFlags()
