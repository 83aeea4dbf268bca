"""`perfzone check`: tests rules, such as 'parse: p99 < 2ms', against a recording."""

import itertools
import os
import re
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from perfzone.cli.support.choice_flags import NO_FLAGS, ChoiceFlags
from perfzone.cli.support.terminal import (
    FAILED,
    NOT_MEASURABLE,
    UsageError,
    find_recording,
    progress_bar,
    show,
)


def check(
    *arguments: Annotated[str, Parameter(name="[REC] RULE ...")], choosing: ChoiceFlags = NO_FLAGS
) -> int:
    """Test rules on a recording. Exit 1 if one fails, or 3 if one cannot be judged.

    Parameters
    ----------
    arguments
        The recordings (default: the newest one here), and then rules.
        'parse: page-faults <= 0' must hold for every call, as must a rule on duration, self,
        active, any event or tag.KEY. 'parse: p99 < 2ms' is about all calls together, as are min,
        median, mean, max, total, p99(EVENT), calls, errors and ipc.

    Examples
    --------
    Fail unless 99% of the calls of parse take under two seconds:
        perfzone check app.pz 'parse: p99 < 2s'
    Fail if any call of it raised an exception:
        perfzone check app.pz 'parse: errors <= 0'
    """
    from perfzone.queries.check import judge_all, parse_rules
    from perfzone.render.check import check_lines

    # After the first argument, one that names nothing is more likely to be a mistyped rule.
    paths = list(arguments[:1]) if arguments and _is_recording(arguments[0]) else []
    if paths:
        paths += itertools.takewhile(os.path.exists, arguments[1:])
    rule_texts = arguments[len(paths) :]
    if not rule_texts:
        raise UsageError("check needs a rule, such as 'parse: p99 < 2ms', in quotes")
    try:
        rules = parse_rules(rule_texts)
        source = find_recording([Path(path) for path in paths])
        with progress_bar("Reading") as progress:
            verdicts = judge_all(source, rules, progress, choosing.choice())
    except ValueError as error:
        raise UsageError(error) from None

    show(check_lines(verdicts), sys.stdout)
    outcomes = {verdict.outcome for verdict in verdicts}
    if "fail" in outcomes:
        return FAILED
    if "unknown" in outcomes:
        return NOT_MEASURABLE
    return 0


def _is_recording(argument: str) -> bool:
    """Whether an argument is meant as a path: it exists, or has none of a rule's punctuation."""
    return os.path.exists(argument) or not re.search("[<>=:]", argument)
