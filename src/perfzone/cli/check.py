"""perfzone check"""

import os
import re
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from perfzone.cli.support.terminal import (
    FAILED,
    NOT_MEASURABLE,
    UsageError,
    find_recording,
    progress_bar,
    show,
)


def check(*arguments: Annotated[str, Parameter(name="[REC] RULE")]) -> int:
    """Test rules on a recording. Exit 1 if one fails, or 3 if one cannot be judged.

    Parameters
    ----------
    arguments
        The recording's directory (default: the newest one here), and then rules.
        'parse: page-faults <= 0' must hold for every call; so with duration, self, active, any
        event or tag.KEY. 'parse: p99 < 2ms' is about all calls; so with min, median, mean, max,
        total, p99(EVENT), calls, errors or ipc.
    """
    from perfzone.queries.check import judge_all, parse_rules
    from perfzone.render.check import verdict_lines

    has_path = bool(arguments) and (
        os.path.exists(arguments[0]) or not re.search("[<>=:]", arguments[0])
    )
    if len(arguments) == has_path:
        raise UsageError("check needs a rule, such as 'parse: p99 < 2ms', in quotes")
    try:
        rules = parse_rules(arguments[has_path:])
        source = find_recording(Path(arguments[0]) if has_path else None)
        with progress_bar("Reading") as progress:
            verdicts = judge_all(source, rules, progress)
    except ValueError as error:
        raise UsageError(error) from None

    show((line for verdict in verdicts for line in verdict_lines(verdict)), sys.stdout)
    outcomes = {verdict.outcome for verdict in verdicts}
    return FAILED if "fail" in outcomes else NOT_MEASURABLE if "unknown" in outcomes else 0
