"""Gives a command one flag for each option that session/options.py declares."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from cyclopts import Parameter

from perfzone.session import option_kinds
from perfzone.session.option_kinds import Option
from perfzone.session.options import DECLARED

_Command = TypeVar("_Command", bound=Callable[..., int])


def with_option_flags(command: _Command) -> _Command:
    """For `def command(*arguments, own_flag, **flags)`. The options' flags arrive in `flags`.

    Cyclopts builds its parser and its help from the signature, so the options are put there.
    """
    signature = inspect.signature(command)
    arguments, *own_flags, _ = signature.parameters.values()
    options = [_parameter(option) for option in DECLARED.values() if option.flag]
    parameters = [arguments, *options, *own_flags]
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def option_values(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for `Options.choose` that the flags given stand for."""
    return {
        name: DECLARED[name].from_flag(parsed)
        for name, parsed in flags.items()
        if parsed is not None
    }


def _parameter(option: Option) -> inspect.Parameter:
    details = Parameter(
        name=option.flag,
        alias=option.alias or None,
        help=option.help,
        # `Options.choose` reads the variable of an inherited option.
        env_var=None if option.is_inherited else option.variable,
    )
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[_type_of(option) | None, details],
    )


def _type_of(option: Option) -> Any:
    if option.choices:
        return Literal[option.choices]
    if not option.takes_value:
        return bool
    if option.is_repeatable:
        return list[str]
    if isinstance(option, option_kinds.Count):
        return int
    if isinstance(option, option_kinds.File):
        return Path
    return str
